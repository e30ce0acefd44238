"""The DQN and world model updates against reference values, and learning end to end."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from method_helpers import create_trainer

from convlab_bpl.errors import InputError
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.learners.ddq.world_model import WorldModel
from convlab_bpl.networks.q_function import QFunction, QSettings
from convlab_bpl.networks.replay_buffer import ReplayBuffer
from convlab_bpl.networks.torch_mlp import MLP

MATRIX_COLUMNS = ("features", "actions", "next_features", "next_allowed")


@pytest.mark.parametrize("hidden", [[80], [9, 7, 5]])
def test_compiled_dqn_update_matches_torch(hidden):
    rng = np.random.default_rng(0)
    q = QFunction(QSettings(hidden=hidden), 6, 4, np.random.default_rng(1))
    batch = {
        "features": rng.normal(size=(48, 6)).astype(np.float32) * (rng.random((48, 6)) < 0.1),
        "actions": np.eye(4, dtype=bool)[rng.integers(4, size=48)],
        "reward": rng.random(48, np.float32),
        "discount": np.float32(0.9) * (rng.random(48) < 0.8),
        "next_features": rng.random((48, 6), np.float32),
        "next_allowed": (rng.random((48, 4)) < 0.5) | (np.arange(4) == 0),
    }
    network = MLP([6, *hidden, 4], np.random.default_rng(1), "cpu")
    tensors = {name: torch.from_numpy(column) for name, column in batch.items()}
    next_values = network(tensors["next_features"]).masked_fill(
        ~tensors["next_allowed"], -torch.inf
    )
    targets = tensors["reward"] + tensors["discount"] * next_values.amax(dim=1).detach()
    optimizer = torch.optim.RMSprop(network.parameters(), 0.001)
    for indices in torch.arange(48).split(16):
        optimizer.zero_grad()
        values = network(tensors["features"][indices])[tensors["actions"][indices]]
        torch.nn.functional.mse_loss(values, targets[indices]).backward()
        optimizer.step()
    q.fit(batch)
    for actual, expected in zip(q.copy_layers(), network.copy_layers(), strict=True):
        np.testing.assert_allclose(actual[0], expected[0], atol=2e-5)
        np.testing.assert_allclose(actual[1], expected[1], atol=2e-5)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [("next_features", [[1]], "has 2 inputs"), ("actions", [[1, 1]], "one action each")],
)
def test_dqn_rejects_invalid_batch(column, values, message):
    q = QFunction(QSettings(), 2, 2, np.random.default_rng(0))
    batch = dict.fromkeys(MATRIX_COLUMNS, np.eye(1, 2))
    with pytest.raises(InputError, match=message):
        q.fit(batch | {"reward": np.zeros(1), "discount": np.zeros(1), column: np.array(values)})


@pytest.mark.parametrize(("step_count", "expected"), [(1, 0.5), (2, 0.75), (3, 0.875)])
def test_target_network_moves_by_target_rate_for_each_step(step_count, expected):
    q = QFunction(
        QSettings(hidden=1, batch_size=1, target_rate=0.5), 1, 1, np.random.default_rng(0)
    )
    # With every weight 1, Q(1) = (1 + 1) + 1. That equals the reward, so the gradient is 0.
    q.weights.fill(1)
    q.target_weights.fill(0)
    batch = dict.fromkeys(MATRIX_COLUMNS, np.ones((step_count, 1)))
    q.fit(batch | {"reward": np.full(step_count, 3), "discount": np.zeros(step_count)})
    assert q.weights.tolist() == [1] * 4
    assert q.target_weights.tolist() == [expected] * 4


def test_next_state_value_comes_from_target_network():
    q = QFunction(QSettings(hidden=1, batch_size=1), 1, 1, np.random.default_rng(0))
    q.weights.fill(1)
    q.target_weights.fill(2)
    batch = dict.fromkeys(MATRIX_COLUMNS, np.ones((1, 1)))
    q.fit(batch | {"reward": np.array([-1]), "discount": np.array([0.5])})
    # Q is 3 and the target network's is (2 + 2) * 2 + 2. The last bias's gradient is 2 (Q - y).
    assert q.mean_square[-1] == pytest.approx(0.01 * (2 * (3 - (-1 + 0.5 * 10))) ** 2)


def test_world_model_gradient_matches_its_loss(multiwoz):
    setup = replace(multiwoz.create_setup(1_000, 1), features=("flag", "amount"), actions=("a",))
    model = WorldModel(setup, 4, 0.1, np.random.default_rng(0))
    model.weights.fill(0)
    model.fit(
        {
            "features": np.float32([[1, 0.5], [0, 0.5]]),
            "goal": np.zeros((2, 2 * setup.subtasks[0].requests.size), bool),
            "actions": np.ones((2, 1), bool),
            "next_features": np.float32([[1, 2], [1, 2]]),
            "next_allowed": np.ones((2, 1), bool),
            "reward": np.float32([-1, 80]),
            "discount": np.float32([0.9, 0]),
        }
    )
    bias_gradient = model.adam.exp_avg[-6:] / 0.1
    # The flag's logits are 3 and -3, whose sigmoids sum to 1. The amount is predicted unchanged.
    flag, amount, mask = (1 - 2) / 2, 2 * (0.5 - 2), 0.5 - 1
    # Each reward output is trained on one row, the terminal one in units of L = 40.
    step_reward, final_reward, done = 10 * 2 * (0 + 1) / 2, 10 * 2 * (0 - 2) / 2, 0
    expected = [flag, amount, mask, step_reward, final_reward, done]
    assert bias_gradient == pytest.approx(expected, abs=1e-4)


def test_replay_buffer_keeps_latest_rows():
    buffer = ReplayBuffer(4)
    for rows in ([1, 2, 3], [4, 5], [6]):
        buffer.add({"n": np.array(rows)})
    assert set(buffer.sample(100, np.random.default_rng(0))["n"]) == {3, 4, 5, 6}


def test_demonstrations_stay_in_replay_buffer_and_count_in_budget():
    trainer = create_trainer("dqn", dialogues=130)
    trainer.run_until(130)
    assert (trainer.dialogues, trainer.epochs) == (130, 2)
    assert len(trainer.learner.replay) == trainer.turns / 2


def measure_success_curve(directory, preset, **settings):
    config = Config.load(preset, evaluations=1, test_goals=10, **settings)
    return [row["strict_success"] for row in train(config, directory, threads=1).metrics()]


@pytest.mark.parametrize("seed", [100, 101])
@pytest.mark.parametrize(("preset", "budget"), [("bpl-ppo", 15_000), ("dqn", 1_200)])
def test_preset_learns_three_domains(tmp_path, preset, budget, seed):
    initial, final = measure_success_curve(tmp_path, preset, domains=3, dialogues=budget, seed=seed)
    assert initial < 0.1 and final > 0.85


def test_ppo_without_demonstrations_learns_seven_domains_only_with_bpl(tmp_path):
    settings = {"domains": 7, "dialogues": 25_000, "seed": 100, "user": "agenda"}
    assert measure_success_curve(tmp_path / "ppo", "ppo", **settings)[-1] < 0.1
    assert measure_success_curve(tmp_path / "bpl", "bpl-ppo", **settings)[-1] > 0.85
