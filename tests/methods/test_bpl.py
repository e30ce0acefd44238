"""BPL, mostly on a goal of four slots: a restaurant's name and phone, a hotel's area and phone."""

import numpy as np
import pytest
from helpers import (
    PHONE_GOAL,
    TWO_PHONES,
    collect_outcomes,
    create_pool,
    create_random_policy,
    create_scripted_policy,
)
from hypothesis import given
from hypothesis import strategies as st
from method_helpers import (
    create_curriculum,
    create_halfway_policy,
    create_stalling_policy,
    run_episodes,
)

from convlab_bpl.curricula.bpl import BPL, find_boundary_states
from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.goals.pool import count_slots


def create_bpl(task, goal=TWO_PHONES, **settings):
    return create_curriculum(BPL, task, create_pool(task, goal), 1_000, **settings)


def get_subgoal(curriculum):
    return curriculum.pool.mask_slots(curriculum.subgoals)[0]


def test_boundary_state_has_most_achieved_slots(multiwoz):
    pool = create_pool(multiwoz, TWO_PHONES)
    outcomes = collect_outcomes(multiwoz, pool, create_halfway_policy(multiwoz))
    assert count_slots(outcomes.met).tolist() == [1] + [3] * 19
    expected = PHONE_GOAL | {"hotel": {"info": {"area": "north"}}}
    assert pool.mask_slots(find_boundary_states(outcomes))[0] == parse_goal(expected)


def test_failure_shrinks_subgoal_to_achieved_slots(multiwoz):
    curriculum = create_bpl(multiwoz)
    run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz))
    # The name was achieved. The phone is added, because a domain needs a request or a booking.
    assert get_subgoal(curriculum) == parse_goal(PHONE_GOAL)
    assert curriculum.report() == {"decompositions": 1, "evolutions": 0, "entire_goals": 0}


def test_subgoal_shrinks_even_if_repair_restores_all_slots(multiwoz):
    curriculum = create_bpl(multiwoz)
    run_episodes(multiwoz, curriculum, create_halfway_policy(multiwoz))
    assert count_slots(curriculum.subgoals) == [3]


def test_subgoal_size_scales_success_reward_but_not_failure_reward(multiwoz):
    curriculum = create_bpl(multiwoz)
    failed = run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz))
    assert failed.transitions.reward.tolist() == [-1] * 19 + [-40]
    solved = run_episodes(multiwoz, curriculum, get_expert_actions)
    assert solved.transitions.reward.tolist() == [-1, 80 * 2 / 4]


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({"decomposition": "A"}, [2]),
        ({"decomposition": "T", "epochs": 3}, [4, 4, 4, 2]),
        ({"decomposition": "C"}, [4, 2]),
        ({"decomposition": "C", "failures": 3}, [4, 4, 2]),
    ],
)
def test_decomposition_condition_triggers_at_expected_failure(multiwoz, settings, sizes):
    curriculum = create_bpl(multiwoz, **settings)
    for size in sizes:
        run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz))
        assert count_slots(curriculum.subgoals) == [size]


def test_success_resets_failure_streak(multiwoz):
    curriculum = create_bpl(multiwoz, decomposition="C")
    for policy in (create_stalling_policy(multiwoz), get_expert_actions) * 2:
        run_episodes(multiwoz, curriculum, policy)
    assert curriculum.decompositions == 0


@pytest.mark.parametrize(
    ("evolution", "size"),
    # Six slots are missing. R: the return is 20 - 1 of 20, and 0.95 x 6 = 5.7. E: 0.75 x 6 = 4.5.
    [("none", 2), ("F", 2 + 1), ("R", 2 + 5), ("E", 2 + 4)],
)
def test_evolution_rule_restores_expected_slot_count(multiwoz, evolution, size):
    requests = ["phone", "address", "postcode", "area", "food", "pricerange"]
    goal = {"restaurant": PHONE_GOAL["restaurant"] | {"reqt": requests}}
    curriculum = create_bpl(multiwoz, goal | {"police": {"reqt": ["phone"]}}, evolution=evolution)
    curriculum.subgoals = create_pool(multiwoz, PHONE_GOAL).slots
    if evolution == "E":
        curriculum.predictor.learn = lambda transitions: np.array([0.4, 0.1])
    run_episodes(multiwoz, curriculum, get_expert_actions)
    assert count_slots(curriculum.subgoals) == [size]


@given(
    seed=st.integers(0, 1_000),
    decomposition=st.sampled_from("AC"),
    evolution=st.sampled_from("FRE"),
)
def test_subgoals_stay_valid_and_successes_restore_full_goals(
    multiwoz, seed, decomposition, evolution
):
    pool = multiwoz.sample(6, range(1, 5), False, np.random.default_rng(seed))
    curriculum = create_curriculum(
        BPL, multiwoz, pool, 1_000, seed, decomposition=decomposition, evolution=evolution
    )
    failing = [create_scripted_policy(multiwoz, "request_day")] * 2 + [
        create_random_policy(seed)
    ] * 2
    for index, policy in enumerate(failing + [get_expert_actions] * pool.slot_counts.max()):
        curriculum.record_rollouts(collect_outcomes(multiwoz, pool, policy, curriculum.assign(6)))
        assert (curriculum.subgoals <= pool.slots).all()
        assert not multiwoz.find_goal_errors(multiwoz.make_subgoals(pool, curriculum.subgoals))
        if index >= len(failing) and not curriculum.is_shortened.any():
            break
    assert curriculum.decompositions > 0
    assert (curriculum.subgoals == pool.slots).all()


def test_by_domain_removes_domains_after_the_failed_one(multiwoz):
    first_domain = {"restaurant": PHONE_GOAL["restaurant"] | {"reqt": ["phone", "address"]}}
    curriculum = create_bpl(multiwoz, TWO_PHONES | first_domain, by_domain=True)
    run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz))
    assert np.array_equal(curriculum.subgoals, create_pool(multiwoz, first_domain).slots)
    # With one domain, the paper's rule applies and removes a request.
    run_episodes(multiwoz, curriculum, create_stalling_policy(multiwoz))
    assert count_slots(curriculum.subgoals) == [2]


@pytest.mark.parametrize(("min_growth", "size"), [(0, 3), (1, 4)])
def test_success_restores_at_least_min_growth(multiwoz, min_growth, size):
    goal = {"restaurant": PHONE_GOAL["restaurant"] | {"reqt": ["phone", "address", "postcode"]}}
    curriculum = create_bpl(multiwoz, goal, min_growth=min_growth)
    curriculum.subgoals[:] = create_pool(multiwoz, PHONE_GOAL).slots
    run_episodes(multiwoz, curriculum, get_expert_actions)
    assert count_slots(curriculum.subgoals) == [size]
