"""Goals, goal pools, domain-count splits and subgoals."""

import dataclasses

import numpy as np
import pytest
from helpers import BOOKING_GOAL, PIZZA, TWO_PHONES, create_pool
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.goals.domain_counts import parse_domain_counts
from convlab_bpl.goals.pool import count_slots
from convlab_bpl.goals.subgoals import find_removable_slots, make_playable, sample_slots


def test_difficulty_counts_constraints_booking_slots_and_requests():
    assert parse_goal(BOOKING_GOAL).difficulty == 1 + 3
    assert parse_goal(TWO_PHONES).difficulty == 2 + 2
    blocks = {"info": PIZZA, "fail_info": {"name": "nowhere"}, "reqt": ["phone"]}
    assert parse_goal({"restaurant": blocks}).difficulty == 2


def test_goal_is_immutable():
    goal = parse_goal(TWO_PHONES)
    goal.to_dict()["hotel"]["reqt"].clear()
    assert goal == parse_goal(TWO_PHONES)
    with pytest.raises(dataclasses.FrozenInstanceError):
        goal.domains = ()


@pytest.mark.parametrize(
    ("split", "expected"),
    [("3", [3]), (7, [7]), ("2-4", [2, 3, 4]), ("Easy", [1]), ("medium", [3]), ("hard", [7])],
)
def test_split_is_parsed_to_domain_counts(split, expected):
    assert list(parse_domain_counts(split, "abcdefg")) == expected


@pytest.mark.parametrize("split", ["0", "8", "4-2", "some", "", "-1"])
def test_invalid_split_raises_input_error(split):
    with pytest.raises(InputError, match=f"domains must be a number from 1 to 7.*got '{split}'"):
        parse_domain_counts(split, "abcdefg")


@given(seed=st.integers(0, 1_000))
def test_goals_round_trip_through_dicts_and_arrays(multiwoz, seed):
    pool = multiwoz.sample(5, range(1, 8), False, np.random.default_rng(seed))
    parsed_goals = [parse_goal(goal.to_dict()) for goal in pool]
    assert list(GoalPool.from_goals(multiwoz.ontology, parsed_goals)) == list(pool)


@given(seed=st.integers(0, 1_000), slot_count=st.integers(0, 12))
def test_any_slot_mask_is_repaired_to_a_valid_subgoal(multiwoz, seed, slot_count):
    rng = np.random.default_rng(seed)
    pool = multiwoz.sample(20, range(1, 8), False, rng)
    sampled_slots = sample_slots(pool.slots, slot_count, rng)
    assert (count_slots(sampled_slots) == np.minimum(slot_count, pool.slot_counts)).all()
    repaired_slots = make_playable(pool, sampled_slots | ~pool.slots, rng)
    assert (sampled_slots <= repaired_slots).all() and (repaired_slots <= pool.slots).all()
    removed_slots = sample_slots(find_removable_slots(pool, repaired_slots), 1, rng)
    for slots in (repaired_slots, repaired_slots & ~removed_slots):
        subgoals = multiwoz.make_subgoals(pool, slots)
        assert not multiwoz.find_goal_errors(subgoals)
        assert (multiwoz.get_solvable_mask(subgoals) >= multiwoz.get_solvable_mask(pool)).all()


def test_subgoal_keeps_fail_info_only_if_it_matches_no_entity(multiwoz):
    blocks = {
        "info": {"food": "italian", "area": "north"},
        "fail_info": {"food": "martian", "area": "north"},
        "reqt": ["phone"],
    }
    pool = create_pool(multiwoz, {"restaurant": blocks})

    def remove_slot(slot):
        slots = pool.slots
        slots[:, :, multiwoz.ontology.slots.index(slot)] = False
        return multiwoz.make_subgoals(pool, slots)[0].to_dict()["restaurant"]

    assert remove_slot("area")["fail_info"] == {"food": "martian"}
    assert "fail_info" not in remove_slot("food")


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ({"restaurant": {"info": PIZZA}}, "neither a request nor a booking"),
        ({"hotel": {"book": {"people": "2"}}}, "no constraint to be judged against"),
        (
            {"train": {"info": {"departure": "ely"}, "book": {"people": "2"}}},
            "no constraint to be judged against",
        ),
        ({"hotel": {"info": {"name": "ritz"}, "reqt": ["phone"]}}, "no row matches hotel.info"),
    ],
)
def test_invalid_goal_is_reported_with_its_cause(multiwoz, goal, expected):
    assert expected in multiwoz.find_goal_errors(create_pool(multiwoz, goal))[0]
