"""The baselines that BPL's paper does not include, against reference values."""

import numpy as np
import pytest
from helpers import PHONE_GOAL, TWO_PHONES, collect_outcomes, create_pool
from method_helpers import create_curriculum, create_halfway_policy, create_trainer, run_episodes

from convlab_bpl.curricula.learning_progress import LearningProgress
from convlab_bpl.curricula.plr.curriculum import PLR
from convlab_bpl.curricula.short_goals import ShortGoals
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.rewards.convlab2 import ConvLab2
from convlab_bpl.rewards.hindsight import Hindsight


@pytest.fixture
def failed(multiwoz):
    return collect_outcomes(
        multiwoz, create_pool(multiwoz, TWO_PHONES), create_halfway_policy(multiwoz)
    )


@pytest.fixture
def solved(multiwoz):
    return collect_outcomes(multiwoz, create_pool(multiwoz, TWO_PHONES), get_expert_actions)


def test_her_relabels_each_new_maximum_as_success(failed, solved):
    learner = create_trainer("her", training_goals=5).learner
    batch = learner.rows(failed)
    assert batch["reward"].tolist() == [-1] * 19 + [-40, 80 / 4, 80 * 3 / 4]
    assert not batch["discount"][19:].any() and batch["discount"][:19].all()
    assert np.array_equal(batch["features"][20:], batch["features"][:2])
    assert learner.rows(solved)["reward"].tolist() == [-1, -1, -1, 80, 20, 60]


def test_hindsight_reward_truncates_failure_at_most_achieved_slots(failed, solved):
    assert Hindsight(40).pay(failed).tolist() == [-1, 60] + [0] * 18
    assert Hindsight(40).pay(solved).tolist() == [-1, -1, -1, 80]
    nothing_achieved = failed._replace(met=np.zeros_like(failed.met))
    assert Hindsight(40).pay(nothing_achieved).tolist() == [-1] * 19 + [-40]


def test_convlab2_reward_covers_task_and_current_domain(failed, solved):
    # The user moves to the hotel in the turn that solves the restaurant, so no step gets 5.
    assert ConvLab2(40).pay(solved).tolist() == [-1, -1, -1, 40]
    assert ConvLab2(40).pay(failed).tolist() == [-1] * 20
    failed.met[1] = failed.met[1] & (np.arange(7) == failed.met[0].any(axis=1).argmax())[:, None]
    assert ConvLab2(40).pay(failed).tolist()[:3] == [-1, 5, -1]


def test_plr_mixes_score_rank_with_staleness(multiwoz):
    pool = create_pool(multiwoz, *[PHONE_GOAL] * 4)
    plr = create_curriculum(PLR, multiwoz, pool, temperature=1, staleness=0.5)
    plr.scores[:] = [0.1, np.nan, 0.9, 0.5]
    plr.last_episode_indices[:], plr.dialogues = [0, 0, 7, 7], 8
    by_rank, by_staleness = np.array([2, 6, 3]) / 11, np.array([8, 1, 1]) / 10
    assert plr.compute_replay_probs() == pytest.approx((by_rank + by_staleness) / 2)
    assert np.mean(plr.assign(4_000).goals == 1) == pytest.approx(1 / 4, abs=0.03)


def test_plr_prefers_goal_with_high_value_error(multiwoz):
    plr = create_curriculum(
        PLR, multiwoz, create_pool(multiwoz, TWO_PHONES, TWO_PHONES), staleness=0
    )
    frequent, rare = (
        collect_outcomes(multiwoz, plr.pool, policy, plr.entire(np.array([goal])))
        for goal, policy in enumerate((create_halfway_policy(multiwoz), get_expert_actions))
    )
    for outcomes in [frequent] * 50 + [rare]:
        plr.record_rollouts(outcomes)
    assert plr.scores[0] < 0.1 < 1 < plr.scores[1]
    assert plr.compute_replay_probs() == pytest.approx([1 / 3, 2 / 3])


def test_learning_progress_prefers_size_whose_completion_changes(multiwoz):
    pool = create_pool(multiwoz, PHONE_GOAL, TWO_PHONES)
    curriculum = create_curriculum(LearningProgress, multiwoz, pool)
    assert curriculum.compute_task_weights().tolist() == [0.5, 0.5]
    run_episodes(multiwoz, curriculum, create_halfway_policy(multiwoz), [1])
    assert curriculum.fast_average == pytest.approx([0, 0.075])
    assert curriculum.slow_average == pytest.approx([0, 0.0075])
    # Of two tasks, one is a standard deviation above the mean, and sigmoid(1) = 0.731.
    assert curriculum.assign(4_000).goals.mean() == pytest.approx(0.731, abs=0.03)


def test_short_goals_have_one_full_domain_until_duration_ends(multiwoz):
    curriculum = create_curriculum(
        ShortGoals, multiwoz, create_pool(multiwoz, TWO_PHONES), duration=0.5
    )
    goals, slots = curriculum.sample_valid_goals(20)
    sizes = {
        goal.domains: len(goal.slots) for goal in curriculum.pool.take(goals).mask_slots(slots)
    }
    assert sizes == {("restaurant",): 2, ("hotel",): 2}
    curriculum.dialogues = 51
    assert curriculum.assign(1).slots.sum() == 4
