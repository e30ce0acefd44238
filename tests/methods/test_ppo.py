"""PPO's loss and advantages against reference values, and the agreement of its two updaters."""

from dataclasses import replace
from math import log

import numpy as np
import pytest
import torch
from helpers import (
    PHONE_GOAL,
    TWO_PHONES,
    collect_outcomes,
    create_pool,
    create_random_policy,
)
from method_helpers import create_trainer, restore_trainer, save_trainer

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.learners.ppo.kernels import LossWeights
from convlab_bpl.learners.ppo.learner import PPO
from convlab_bpl.learners.ppo.numba_updater import NumbaUpdater
from convlab_bpl.learners.ppo.torch_updater import TorchUpdater
from convlab_bpl.policies.base import ArrayView

# For a value of 1 and returns of 1 and 3: (0² + 2²) / 2.
VALUE_LOSS = 2
# The entropy of the probabilities 3/4 and 1/4.
ENTROPY = 0.5623


def create_ppo(setup, **settings):
    return PPO(PPO.Settings(**settings), setup, np.random.default_rng(0))


def compute_loss(task, is_multi_binary, actions, old_probability, advantage):
    """Return the loss of two equal transitions with logits (log 3, 0, masked) and a value of 1."""
    spaces = {"features": ("x",), "actions": ("a", "b", "c"), "several_actions": is_multi_binary}
    learner = create_ppo(replace(task.create_setup(1_000, 1), **spaces), compiled=False)
    weight, bias = learner.model.network.layers[-1]
    weight.data.zero_()
    bias.data.copy_(torch.tensor([log(3), 0, 5, 1]))
    row = [0], [1, 1, 0], actions, [], log(old_probability), advantage
    columns = (torch.tensor([value, value], dtype=torch.float32) for value in row)
    weights, returns = LossWeights(clip=0.2, entropy=0.1), torch.tensor([1.0, 3.0])
    return learner.updater.compute_loss(weights, *columns, returns).item()


@pytest.mark.parametrize(
    ("ratio", "advantage", "surrogate"),
    [(1.1, 2, 2.2), (1.5, 2, 2.4), (1.5, -2, -3), (0.5, 2, 1), (0.5, -2, -1.6)],
)
def test_loss_with_bernoulli_outputs(multiwoz, ratio, advantage, surrogate):
    # The probabilities are 3/4 and 1/2, so that of taking only the first action is 3/8.
    actual = compute_loss(multiwoz, True, [1, 0, 0], 3 / 8 / ratio, advantage)
    assert actual == pytest.approx(VALUE_LOSS - surrogate - 0.1 * (ENTROPY + log(2)), abs=1e-4)


def test_loss_with_softmax(multiwoz):
    # The probabilities are 3/4 and 1/4, so the ratio is (1/4) / (1/2).
    actual = compute_loss(multiwoz, False, [0, 1, 0], 1 / 2, 2)
    assert actual == pytest.approx(VALUE_LOSS - 0.5 * 2 - 0.1 * ENTROPY, abs=1e-4)


def test_advantages_match_reference_values(multiwoz):
    outcomes = collect_outcomes(multiwoz, create_pool(multiwoz, PHONE_GOAL), get_expert_actions)
    learner = create_ppo(multiwoz.create_setup(1_000, 1), discount=1, gae_lambda=0.5)
    # The rewards are -1 and 80, divided by 40. The TD errors are -0.025 + 1 - 0.5, and 2 - 1.
    advantages = learner._compute_advantages(outcomes.transitions, np.array([0.5, 1]))
    assert advantages == pytest.approx([0.475 + 0.5, 1])


@pytest.mark.parametrize("critic_hidden", [None, [6, 5]])
def test_numba_updater_matches_torch_updater(multiwoz, critic_hidden):
    settings = {"hidden": [9, 7], "critic_hidden": critic_hidden}
    setup, rng = multiwoz.create_setup(1_000, 1), np.random.default_rng(1)
    learners = [create_ppo(setup, compiled=compiled, **settings) for compiled in (True, False)]
    updaters = [learner.updater for learner in learners]
    assert list(map(type, updaters)) == [NumbaUpdater, TorchUpdater]
    for learner in learners:
        learner.model.network.layers[-1][1].data += torch.linspace(-3, 4, len(multiwoz.actions) + 1)
    pool = create_pool(multiwoz, *[TWO_PHONES] * 5)
    inputs = learners[0]._prepare_batch(
        collect_outcomes(multiwoz, pool, create_random_policy(0, 0.3))
    )
    (log_probs, values), expected = (updater.evaluate_actions(*inputs) for updater in updaters)
    np.testing.assert_allclose([log_probs, values], expected, atol=1e-4)

    # The old log_probs differ enough that ratios are clipped on both sides.
    noise, advantages, returns = rng.normal(size=(3, len(values)))
    columns = [*inputs, np.float32(log_probs + 0.3 * noise), advantages, returns]
    indices, weights = np.arange(len(values))[::-2].copy(), LossWeights(0.2, 0.1, 0.05, 0.3, 0.2)
    for updater in updaters * 3:
        updater.step(indices, weights, 0.001, *columns)
    actual, expected = (updater.state_dict() for updater in updaters)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)
    torch.testing.assert_close(*(learner.model.network.state_dict() for learner in learners))
    # The gradients were clipped to a norm of 1, and Adam's first moment is 1 - 0.9³ times them.
    exp_avg = np.concatenate([adam["exp_avg"] for adam in actual.values() if adam])
    assert np.linalg.norm(exp_avg) == pytest.approx(0.271, abs=0.005)


@pytest.mark.parametrize("compiled", [True, False])
def test_updater_samples_bernoulli_probabilities_within_mask(multiwoz, compiled):
    setup = replace(multiwoz.create_setup(1_000, 1), features=("x",), actions=("a", "b", "c"))
    learner = create_ppo(setup, compiled=compiled)
    weight, bias = learner.model.network.layers[-1]
    weight.data.zero_()
    bias.data.copy_(torch.tensor([log(3), 0, 5, 0]))
    action_mask = np.tile([True, True, False], (4_000, 1))
    view = ArrayView(np.zeros((4_000, 1), np.float32), action_mask)
    frequencies = learner.explore(learner.policy(), view).mean(axis=0)
    assert frequencies == pytest.approx([3 / 4, 1 / 2, 0], abs=0.025)


def test_updaters_resume_from_each_others_checkpoints(tmp_path):
    """A run that is resumed on another device changes its updater."""
    settings = {"dialogues": 30, "dialogues_per_epoch": 10, "training_goals": 50}
    previous = None
    for epoch, compiled in enumerate((True, False, True), 1):
        trainer = create_trainer("bpl-ppo", **settings | {"learner.compiled": compiled})
        if previous:
            restored = restore_trainer(trainer, tmp_path).learner.updater.state_dict()
            torch.testing.assert_close(restored, previous, rtol=0, atol=0)
        weights = trainer.learner.model.network.vector.copy()
        trainer.run_epoch()
        save_trainer(trainer, tmp_path)
        previous = trainer.learner.updater.state_dict()
        assert previous["actor_adam"]["step_count"] == epoch * 8
        assert not np.array_equal(weights, trainer.learner.model.network.vector)


@pytest.mark.parametrize("compiled", [True, False])
def test_updater_continues_from_adam_state_of_imitation(multiwoz, compiled):
    settings = {"compiled": compiled, "critic_hidden": 4, "imitation_steps": 3}
    learner = create_ppo(multiwoz.create_setup(1_000, 1), **settings)
    learner.warm_start(
        collect_outcomes(multiwoz, create_pool(multiwoz, PHONE_GOAL), get_expert_actions)
    )
    actor, critic = learner.updater.state_dict().values()
    assert (actor["step_count"], critic["step_count"]) == (3, 0)
    assert actor["exp_avg"].any() and not critic["exp_avg"].any()


def test_updaters_agree_on_the_critic_after_imitation(multiwoz):
    """Adam's first step moves each weight by the learning rate, whatever the actor's step count."""
    outcomes = collect_outcomes(multiwoz, create_pool(multiwoz, PHONE_GOAL), get_expert_actions)
    for compiled in (True, False):
        settings = {"compiled": compiled, "critic_hidden": 4, "imitation_steps": 30}
        learner = create_ppo(multiwoz.create_setup(1_000, 1), **settings)
        learner.warm_start(outcomes)
        inputs, weights = learner._prepare_batch(outcomes), learner.model.critic.vector.copy()
        log_probs, values = learner.updater.evaluate_actions(*inputs)
        columns = [*inputs, log_probs, np.zeros(2), values + np.ones(2)]
        learner.updater.step(np.arange(2), LossWeights(0.2, 0.0), 0.01, *columns)
        assert abs(learner.model.critic.vector - weights).max() == pytest.approx(0.01, rel=1e-3)


def test_numba_updater_rejects_features_of_wrong_width(multiwoz):
    learner = create_ppo(multiwoz.create_setup(1_000, 1))
    view = ArrayView(np.zeros((1, 3), np.float32), np.ones((1, 2), bool))
    with pytest.raises(InputError, match=r"PPO has \d+ inputs"):
        learner.explore(learner.policy(), view)
