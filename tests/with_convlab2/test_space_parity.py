"""The `convlab2` spaces against ConvLab-2's vectorizer, user, tracker and evaluator."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import create_random_policy, require_convlab2, sample_seeds
from recording import (
    RECORDED_IN_SPACE,
    flatten_upstream_belief,
    record_builtin_dialogue,
    round_scores,
)

require_convlab2()

from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.vector.vector_multiwoz import MultiWozVector
from sessions import create_session, run_dialogue

from convlab_bpl.convlab2 import CHECKOUT, BPLPolicy, BPLUserPolicy, upstream
from convlab_bpl.convlab_common.randomness import SeededRandom, seed_global_rngs
from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.policies import load_policy
from convlab_bpl.simulation.multi_domain.spaces.convlab2.names import USER_ACTS
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

pytestmark = pytest.mark.usefixtures("empty_directory")
SPACES = ("convlab2", "convlab2-500")
POLICIES = ("rule", "trained", "random", "random with the mask", "rule and random")


class CachedDatabase:
    """Caches the vectorizer's four queries per turn, and returns the built-in simulator's taxi."""

    def query(self, domain, constraints):
        if domain == "taxi":
            return [{"taxi_types": "black toyota", "taxi_phone": "07700900123"}]
        return self._query_rows(domain, tuple(constraints))

    @staticmethod
    @cache
    def _query_rows(domain, constraints):
        return upstream.copy_prototype(upstream.IndexedDatabase).query(domain, constraints)


@cache
def get_task(space):
    return MultiWOZ(Path(CHECKOUT), space)


@cache
def get_vectorizer(space):
    vocabulary_paths = (
        f"{CHECKOUT}/data/multiwoz/{speaker}_da_voc.txt" for speaker in ("sys", "usr")
    )
    vector = MultiWozVector(*vocabulary_paths, composite_actions=space == "convlab2-500")
    vector.db = CachedDatabase()
    return vector


@cache
def get_evaluator():
    return MultiWozEvaluator()


def replay_dialogue(space, dialogue):
    """Replay a dialogue's goal, seed and actions in ConvLab-2, as `BiSession` would run them."""
    user = upstream.copy_prototype(upstream.User)
    tracker = upstream.copy_prototype(upstream.Tracker)
    vector, evaluator = get_vectorizer(space), get_evaluator()
    user.start_dialogue(parse_goal(dialogue["goal"]), SeededRandom(dialogue["seed"]))
    tracker.init_session()
    evaluator.add_goal(user.get_goal())
    vector.cur_domain, turns = None, []
    for turn in dialogue["turns"]:
        action_vector = np.zeros(vector.da_dim)
        action_vector[[vector.act2vec[name] for name in turn["actions"]]] = 1
        system_acts = vector.action_devectorize(action_vector) if turns else []
        reply = user.predict(system_acts)
        evaluator.add_sys_da(system_acts)
        evaluator.add_usr_da(reply)
        state = tracker.update(reply)
        state |= {
            "system_action": system_acts,
            "user_action": reply,
            "terminated": user.is_terminated(),
        }
        features = np.flatnonzero(vector.state_vectorize(state)).tolist()
        replayed = {
            "system": system_acts,
            "user": reply,
            "belief": flatten_upstream_belief(state),
            "features": features,
        }
        turns.append(turn | replayed)
        if user.is_terminated():
            break
    scores = evaluator.task_success(), user.goal.task_complete(), *evaluator.inform_F1()
    return dialogue | {"turns": turns, "verdict": round_scores((*scores, evaluator.book_rate()))}


@pytest.fixture(scope="module")
def get_trained_policy(tmp_path_factory):
    @cache
    def train_policy(space):
        preset = "bpl-ppo" if space == "convlab2" else "dqn"
        config = Config.load(preset, space=space, data=CHECKOUT, seed=100, evaluations=1)
        run = train(config, tmp_path_factory.mktemp("trained") / "run").path
        return load_policy(run, get_task(space).features, get_task(space).actions)

    return train_policy


def create_policy(space, policy, get_trained_policy=None):
    rng = np.random.default_rng(0)

    def sample_unmasked(view):
        """Sample between a few actions and all of them, in any domain."""
        size = len(get_task(space).actions)
        if space == "convlab2-500":
            return np.eye(size, dtype=bool)[rng.integers(size, size=len(view.dialogues))]
        probability = rng.choice([0.005, 0.02, 0.05, 0.3, 1], p=[0.4, 0.3, 0.25, 0.04, 0.01])
        return rng.random((len(view.dialogues), size)) < probability

    def sample_masked(view):
        if space == "convlab2":
            return create_random_policy(rng.integers(2**31), 0.06)(view)
        scores = rng.random(view.allowed.shape) * view.allowed
        return scores == scores.max(axis=1, keepdims=True)

    def sample_noisy_expert(view):
        random_actions = (sample_masked, sample_unmasked)[rng.integers(2)](view)
        if space == "convlab2":
            return get_expert_actions(view) | random_actions & (
                rng.random(random_actions.shape) < 0.4
            )
        return random_actions if rng.random() < 0.3 else get_expert_actions(view)

    if policy == "trained":
        return get_trained_policy(space)
    return dict(
        zip(
            POLICIES,
            (get_expert_actions, None, sample_unmasked, sample_masked, sample_noisy_expert),
            strict=True,
        )
    )[policy]


def record_dialogues(space, policy_fn, count):
    task, rng = get_task(space), np.random.default_rng(1)
    for index, (seed, _) in enumerate(sample_seeds(count).tolist()):
        domains = (None, None, range(1, 8))[index % 3]
        yield record_builtin_dialogue(task, task.sample(1, domains, False, rng), seed, policy_fn)


@pytest.mark.parametrize("space", SPACES)
def test_action_names_and_order_match_convlab2(space):
    task, vector = get_task(space), get_vectorizer(space)
    assert list(task.actions) == vector.da_voc and list(USER_ACTS) == vector.da_voc_opp
    assert len(task.features) == vector.state_dim == {"convlab2": 340, "convlab2-500": 631}[space]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("space", SPACES)
def test_features_acts_beliefs_and_scores_match_convlab2(
    space, policy, get_trained_policy, request
):
    count = request.config.getoption("--dialogues")
    mismatches, successes = [], 0
    for dialogue in record_dialogues(
        space, create_policy(space, policy, get_trained_policy), count
    ):
        mismatches += [dialogue] * (replay_dialogue(space, dialogue) != dialogue)
        successes += dialogue["verdict"][0]
    print(f"{space}, {policy}: {len(mismatches)} of {count} differ, {successes:.0f} succeed")
    assert successes > count / 2 or policy not in ("rule", "trained")
    for actual in mismatches[:1]:
        expected = replay_dialogue(space, actual)
        for actual_turn, expected_turn in zip(actual["turns"], expected["turns"], strict=False):
            assert actual_turn == expected_turn
        assert actual == expected


def test_recorded_dialogues_match_convlab2(request):
    if request.config.getoption("--record"):
        counts = {"rule": 4, "random": 8, "random with the mask": 10, "rule and random": 18}
        dialogues = (
            replay_dialogue("convlab2", dialogue)
            for policy, count in counts.items()
            for dialogue in record_dialogues("convlab2", create_policy("convlab2", policy), count)
        )
        lines = (json.dumps(dialogue, separators=(",", ":")) + "\n" for dialogue in dialogues)
        RECORDED_IN_SPACE.write_text("".join(lines))
    recorded = [json.loads(line) for line in RECORDED_IN_SPACE.read_text().splitlines()]
    assert (
        len(recorded) == 40
        and [replay_dialogue("convlab2", dialogue) for dialogue in recorded] == recorded
    )


@pytest.mark.parametrize("error_rate", [0, 0.2])
@pytest.mark.parametrize("space", SPACES)
def test_backends_produce_equal_dialogues(space, error_rate):
    def run_episodes(backend):
        errors = {"slot_error": error_rate, "intent_error": error_rate}
        env = TaskEnvironment(
            EnvironmentSettings(backend=backend, space=space, data=CHECKOUT, **errors)
        )
        goals = env.task.sample(200, range(1, 8), False, np.random.default_rng(0))
        policy_fn = create_policy(space, "rule and random")
        turns = [[] for _ in range(200)]
        observations = []

        def record_observations(view):
            observations.append(np.argwhere(view.features).tolist())
            return policy_fn(view)

        results = create_episode_runner(env.create_simulator(), record_observations)(
            goals, sample_seeds(200), turns
        )
        return turns, observations, results[["success", "strict_success", "cause", "acts"]].tolist()

    for expected, actual in zip(run_episodes("convlab2"), run_episodes("builtin"), strict=True):
        for expected_item, actual_item in zip(expected, actual, strict=True):
            assert expected_item == actual_item


@pytest.mark.parametrize("space", SPACES)
def test_agent_features_and_acts_match_vectorizer(space):
    task, vector = get_task(space), get_vectorizer(space)
    policy_fn, last_step = create_policy(space, "rule and random"), {}

    def record_step(view):
        last_step.update(features=view.features[0], actions=policy_fn(view))
        return last_step["actions"]

    class CheckedPolicy(BPLPolicy):
        def predict(self, state):
            features = vector.state_vectorize(state)
            system_acts = super().predict(state)
            if not state["terminated"]:
                assert last_step["features"].tolist() == features.tolist()
                assert system_acts == vector.action_devectorize(last_step["actions"][0])
            return system_acts

    session = create_session(CheckedPolicy(task.agent(record_step)), BPLUserPolicy())
    with seed_global_rngs(0):
        for _ in range(150):
            vector.cur_domain = None
            assert run_dialogue(session)
