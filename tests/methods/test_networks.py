"""`learner.network`: the contract of a module, its state, its training and its policy files."""

import json
import sys
from copy import copy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import TOWN
from method_helpers import create_trainer, restore_trainer, save_trainer

from convlab_bpl import Assistant, compare, load_policy
from convlab_bpl.errors import InputError
from convlab_bpl.experiment import run
from convlab_bpl.experiment.method_names import describe_run
from convlab_bpl.learners.dqn import DQN
from convlab_bpl.learners.ppo.learner import PPO
from convlab_bpl.networks.replay_buffer import EpisodeReplayBuffer
from convlab_bpl.policies import serialize_policy
from convlab_bpl.policies.base import ArrayView
from convlab_bpl.policies.torch_network import TorchNetwork
from convlab_bpl.policies.torch_policy import TorchPolicy
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.policy_app import create_policy_app
from convlab_bpl.sweep.grid import plan_runs
from convlab_bpl.training.run_directory import RunDirectory

SUM, DROPPING, LSTM = (f"custom_networks:{name}" for name in ("CumulativeSum", "Dropping", "LSTM"))
SMALL = {"task": TOWN, "dialogues": 40, "dialogues_per_epoch": 4, "training_goals": 30}


def create_policy(name, features, actions):
    network = TorchNetwork(name, len(features), len(actions), [4])
    return TorchPolicy(features, actions, network, several=True)


def score_episodes(policy, step, observations):
    """Return the scores of `observations`, a dict from the episode to its one feature."""
    features = np.array([*observations.values()], np.float32)[:, None]
    view = SimpleNamespace(
        dialogues=np.array([*observations]), step=step, features=features, allowed=features > 0
    )
    return policy.compute_scores(view)[:, 0].tolist()


def test_state_follows_the_episode_in_a_shrinking_reordered_batch():
    policy = create_policy(SUM, ("x",), ("a",))
    assert score_episodes(policy, 0, {0: 1, 1: 10, 2: 100}) == [1, 10, 100]
    other_policy = copy(policy)
    assert score_episodes(other_policy, 0, {0: 7}) == [7]
    assert score_episodes(policy, 1, {2: 200, 0: 2}) == [300, 3]
    assert score_episodes(policy, 2, {0: 3}) == [6]
    assert score_episodes(other_policy, 1, {0: 1}) == [8]
    assert score_episodes(policy, 0, {0: 5}) == [5]


def test_training_unrolls_whole_episodes_in_any_row_order():
    rows = torch.tensor([[20.0, 7, 1], [1, 3, 0], [30, 7, 2], [2, 3, 1], [10, 7, 0]])
    observations = rows[:, :1].clone().requires_grad_()
    scores = TorchNetwork(SUM, 1, 1, []).score_episodes(observations, observations, *rows.T[1:])
    assert scores[:, 0].tolist() == [30, 1, 60, 3, 10]
    scores[2].backward()
    assert observations.grad[:, 0].tolist() == [1, 0, 1, 0, 1]


def test_episode_buffer_samples_only_whole_episodes():
    buffer = EpisodeReplayBuffer(6)
    buffer.add({"episode": np.zeros(3), "timestep": np.arange(3), "value": np.array([1, 2, 3])})
    # Two interleaved episodes overwrite the first row of the one above.
    columns = [0, 1, 0, 1], [0, 0, 1, 1], [10, 20, 11, 21]
    buffer.add(dict(zip(("episode", "timestep", "value"), map(np.array, columns), strict=True)))
    batch = buffer.sample(40, np.random.default_rng(0))
    episodes = [tuple(batch["value"][batch["episode"] == i]) for i in set(batch["episode"])]
    assert (len(episodes), set(episodes)) == (20, {(10, 11), (20, 21)})


def test_recurrent_q_targets_use_the_history(multiwoz):
    setup = replace(multiwoz.create_setup(10, 1), features=("x",), actions=("a",))
    model = DQN(DQN.Settings(network=SUM), setup, np.random.default_rng(0)).q
    columns = {"features": [[1], [2]], "next_features": [[2], [4]], "timestep": [0, 1]}
    columns |= {"allowed": [[1], [1]], "next_allowed": [[1], [1]], "episode": [0, 0]}
    columns = {name: torch.tensor(column).float() for name, column in columns.items()}
    values = model._compute_next_values(columns | {"reward": torch.zeros(2)})
    assert (values / setup.reward_bounds.scale).tolist() == [1 + 2, 1 + 2 + 4]


@pytest.mark.parametrize(
    ("preset", "network"),
    [
        ("bpl-ppo", "gru"),
        ("ppo-plr", DROPPING),
        ("bpl-ar", LSTM),
        ("wdqn-cr", "gru"),
        ("her", DROPPING),
        ("ddq-sdpl", DROPPING),
    ],
)
def test_network_trains_and_resumes_exactly(preset, network, tmp_path):
    settings = SMALL | {"learner.network": network, "learner.hidden": 8, "demonstrations": 4}
    if "ppo" in preset:
        settings["learner.imitation_steps"] = 2
    uninterrupted, resumed = (create_trainer(preset, **settings) for _ in range(2))
    uninterrupted.run_until(8)
    save_trainer(uninterrupted, tmp_path)
    saved = serialize_policy(uninterrupted.policy)
    uninterrupted.run_until(16)
    torch.rand(1)  # the global generator has no effect
    restore_trainer(resumed, tmp_path).run_until(16)
    assert serialize_policy(resumed.policy) == serialize_policy(uninterrupted.policy) != saved


def test_ppo_update_reproduces_the_logits_of_the_rollout():
    trainer = create_trainer("ppo", **SMALL | {"learner.network": LSTM})
    learner, logits = trainer.learner, []

    def record_logits(view):
        logits.append(trainer.policy.compute_scores(view))
        return view.advice()

    outcomes = trainer._collect_rollouts(record_logits, trainer.curriculum.entire(np.arange(12)))
    assert len(logits[0]) > len(logits[-1])
    inputs = [torch.tensor(column).float() for column in learner.model.prepare_inputs(outcomes)]
    for rows in learner._iterate_minibatches(outcomes.transitions):
        _, actual, _ = learner.model.evaluate_actions(*(column[rows] for column in inputs))
        np.testing.assert_allclose(actual.detach(), np.concatenate(logits)[rows], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("grru", "Did you mean 'gru'"),
        ("no_such_module:Network", "cannot load the network"),
        ("pathlib:Path", "expected a subclass of torch.nn.Module"),
        ("NoSizes", r"constructor that takes \(feature_count, action_count\)"),
        ("WrongWidth", r"scores of shape \(batch, action_count\)"),
        ("WrongInput", r"forward failed on observations of shape \(3, "),
        ("ExtraParameters", r"got forward\(observations, hidden, cell\)"),
        ("NoNextState", r"must return \(scores, next_state\)"),
        ("LayersFirst", "whose first axis is the batch"),
        ("StateInAttribute", "Return recurrent state from forward"),
        ("UnsavedTensor", "register constant tensors as buffers"),
        ("BatchAsTime", "must not depend on the other rows"),
        ("Frozen", "expected trainable parameters"),
    ],
)
def test_invalid_network_raises_input_error(name, message):
    network = f"custom_networks:{name}" if name[0].isupper() else name
    with pytest.raises(InputError, match=message):
        create_trainer("bpl-ppo", **SMALL | {"learner.network": network})


@pytest.mark.parametrize(
    ("preset", "network", "message"),
    [
        ("her", "gru", "without state, got 'gru': it replays relabeled"),
        ("ddq", LSTM, "without state, .* have no history"),
        ("hrl", "gru", "HRL requires learner.network = 'mlp'"),
        ("sdn", DROPPING, "SDN requires learner.network = 'mlp'"),
    ],
)
def test_unsupported_combination_raises_input_error(preset, network, message):
    with pytest.raises(InputError, match=message):
        create_trainer(preset, **SMALL | {"learner.network": network, "demonstrations": 4})


@pytest.mark.parametrize("preset", ["dqn", "ddq", "hrl"])
def test_learner_that_is_compiled_for_the_cpu_rejects_device(preset):
    with pytest.raises(InputError, match="expected device = 'cpu', got 'meta'"):
        create_trainer(preset, **SMALL | {"demonstrations": 4, "device": "meta"})


@pytest.mark.parametrize("learner_class", [PPO, DQN])
def test_initial_policy_requires_the_same_network(learner_class, town):
    def create_learner(seed, **settings):
        settings = learner_class.Settings(**{"network": "gru", "hidden": 4} | settings)
        return learner_class(settings, town.create_setup(10, 1), np.random.default_rng(seed))

    policy, learner = create_learner(0).policy(), create_learner(1)
    learner.start_from(policy)
    assert serialize_policy(learner.policy()) == serialize_policy(policy)
    with pytest.raises(InputError, match=r"needs learner.hidden = \[4\]"):
        create_learner(1, hidden=5).start_from(policy)
    with pytest.raises(InputError, match=r"needs learner.network = 'gru', got 'mlp'"):
        create_learner(1, network="mlp").start_from(policy)


def test_loaded_policy_converts_feature_scales(tmp_path):
    path = tmp_path / "policy.safetensors"
    path.write_bytes(serialize_policy(create_policy(SUM, ("x",), ("a",))))
    policy = load_policy(path, ["x / 2**3"], ["a"], network=SUM)
    assert policy.compute_scores(ArrayView(np.array([[0.5]]), np.ones((1, 1), bool))) == 4


def test_custom_network_is_imported_only_when_named(cli, monkeypatch):
    source = Path(__file__).with_name("custom_networks.py").read_text()
    Path("private_networks.py").write_text(source)
    name, options = "private_networks:LSTM", [f"--set={key}={SMALL[key]}" for key in SMALL]
    options += ["--set=evaluations=2", "--set=validation_goals=10", "--set=test_goals=10"]
    monkeypatch.setattr("convlab_bpl.training.curve.draw_curve", lambda *_: b"")
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr("convlab_bpl.training.run.Run._write_summary", lambda *_: sys.exit(1))
        assert cli("train", *options, "--set", f"learner.network={name}", "--out", "run")[0] == 1
    del sys.modules["private_networks"]
    commands = "evaluate run", "chat run --simulate", "train --resume --out run"
    commands += ("train --config run/config.json",)
    for command in (*commands, f"train --task {TOWN} --set initial_policy=run"):
        status, _, stderr = cli(*command.split())
        assert status == 2 and f"custom network '{name}'" in stderr
    assert "private_networks" not in sys.modules

    assert cli("train", "--resume", "--out", "run", "--set", f"learner.network={name}")[0] == 0
    del sys.modules["private_networks"]
    assert describe_run(RunDirectory(Path("run"))).settings["learner.network"] == name
    summary = json.loads(Path("run/summary.json").read_text())
    # The class may have moved to another module.
    status, stdout, _ = cli("evaluate", "run", "--network", LSTM, "--dialogues", 10, "--json")
    assert status == 0 and "private_networks" not in sys.modules
    assert json.loads(stdout)["turns"] == summary["turns"]


def test_recurrent_policy_gives_equal_results_on_any_thread_count(town, tmp_path):
    path = tmp_path / "policy.safetensors"
    path.write_bytes(serialize_policy(create_policy("gru", town.features, town.actions)))
    serial, parallel = (compare(path, 2_100, threads=n, task=TOWN) for n in (1, 3))
    assert serial == parallel


def test_live_agents_and_the_server_keep_state_per_dialogue(multiwoz):
    policy = create_policy("custom_networks:Alternating", multiwoz.features, multiwoz.actions)
    acts = [["Inform", "Hotel", "Area", "north"]]
    first, second = multiwoz.agent(policy), multiwoz.agent(policy)
    replies = [agent.reply(acts) for agent in (first, second, first, first, second, first, first)]
    is_short = [len(reply) < 10 for reply in replies]
    assert is_short == [True, True, False, True, False, False, True]
    first.reset()
    assert first.reply(acts) == replies[0]

    app = create_policy_app(multiwoz, policy, Endpoint.from_options("127.0.0.1", 0))
    state = {"user_action": acts, "belief_state": {"hotel": {"semi": {"area": "north"}}}}
    for turn_count in (2, 1, 3, 2):
        response = app.test_client().post("/predict", json={"states": [state] * turn_count})
        assert (len(response.json["acts"]) >= 10) == (turn_count == 2)


def test_assistant_sessions_have_separate_states(town, tmp_path):
    path, name = tmp_path / "policy.safetensors", "custom_networks:Alternating"
    path.write_bytes(serialize_policy(create_policy(name, town.features, town.actions)))
    assistant = Assistant.from_pretrained(path, nlu="rules", network=name, task=TOWN)
    alone, *interleaved = (assistant.create_session() for _ in range(3))
    messages = ["restaurant-inform(food=italian)"] * 3
    expected = [alone.send_message(message).system_acts for message in messages]
    assert len(expected[0]) < len(expected[1]) > len(expected[2])
    for message, acts in zip(messages, expected, strict=True):
        assert [session.send_message(message).system_acts for session in interleaved] == [acts] * 2


def test_sweep_rejects_an_unsupported_network_before_any_run(tmp_path):
    path = tmp_path / "sweep.toml"
    path.write_text('presets = ["dqn", "her"]\n[settings]\nlearner.network = ["mlp", "gru"]')
    with pytest.raises(InputError, match=r"HER requires a learner.network without state"):
        plan_runs(path, {"task": TOWN})
