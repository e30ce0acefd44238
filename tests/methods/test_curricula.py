"""The curricula that select full goals: slot order, CL-rule, SDPL, ACL and VACL."""

import numpy as np
import pytest
from helpers import PHONE_GOAL, PIZZA, create_pool
from method_helpers import create_curriculum, create_stalling_policy, create_trainer, run_episodes

from convlab_bpl.curricula.acl import ACL
from convlab_bpl.curricula.paced import Paced
from convlab_bpl.curricula.sdpl import SDPL
from convlab_bpl.curricula.slot_order import SlotOrder
from convlab_bpl.curricula.state_predictor import StatePredictor
from convlab_bpl.curricula.vacl import VACL
from convlab_bpl.envs.rollouts import get_expert_actions

REQUESTS = ["phone", "address", "postcode", "area"]


def create_sized_pool(task, *sizes):
    return create_pool(
        task, *({"restaurant": {"info": PIZZA, "reqt": REQUESTS[: n - 1]}} for n in sizes)
    )


def collect_assigned_goals(task, curriculum, episode_count):
    """Run `episode_count` expert episodes in sequence, and return their goal indices."""
    episodes = (run_episodes(task, curriculum, get_expert_actions) for _ in range(episode_count))
    return [outcomes.assignments.goals[0] for outcomes in episodes]


@pytest.mark.parametrize(
    ("descending", "sizes"), [(False, [2, 2, 3, 3, 3, 3, 5, 5]), (True, [5, 5, 3, 3, 3, 3, 2, 2])]
)
def test_slot_order_time_is_proportional_to_goal_count(multiwoz, descending, sizes):
    pool = create_sized_pool(multiwoz, 3, 5, 2, 3)
    curriculum = create_curriculum(SlotOrder, multiwoz, pool, 8, descending=descending)
    assert pool.slot_counts[collect_assigned_goals(multiwoz, curriculum, 8)].tolist() == sizes


@pytest.mark.parametrize(
    ("episode_count", "duration", "pace"),
    [(0, 1, 0.01), (25, 1, 0.500075), (100, 1, 1), (25, 0.5, 0.707142), (60, 0.5, 1)],
)
def test_pace_follows_square_root_schedule(multiwoz, episode_count, duration, pace):
    curriculum = create_curriculum(
        Paced, multiwoz, create_sized_pool(multiwoz, 2), duration=duration
    )
    curriculum.dialogues = episode_count
    assert curriculum.compute_pace() == pytest.approx(pace, abs=1e-6)


def test_cl_rule_starts_with_smallest_goals(multiwoz):
    curriculum = create_curriculum(Paced, multiwoz, create_sized_pool(multiwoz, 5, 2, 4, 3))
    for episode_count, goals in ((0, {1}), (20, {1, 3}), (100, {0, 1, 2, 3})):
        curriculum.dialogues = episode_count
        assert set(curriculum.assign(50).goals) == goals


def test_sdpl_sorts_equal_sized_goals_by_latest_prediction_error(multiwoz):
    curriculum = create_curriculum(
        SDPL, multiwoz, create_sized_pool(multiwoz, 2, 2), 10**6, scoring=0
    )
    for easy_goal in (1, 0):
        for _ in range(10):
            run_episodes(multiwoz, curriculum, get_expert_actions, [easy_goal])
            run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz), [1 - easy_goal])
        assert set(curriculum.assign(20).goals) == {easy_goal}


def test_sdpl_score_is_mean_of_latest_three_error_sums(multiwoz, monkeypatch):
    curriculum = create_curriculum(SDPL, multiwoz, create_sized_pool(multiwoz, 2, 2))
    # The episodes have 20, 2, 2 and 20 steps. All are rescored with the last predictor's error.
    stalling, expert = create_stalling_policy(multiwoz), get_expert_actions
    for policy, error in ((stalling, 0.9), (expert, 0.1), (expert, 0.2), (stalling, 0.3)):
        monkeypatch.setattr(
            StatePredictor,
            "compute_errors",
            lambda _, states, *args, e=error: np.full(len(states), e),
        )
        run_episodes(multiwoz, curriculum, policy, [0])
    np.testing.assert_allclose(curriculum.get_learned_difficulty(), [0.3 * 24 / 3, np.nan])
    np.testing.assert_allclose(curriculum.get_difficulty(), [2.4, 2.4])
    assert len(curriculum.stored_episodes) == 3


def test_sdpl_scoring_episodes_count_in_budget():
    trainer = create_trainer("sdpl", dialogues=320)
    trainer.run_until(10**6)
    assert trainer.curriculum.scoring_count > 20
    assert trainer.dialogues == trainer.curriculum.episode_counts.sum() == 320


def test_acl_teacher_reward_is_return_gain_plus_repetition_penalty(multiwoz):
    curriculum = create_curriculum(ACL, multiwoz, create_sized_pool(multiwoz, 2, 3))
    goals, returns = np.array([0]), np.array([70.0])
    rewards = [curriculum.compute_teacher_rewards(goals, returns)[0] for _ in range(4)]
    assert rewards == pytest.approx([70 + 40, -40 * 1 / 2, -40 * 2 / 3, -40 * 3 / 4])


def test_acl_teacher_avoids_oversampled_goal(multiwoz):
    pool = create_sized_pool(multiwoz, 2, 2)
    curriculum = create_curriculum(ACL, multiwoz, pool, 10**6, schedule="A", epsilon=0)
    curriculum.last_returns[:], curriculum.sample_counts[0] = 79, 1_000
    for _ in range(100):
        run_episodes(multiwoz, curriculum, get_expert_actions, [0, 1])
    assert curriculum.assign(1).goals.tolist() == [1]


@pytest.mark.parametrize(("schedule", "first_medium_index"), [("B", 25), ("C", 5)])
def test_acl_advances_stage_on_schedule_or_on_mastery(multiwoz, schedule, first_medium_index):
    pool = create_sized_pool(multiwoz, 2, 3, 3, 3, 5)
    curriculum = create_curriculum(ACL, multiwoz, pool, schedule=schedule)
    stages = curriculum.goal_stages[collect_assigned_goals(multiwoz, curriculum, 30)]
    assert stages.tolist().index(1) == first_medium_index


def test_vacl_skips_levels_on_success_and_drops_one_on_failure(multiwoz):
    curriculum = create_curriculum(VACL, multiwoz, create_pool(multiwoz, *[PHONE_GOAL] * 10))
    levels = []
    for policy in (get_expert_actions, create_stalling_policy(multiwoz), *[get_expert_actions] * 3):
        run_episodes(multiwoz, curriculum, policy)
        levels.append(curriculum.level)
    # A return of 79 of 80 skips 8 of the 9 remaining levels. After the top level, it restarts.
    assert levels == [8, 7, 8, 9, 0]


def test_vacl_estimates_unseen_difficulty_from_goals_of_equal_size(multiwoz):
    curriculum = create_curriculum(VACL, multiwoz, create_sized_pool(multiwoz, 2, 2, 5))
    run_episodes(multiwoz, curriculum, get_expert_actions, [0, 2])
    run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz), [0])
    # The moving average of 79 and -59 is 10.
    assert curriculum.get_learned_difficulty() == pytest.approx([70 / 160, 70 / 160, 1 / 160])


def test_curiosity_bonus_uses_curriculum_predictor():
    trainer = create_trainer("wdqn-sdpl", curiosity=2, dialogues=125)
    trainer.curriculum.predictor.learn = lambda transitions: np.full(len(transitions.step), 0.25)
    trainer.run_until(125)
    rewards = trainer.learner.replay.sample(500, np.random.default_rng(0))["reward"]
    assert set(rewards) <= {-0.5, 80.5, -39.5}
