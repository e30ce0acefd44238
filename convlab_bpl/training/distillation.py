"""Copies any policy into an MLP that needs no action mask, with DAgger (Ross et al. 2011).

The teacher labels the states that the student visits, so the student learns to recover from its
own errors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from convlab_bpl.dialogues import Actor, View
from convlab_bpl.envs.seeding import EVALUATION_SEED, RngStream, sample_episode_seeds
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.networks.torch_mlp import MLP, apply_gradients, to_tensors
from convlab_bpl.policies import Policy

ROUND_COUNT, EPISODES_PER_ROUND, STEPS_PER_ROUND = 10, 1_000, 300
TEST_EPISODE_COUNT = 1_000
_BATCH_SIZE, _LEARNING_RATE, _INITIAL_LOGIT = 128, 0.01, -4.0
# The features do not always reveal the active domain. An extra act of another domain is usually
# harmless, whereas a missing answer stalls the dialogue, so the loss on masked acts weighs less.
_MASKED_ACT_WEIGHT = 0.2
_REPORTED_SCORES = ("success", "strict_success", "inform_f1", "turns")


class _LabelingActor:
    """Acts as `student` with no mask, or as `teacher` if there is none, and records both."""

    def __init__(self, teacher: Actor, student: Policy | None) -> None:
        self._teacher, self._student = teacher, student
        self.examples: list[np.ndarray] = []
        self.turn_count = self.agreement_count = 0

    def __call__(self, view: View) -> np.ndarray:
        actions = labels = self._teacher(view)
        if self._student:
            actions = self._student.select_actions(view.features, np.ones_like(view.allowed))
        self.examples.append(np.packbits(np.hstack([view.features > 0, view.allowed, labels]), 1))
        self.turn_count += len(labels)
        self.agreement_count += int((actions == labels).all(axis=1).sum())
        return actions


def distill_policy(teacher: Actor, env: TaskEnvironment, sizes: Sequence[int]) -> Policy:
    """Train an MLP with the layer `sizes` on training goals. `env` must have binary features."""
    task, rng = env.task, RngStream.LEARNER.create_rng(EVALUATION_SEED)
    network, simulator = MLP(sizes, rng, "cpu"), env.create_simulator()
    network.layers[-1][1].data += _INITIAL_LOGIT
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    pool = env.goals.get_training_goals(ROUND_COUNT * EPISODES_PER_ROUND, EVALUATION_SEED)
    examples, student = list[np.ndarray](), None
    for round_index in range(ROUND_COUNT):
        actor = _LabelingActor(teacher, student)
        goals = pool.take(rng.integers(len(pool), size=EPISODES_PER_ROUND))
        create_episode_runner(simulator, actor)(goals, sample_episode_seeds(rng, len(goals)), [])
        examples += actor.examples
        for step, batch in enumerate(_sample_batches(np.concatenate(examples), rng)):
            remaining = 1 - (round_index + step / STEPS_PER_ROUND) / ROUND_COUNT
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * remaining
            apply_gradients(optimizer, _compute_loss(network, batch, task.is_multi_binary))
        student = Policy(task.features, task.actions, network.copy_layers(), task.is_multi_binary)
    assert student
    return student


def _sample_batches(examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a round's minibatches. An example weighs the square root of its count."""
    rows = examples.view(f"V{examples.shape[1]}").ravel()
    _, indices, counts = np.unique(rows, return_index=True, return_counts=True)
    probabilities = np.sqrt(counts) / np.sqrt(counts).sum()
    return examples[rng.choice(indices, (STEPS_PER_ROUND, _BATCH_SIZE), p=probabilities)]


def _compute_loss(network: MLP, examples: np.ndarray, is_multi_binary: bool) -> torch.Tensor:
    widths = [network.sizes[0], network.sizes[-1], network.sizes[-1]]
    [columns] = to_tensors("cpu", [np.unpackbits(examples, axis=1, count=sum(widths))])
    features, action_mask, labels = torch.split(columns, widths, dim=1)
    logits = network(features)
    if not is_multi_binary:
        return cross_entropy(logits, labels)
    weights = action_mask.clamp(min=_MASKED_ACT_WEIGHT)
    return binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum") / len(logits)


def evaluate_distillation(teacher: Actor, student: Policy, env: TaskEnvironment) -> dict[str, Any]:
    """Return both policies' scores on test goals, and the `agreement`.

    That is the fraction of the student's turns in which the teacher would take the same actions.
    """
    student_actor = _LabelingActor(teacher, student)
    episode_count = env.goals.round_test_count(TEST_EPISODE_COUNT)
    report: dict[str, Any] = {"dialogues": episode_count}
    for name, actor in (("original", teacher), ("copy", student_actor)):
        run_episodes = create_episode_runner(env.create_simulator(), actor)
        goals = env.goals.iterate_test_goals(episode_count, EVALUATION_SEED)
        scores = evaluate_policy(env.task, run_episodes, goals, EVALUATION_SEED)
        report[name] = {score: scores[score] for score in _REPORTED_SCORES}
    return report | {"agreement": student_actor.agreement_count / student_actor.turn_count}
