"""The environments against the contracts of Gymnasium and Stable-Baselines3."""

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import RescaleObservation
from helpers import BIKES
from stable_baselines3 import PPO

from convlab_bpl import Curriculum, InputError
from convlab_bpl.gym import DialogueEnv, DialogueVectorEnv
from convlab_bpl.gym.sb3 import DialogueVecEnv
from convlab_bpl.simulation.multi_domain.spaces.summary.space import SummarySpace

pytestmark = pytest.mark.usefixtures("multiwoz")
ENV_ID = "convlab_bpl/Dialogue-v0"
SMALL = {"training_goals": 30, "domains": 3, "seed": 0}


class ScheduledCurriculum(Curriculum):
    def assign(self, count):
        return self.entire(np.full(count, int(self.progress * (len(self.pool) - 1))))


class CustomSpace(SummarySpace):
    pass


def get_noop(env):
    """Return the empty action, which cannot complete a goal of three domains."""
    shape = env.action_space.shape
    return np.zeros((env.num_envs, *shape) if isinstance(env, DialogueVecEnv) else shape, np.int8)


def test_turn_limit_terminates_with_failure_reward():
    env = DialogueEnv(max_turns=50, **SMALL)
    env.reset(seed=0)
    steps = [env.step(get_noop(env)) for _ in range(25)]
    assert [step[1:4] for step in steps] == [(-1, False, False)] * 24 + [(-50, True, False)]
    assert steps[-1][4]["out_of_turns"] and not steps[-1][4]["is_success"]


@pytest.mark.parametrize(
    ("limit", "reward", "bootstraps"),
    [({"max_turns": 4}, -4, False), ({"max_episode_steps": 2}, -1, True)],
)
def test_sb3_bootstraps_only_without_failure_reward(limit, reward, bootstraps):
    env = DialogueVecEnv(2, **limit, **SMALL)
    env.reset()
    env.step(get_noop(env))
    _, rewards, done, infos = env.step(get_noop(env))
    assert rewards.tolist() == [reward] * 2 and done.all() and env.curriculum.dialogues == 2
    assert [info["TimeLimit.truncated"] for info in infos] == [bootstraps] * 2


@pytest.mark.parametrize("seeds", [[None] * 30, [0] * 30, range(30)])
def test_time_limit_wrapper_reports_each_episode_once(seeds):
    env = gymnasium.make(ENV_ID, curriculum="bpl-af", max_episode_steps=3, **SMALL)
    env.reset()  # An episode with no step is not reported.
    for seed in seeds:
        env.reset(seed=seed)
        while not any(env.step(get_noop(env))[2:4]):
            pass
    env.close()
    env.close()
    assert env.unwrapped.curriculum.dialogues == 30 and env.unwrapped.curriculum.decompositions


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_matches_sync_vector_env(mode):
    settings = {"max_episode_steps": 2, "render_mode": "ansi", **SMALL}
    actual = gymnasium.make_vec(ENV_ID, 2, autoreset_mode=mode, **settings)
    expected = gymnasium.make_vec(ENV_ID, 2, "sync", {"autoreset_mode": mode}, **settings)
    assert actual.metadata == expected.metadata
    np.testing.assert_equal(actual.reset(seed=[7, 3]), expected.reset(seed=[7, 3]))
    assert actual.render() == expected.render()
    noop = get_noop(actual)
    np.testing.assert_equal(actual.step(noop)[:4], expected.step(noop)[:4])

    last_steps = actual.step(noop), expected.step(noop)
    np.testing.assert_equal(*(step[1:4] for step in last_steps))
    assert last_steps[0][3].all() and actual.curriculum.dialogues == 2
    if mode is AutoresetMode.DISABLED:
        with pytest.raises(ResetNeeded, match="reset_mask"):
            actual.step(noop)
        return
    if mode is AutoresetMode.SAME_STEP:
        actual_info, expected_info = (step[4] for step in last_steps)
        assert actual_info.keys() == expected_info.keys()
        np.testing.assert_equal(list(actual_info["final_obs"]), list(expected_info["final_obs"]))
        for key, value in expected_info["final_info"].items():
            np.testing.assert_equal(actual_info["final_info"][key], value)
    np.testing.assert_equal(actual.step(noop)[1:4], expected.step(noop)[1:4])


def test_integer_seed_expands_to_consecutive_seeds():
    env = gymnasium.make_vec(ENV_ID, 3, render_mode=None, **SMALL)
    observations, _ = env.reset(seed=5)
    other = DialogueVectorEnv(3, **SMALL)
    assert (other.reset(seed=[5, 6, 7])[0] == observations).all()
    assert (other.reset()[0] == env.reset()[0]).all()
    assert (other.reset(seed=[None, 5, None])[0][1] == observations[0]).all()
    assert env.render() == (None,) * 3


def test_reset_mask_resets_only_selected_environments():
    env = DialogueVectorEnv(2, **SMALL)
    env.reset(seed=0)
    before = env.step(get_noop(env))[0]
    after, info = env.reset(options={"reset_mask": np.array([True, False])})
    # The last feature is the fraction of turns used.
    assert after[0, -1] == 0 < after[1, -1] and (after[1] == before[1]).all()
    assert info["_action_mask"].tolist() == [True, False] and env.curriculum.dialogues == 1
    env.reset()
    assert env.curriculum.dialogues == 1


@pytest.mark.parametrize(
    "arguments", [{"max_episode_steps": 0}, {"render_mode": "human"}, {"autoreset_mode": "never"}]
)
def test_invalid_vector_argument_raises_input_error(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        DialogueVectorEnv(2, **arguments)


def test_invalid_reset_argument_raises_input_error():
    env = DialogueVectorEnv(2, **SMALL)
    with pytest.raises(InputError, match="num_envs=2 items, got 3"):
        env.reset(seed=[1, 2, 3])
    with pytest.raises(InputError, match="reset_mask must be a bool array"):
        env.reset(options={"reset_mask": np.array([0, 1])})


@pytest.mark.parametrize("settings", [SMALL, {"task": BIKES}])
def test_masked_sampling_covers_exactly_the_allowed_actions(settings):
    env = DialogueEnv(**settings)
    mask = env.reset(seed=0)[1]["action_mask"]
    env.action_space.seed(0)
    samples = np.array([env.action_space.sample(mask=mask) for _ in range(300)])
    if env.task.is_multi_binary:
        allowed = env.action_masks()[1::2]
        assert (samples.any(axis=0) == allowed).all() and not samples.all(axis=0).any()
    else:
        assert set(samples) == set(np.flatnonzero(env.action_masks()))


@pytest.mark.parametrize("settings", [SMALL, {"space": "convlab2", **SMALL}, {"task": BIKES}])
def test_rescaled_observations_stay_in_bounds_and_vary(settings):
    env = RescaleObservation(DialogueEnv(**settings), np.float32(-1), np.float32(1))
    env.action_space.seed(0)
    observations = [env.reset(seed=0)[0]]
    for _ in range(100):
        observation, _, terminated, _, _ = env.step(env.action_space.sample())
        observations += [observation, env.reset()[0]] if terminated else [observation]
    assert (np.min(observations), np.max(observations)) == pytest.approx((-1, 1))


def test_custom_space_has_infinite_bounds():
    space = DialogueEnv(space=f"{__name__}:CustomSpace", **SMALL).observation_space
    assert np.isneginf(space.low).all() and np.isposinf(space.high).all()


def test_sb3_seed_and_load_keep_curriculum_state(tmp_path):
    env = DialogueVecEnv(4, "bpl-af", max_turns=4, **SMALL)
    curriculum = env.curriculum
    PPO("MlpPolicy", env, n_steps=4, batch_size=16, n_epochs=1, seed=0).learn(16).save(
        tmp_path / "ppo"
    )
    episode_count, subgoals = curriculum.dialogues, curriculum.subgoals.copy()
    assert episode_count >= 8 and curriculum.decompositions
    model = PPO.load(tmp_path / "ppo", env)
    model.get_env().reset()
    assert env.curriculum is curriculum and (curriculum.subgoals == subgoals).all()
    model.learn(16)
    assert curriculum.dialogues >= episode_count + 8

    restored = DialogueVecEnv(4, "bpl-af", max_turns=4, **SMALL).curriculum
    restored.load_state_dict(curriculum.state_dict())
    assert (restored.pool.values == curriculum.pool.values).all()
    assert (restored.subgoals == curriculum.subgoals).all()


def test_sb3_env_method_applies_to_indices_only():
    env = DialogueVecEnv(3, **SMALL)
    env.reset()
    before = env.step(get_noop(env))[0]
    [(observation, info)] = env.env_method("reset", indices=[0])
    assert observation[-1] == 0 and info["action_mask"].max() == 2
    assert (env.step(get_noop(env))[0][:, -1] / before[:, -1]).tolist() == [1, 2, 2]
    assert (env.env_method("advice", indices=2)[0] == env.advice()[2]).all()
    with pytest.raises(AttributeError, match="got 'close'"):
        env.env_method("close", indices=[0])
    with pytest.raises(InputError, match="indices must be None"):
        env.set_attr("task", None, indices=[0])


def test_all_environments_have_equal_advice_and_action_masks():
    single = DialogueEnv(**SMALL)
    vector = DialogueVectorEnv(2, **SMALL)
    sb3 = DialogueVecEnv(2, **SMALL)
    single.reset(seed=4), vector.reset(seed=3), sb3.seed(3), sb3.reset()
    for env in (vector, sb3):
        assert (env.advice()[1] == single.advice()).all()
        assert (env.action_masks()[1] == single.action_masks()).all()


@pytest.mark.parametrize(
    "settings",
    [
        *({"curriculum": name} for name in ("cl-rule", "sdpl", "slot-order", "sna")),
        {"curriculum": "acl", "curriculum.schedule": "B"},
        {"curriculum": "short-goals", "curriculum.duration": 0.5},
        {"curriculum": f"{__name__}:ScheduledCurriculum"},
    ],
)
def test_scheduled_curriculum_requires_dialogues(settings):
    with pytest.raises(InputError, match="requires `dialogues`"):
        DialogueEnv(**settings, **SMALL).reset()
    env = DialogueEnv(dialogues=4, **settings, **SMALL)
    env.reset(seed=0), env.step(get_noop(env)), env.close()
    assert env.curriculum.progress == 1 / 4


def test_config_file_can_set_dialogues(tmp_path):
    (path := tmp_path / "paced.toml").write_text('curriculum = "cl-rule"')
    with pytest.raises(InputError, match="requires `dialogues`"):
        DialogueEnv(path, **SMALL)
    path.write_text('curriculum = "cl-rule"\ndialogues = 700')
    assert DialogueEnv(path, **SMALL).curriculum.setup.dialogues == 700
