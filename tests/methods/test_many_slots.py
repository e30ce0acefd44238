"""The mechanisms that let PPO learn a single-domain task with many slots."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import BIKES, PHONE_GOAL, collect_outcomes, create_pool
from method_helpers import create_trainer

from convlab_bpl.curricula.bpl import BPL
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.learners.ppo.learner import PPO
from convlab_bpl.networks.torch_mlp import to_tensors

# The index of the weight from `user_asked_<slot>` to `inform_<slot>`.
ANSWER_WEIGHT = 6


@pytest.fixture
def trainer():
    return create_trainer("bpl-ppo", task=str(BIKES), seed=100, dialogues=4_000)


@pytest.mark.parametrize("max_turns", [40, 64, 130, 400])
def test_delaying_failure_lowers_discounted_return(multiwoz, max_turns):
    setup = replace(multiwoz.create_setup(1_000, 1), max_turns=max_turns)
    discount = PPO(PPO.Settings(), setup, np.random.default_rng(0)).discount
    assert -1 - discount * max_turns < -max_turns
    assert (discount == 0.99) == (max_turns <= 64)


def test_shared_weight_links_each_request_to_its_inform(trainer):
    task, slot_weights = trainer.task, trainer.learner.model.slot_weights
    slot_weights.weights.data[ANSWER_WEIGHT] = 2
    logits = slot_weights.compute_logits(torch.eye(len(task.features))).detach().numpy()
    links = {(task.features[f], task.actions[a]) for f, a in np.argwhere(logits == 2)}
    assert links == {(f"user_asked_{slot}", f"inform_{slot}") for slot in task.schema.informs}
    assert np.count_nonzero(logits) == len(links)


def test_answer_weight_is_learned_and_exported_policy_matches_model(trainer):
    trainer.run_until(4_000)
    model, goals = trainer.learner.model, trainer.curriculum.pool.take([0, 1])
    assert model.slot_weights.weights[ANSWER_WEIGHT] > 0.2
    transitions = collect_outcomes(trainer.task, goals, get_expert_actions).transitions
    inputs = to_tensors("cpu", (transitions.features, transitions.allowed, transitions.actions))
    _, expected, _ = model.evaluate_actions(*inputs, None)
    actual = torch.tensor(trainer.policy.scores(transitions.features)).log_softmax(dim=1)
    np.testing.assert_allclose(actual, expected.detach(), atol=1e-3)


@pytest.mark.parametrize(
    ("max_turns", "demonstrations", "fraction"), [(130, 0, 0.5), (130, 120, 0.1), (40, 0, 0.1)]
)
def test_rule_r_restores_half_on_long_task_without_demonstrations(
    multiwoz, max_turns, demonstrations, fraction
):
    pool = create_pool(multiwoz, PHONE_GOAL)
    setup = replace(multiwoz.create_setup(1_000, 1), max_turns=max_turns)
    curriculum = BPL(BPL.Settings(evolution="R"), setup, np.random.default_rng(0), pool)
    curriculum.demonstrations = demonstrations
    # The success reward is 80.
    outcomes = collect_outcomes(multiwoz, pool, get_expert_actions)._replace(
        returns=np.array([8.0])
    )
    assert curriculum._compute_restore_fraction(outcomes) == pytest.approx([fraction])
