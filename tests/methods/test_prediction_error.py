"""The state predictor, and the stability of what depends on it while its error falls."""

import numpy as np
import pytest
from helpers import PHONE_GOAL, collect_outcomes, create_pool
from method_helpers import create_trainer, restore_trainer, save_trainer
from scipy.stats import spearmanr

from convlab_bpl.core.parallel import use_threads
from convlab_bpl.curricula.state_predictor import StatePredictor
from convlab_bpl.envs.rollouts import get_expert_actions


def record_epoch_outcomes(trainer):
    """Train to the end, and return the outcomes that the curriculum observed in each epoch."""
    epochs, observe = [], trainer.curriculum.observe
    trainer.curriculum.observe = lambda outcomes: (epochs.append(outcomes), observe(outcomes))
    with use_threads(1):
        trainer.run_until(trainer.config.dialogues)
    return epochs


def test_prediction_error_is_lower_on_seen_episodes(multiwoz):
    rng = np.random.default_rng(0)
    seen, unseen = (
        collect_outcomes(multiwoz, pool, get_expert_actions).transitions
        for pool in (create_pool(multiwoz, PHONE_GOAL), multiwoz.sample(9, range(7, 8), False, rng))
    )
    predictor = StatePredictor(multiwoz.create_setup(1_000, 1), rng)
    inputs = seen.features, seen.actions, seen.next_features
    initial_error = predictor.compute_errors(*inputs).mean()
    normalized_errors = [predictor.learn(seen).mean() for _ in range(100)]
    assert 0 <= predictor.compute_errors(*inputs).mean() < initial_error / 10 <= 0.1
    assert normalized_errors[0] == pytest.approx(0.5, abs=0.01)
    assert normalized_errors[-1] < 0.5 and 0.75 < predictor.learn(unseen).mean() <= 1


def test_sdpl_difficulty_correlates_with_goal_size_and_not_with_epoch():
    trainer = create_trainer("sdpl", seed=100)
    last_epochs = np.zeros(len(trainer.curriculum.pool))
    for epoch, outcomes in enumerate(record_epoch_outcomes(trainer), 1):
        last_epochs[outcomes.assignments.goals] = epoch
    is_seen = last_epochs > 0
    difficulty = trainer.curriculum.get_learned_difficulty()[is_seen]
    assert abs(spearmanr(difficulty, last_epochs[is_seen]).statistic) < 0.25
    assert spearmanr(difficulty, trainer.curriculum.slot_counts[is_seen]).statistic > 0.35


def test_normalized_error_and_rule_e_keep_their_scale_during_training():
    trainer = create_trainer("bpl-ae", seed=100, dialogues=1_120)
    epochs = record_epoch_outcomes(trainer)
    for window in (epochs[:40], epochs[-40:]):
        assert 0.25 < np.mean([outcomes.surprise.mean() for outcomes in window]) < 0.6
        fractions = [trainer.curriculum._compute_restore_fraction(outcomes) for outcomes in window]
        assert 0.4 < np.mean(fractions) < 0.75


def test_sdpl_resumes_with_equal_scores(tmp_path):
    reference, resumed = (create_trainer("sdpl", seed=100, dialogues=220) for _ in range(2))
    reference.run_until(160)
    save_trainer(reference, tmp_path)
    reference.run_until(220)
    restore_trainer(resumed, tmp_path).run_until(220)
    np.testing.assert_array_equal(resumed.curriculum.scores, reference.curriculum.scores)
