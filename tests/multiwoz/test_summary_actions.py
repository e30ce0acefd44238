"""Tests of the summary actions on user acts that the agenda user never produces."""

import pytest
from helpers import get_replies

from convlab_bpl.envs.rollouts import get_expert_actions

SOUTH = "restaurant-inform(food=italian, area=south)"
BOOK_TABLE = "restaurant-inform(food=italian, people=2, day=friday, time=19:00)"
BOOKED = "Restaurant-Inform(Name=pizza hut city centre), Booking-Book(Ref=00000000)"
TRIP = "train-inform(departure=ely, destination=cambridge, day=monday, {})"
TAXI = "taxi-inform(departure=a, destination=b, leaveAt=10:00)"
REQUEST_MORE = "general-reqmore()"


def format_times(leave, arrive):
    return f"Train-Inform(Leave={leave}), Train-Inform(Arrive={arrive})"


def test_alternatives_are_offered_until_exhausted(multiwoz):
    assert get_replies(
        multiwoz, get_expert_actions, SOUTH, "reqalts()", "reqalts()", "request(phone)"
    )[1:] == [
        "Restaurant-Recommend(Name=frankie and bennys)",
        "Restaurant-NoOffer(Other)",
        "Restaurant-Inform(Phone=01223412430)",
    ]


def test_earlier_and_later_trains_respect_the_time_bounds(multiwoz):
    turns = ["train-reqalts(later)", *["train-reqalts(earlier)"] * 2]
    assert get_replies(multiwoz, get_expert_actions, TRIP.format("leaveAt=09:00"), *turns) == [
        format_times("09:35", "09:52"),
        format_times("11:35", "11:52"),
        format_times("09:35", "09:52"),
        "Train-NoOffer(Earlier)",
    ]


def test_time_informed_after_an_offer_selects_the_nearest_train(multiwoz):
    turns = TRIP.format("leaveAt=dontcare"), "train-inform(arriveBy=16:00)"
    first, second = get_replies(multiwoz, get_expert_actions, *turns)
    assert "Leave=05:35" in first and "Arrive=15:52" in second


def test_refusal_names_only_the_conflicting_constraints(multiwoz):
    user_turn = "inform(food=afghan, area=north, pricerange=cheap)"
    assert get_replies(multiwoz, get_expert_actions, user_turn) == [
        "Restaurant-NoOffer(Food=afghan)"
    ]


def test_name_replaces_earlier_conflicting_constraints(multiwoz):
    assert get_replies(
        multiwoz, get_expert_actions, SOUTH, "inform(name=curry garden), request(area)"
    )[1] == ("Restaurant-Inform(Name=curry garden), Restaurant-Inform(Area=centre)")


def test_narrow_requests_constraints_while_several_rows_match(multiwoz):
    assert get_replies(multiwoz, "narrow", "inform(area=south)", "inform(food=mexican)") == [
        "Restaurant-Request(Food), Restaurant-Request(Price)",
        "Restaurant-Recommend(Name=chiquito restaurant bar)",
    ]


def test_cancelled_booking_has_no_reference_and_can_be_rebooked(multiwoz):
    turns = BOOK_TABLE, "request(ref)", "cancel()", "request(ref)", "cancel()", "book()"
    assert get_replies(multiwoz, get_expert_actions, *turns) == [
        BOOKED,
        "Restaurant-Inform(Ref=00000000)",
        "Restaurant-Cancel()",
        REQUEST_MORE,
        REQUEST_MORE,
        BOOKED,
    ]


def test_taxi_is_confirmed_reordered_on_change_and_cancelled(multiwoz):
    turns = TAXI, "taxi-inform(leaveAt=11:00)", "taxi-cancel()", "general-thank()"
    first, second, *later_replies = get_replies(multiwoz, get_expert_actions, *turns)
    assert "Depart=a" in first and "Leave=10:00" in first
    assert "Leave=11:00" in second and "Car=" in second
    assert later_replies == ["Taxi-Cancel()", REQUEST_MORE]


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("general-affirm()", "Booking-Book(Ref=00000000)"),
        ("general-negate()", "Booking-Request(Day), Restaurant-Request(Food)"),
        (
            "general-negate(), restaurant-inform(day=monday)",
            "Booking-Inform(Day=monday), Booking-Inform(People=2), Booking-Inform(Time=19:00)",
        ),
    ],
)
def test_confirmed_booking_slots_are_booked_only_after_affirmation(multiwoz, answer, reply):
    first, second = get_replies(multiwoz, "confirm+book", BOOK_TABLE, answer)
    assert "Booking-Inform(Day=friday)" in first and "Book(" not in first
    assert reply in second and ("Book(" in second) == ("affirm" in answer)


def test_booking_slot_missing_from_the_belief_state_is_requested(multiwoz):
    user_acts = [["Inform", "Restaurant", *pair] for pair in (("Day", "friday"), ("People", "2"))]
    belief = {"restaurant": {"food": "italian", "day": "friday", "time": "19:00"}}
    reply = multiwoz.agent(get_expert_actions).respond(
        {"belief_state": belief, "user_action": user_acts}
    )
    assert [act for act in reply if act[1] == "Booking"] == [["Request", "Booking", "People", "?"]]
