"""WDQN, DDQ, HRL and SDN."""

import numpy as np
import pytest
import torch
from helpers import TWO_PHONES, collect_outcomes, create_pool
from method_helpers import create_halfway_policy, create_trainer

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.learners.hrl import HRL
from convlab_bpl.learners.sdn.segmenter import Segmenter
from convlab_bpl.networks.weights import as_layers
from convlab_bpl.policies import OptionPolicy


def test_wdqn_samples_half_from_demonstrations_after_replay_evicts_them():
    trainer = create_trainer("wdqn", **{"learner.replay_size": 20})
    trainer.run_until(200)
    trainer.learner.demonstrations.columns["reward"][:] = 1234
    assert np.mean(trainer.learner.batches(10)["reward"] == 1234) == 0.5


def test_world_model_predicts_unseen_transitions(multiwoz):
    trainer = create_trainer(
        "ddq", domains=1, demonstrations=500, **{"learner.pretraining_steps": 800}
    )
    trainer.run_until(500)
    new_goals = multiwoz.sample(200, range(1, 2), True, np.random.default_rng(0))
    expected = trainer.learner.rows(collect_outcomes(multiwoz, new_goals, get_expert_actions))
    predicted, done = trainer.learner.model.predict(expected), expected["discount"] == 0

    def compute_error(features):
        return np.abs(features - expected["next_features"]).mean()

    assert compute_error(predicted["next_features"]) < compute_error(expected["features"]) / 3
    assert np.mean((predicted["done_prob"] > 0.5) == done) > 0.95
    assert predicted["reward"][done].mean() > 60 and predicted["reward"][~done].mean() < 8


def test_ddq_model_rollouts_do_not_count_in_budget():
    trainer = create_trainer("ddq", **{"learner.pretraining_steps": 0, "learner.horizon": 1})
    trainer.run_until(120)
    demonstration_turns = trainer.turns
    trainer.run_until(125)
    assert trainer.dialogues == 125
    assert len(trainer.learner.model_buffer) == 4 * (trainer.turns - demonstration_turns) / 2


def test_ddq_clips_target_values():
    trainer = create_trainer(
        "ddq", **{"learner.pretraining_steps": 0, "learner.learning_rate": 0.01}
    )
    trainer.run_until(120)
    q, batch = trainer.learner.q, trainer.learner.replay.sample(16_000, np.random.default_rng(0))
    as_layers(q.target_weights, q.sizes)[-1][1].fill(10_000)
    q.fit(batch)
    assert trainer.learner.policy().scores(batch["features"])[batch["actions"]].max() < 1.2 * 80


def collect_hrl_transitions(task, policy, **settings):
    """Return the low-level and top-level transitions of one demonstration on `TWO_PHONES`."""
    learner = HRL(HRL.Settings(**settings), task.create_setup(10, 1), np.random.default_rng(0))
    learner.warm_start(collect_outcomes(task, create_pool(task, TWO_PHONES), policy))
    return [
        {name: column[: len(buffer)] for name, column in buffer.columns.items()}
        for buffer in (learner.replay, learner.top_replay)
    ]


def test_option_ends_with_its_domain_and_gets_intrinsic_reward(multiwoz):
    low, top = collect_hrl_transitions(multiwoz, get_expert_actions, extrinsic=0)
    assert [multiwoz.subtasks[n].name for n in top["actions"].argmax(1)] == ["restaurant", "hotel"]
    assert low["reward"] == pytest.approx([-1, 80 / 7, -1, 80 / 7])
    assert low["discount"] == pytest.approx([0.95, 0, 0.95, 0])
    assert top["reward"] == pytest.approx([-1 - 0.95, -1 + 0.95 * 80])
    assert top["discount"] == pytest.approx([0.95**2, 0])


def test_unfinished_option_gets_no_intrinsic_reward(multiwoz):
    low, _ = collect_hrl_transitions(multiwoz, create_halfway_policy(multiwoz))
    assert low["reward"] == pytest.approx([-1, 80 / 7, *[-1] * 17, -40])
    assert low["discount"] == pytest.approx([0.95] * 19 + [0])


def sample_segmented_episode(rng):
    """Return the states and end indices of 3 segments, each of which sets its 4 flags in order."""
    states, end_indices = [np.zeros(12)], []
    for segment in rng.permutation(3):
        state = np.zeros(12)
        for flag in range(rng.integers(3), 4):
            state[4 * segment : 4 * segment + flag + 1] = 1
            states.append(state.copy())
        end_indices.append(len(states) - 1)
    return np.array(states, np.float32), end_indices


def test_sdn_recovers_known_segment_boundaries():
    rng = np.random.default_rng(0)
    segmenter = Segmenter(12, 20, 4, rng, "cpu")
    segmenter.fit([sample_segmented_episode(rng)[0] for _ in range(100)], 3, 300, rng)
    policy = OptionPolicy(
        (), (), [], top=[], ending=segmenter.copy_layers(), kind="segments", threshold=0.2
    )
    is_recovered = []
    for states, end_indices in (sample_segmented_episode(rng) for _ in range(30)):
        termination_fn = policy.create_termination_fn(1)
        stops = [termination_fn(np.arange(1), state[None])[0][0] for state in states]
        is_recovered.append(np.flatnonzero(stops).tolist() == [0, *end_indices])
    assert np.mean(is_recovered) >= 0.9


def test_likelihood_sums_over_all_segmentations():
    segmenter = Segmenter(3, 4, 2, np.random.default_rng(0), "cpu")
    states = torch.eye(4, 3)
    p = segmenter._compute_segment_log_probs(states[None])[0].exp().detach()
    expected = p[0, 3] + p[0, 1] * p[1, 3] + p[0, 2] * p[2, 3]
    # The second episode is longer, so the first is padded.
    actual = segmenter.compute_log_likelihood([states, torch.ones(6, 3)], 2)[0]
    assert actual.exp().item() == pytest.approx(expected.item(), rel=1e-4)
