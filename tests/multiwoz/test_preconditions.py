"""Tests that no policy can make the summary space book or inform incorrectly."""

import json
import re

import numpy as np
import pytest
from helpers import collect_outcomes, create_pool, get_replies
from hypothesis import given, settings
from hypothesis import strategies as st

from convlab_bpl.dialogues import Assignments
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.goals.subgoals import are_valid_subgoals, make_playable, sample_slots

BOOK_TABLE = "restaurant-inform(food=italian, people=2, day=friday, time=19:00)"
BOOKED = "Restaurant-Inform(Name=pizza hut city centre), Booking-Book(Ref=00000000)"
REQUEST_MORE = "general-reqmore()"


def test_missing_booking_slots_are_requested_before_one_booking(multiwoz):
    turns = [f"inform({fact})" for fact in ("food=italian", "people=2", "day=friday", "time=19:00")]
    assert get_replies(multiwoz, "book", *turns) == [
        "Restaurant-Recommend(Name=pizza hut city centre)",
        "Booking-Request(Time), Booking-Request(Day)",
        "Booking-Request(Time)",
        BOOKED,
    ]


@pytest.mark.parametrize("policy", ["book", "answer", "go_on", "ask_journey", "inform_price"])
@pytest.mark.parametrize(
    ("user_turn", "requests"),
    [
        ("train-inform(people=2)", ["Day", "Dest", "Depart"]),
        ("train-request(price)", ["Day", "Dest", "Depart"]),
        ("train-inform(destination=ely)", ["Day", "Depart"]),
        ("train-inform(destination=ely, departure=dontcare, day=friday)", ["Depart"]),
        ("taxi-inform()", ["Leave", "Dest", "Depart"]),
        ("taxi-inform(departure=a, destination=b), taxi-request(phone)", ["Leave"]),
        ("taxi-inform(departure=a, destination=b, leaveAt=dontcare)", ["Arrive"]),
        ("taxi-inform(departure=a, destination=b, arriveBy=25:99)", ["Arrive"]),
    ],
)
def test_missing_journey_prerequisites_are_requested(multiwoz, policy, user_turn, requests):
    domain = user_turn.partition("-")[0].capitalize()
    assert get_replies(multiwoz, policy, user_turn) == [
        ", ".join(f"{domain}-Request({slot})" for slot in requests)
    ]


def test_day_only_request_includes_the_train_count(multiwoz):
    assert get_replies(
        multiwoz, "answer", "train-inform(departure=cambridge, destination=ely)"
    ) == ["Train-Request(Day), Train-Inform(Choice=70)"]


@pytest.mark.parametrize(
    ("next_turn", "reply"),
    [
        ("general-thank()", REQUEST_MORE),
        ("request(postcode)", "Restaurant-Inform(Post=cb21ab)"),
        ("inform(people=2, day=friday)", BOOKED.replace("Booking-Book", "Restaurant-Inform")),
        ("inform(food=chinese)", "Restaurant-Recommend(Name=the good luck chinese food takeaway)"),
        ("inform(day=saturday)", BOOKED),
    ],
)
def test_only_a_changed_booking_slot_causes_another_booking(multiwoz, next_turn, reply):
    assert get_replies(multiwoz, "book+answer", BOOK_TABLE, next_turn) == [BOOKED, reply]


def test_revisited_entity_is_not_booked_twice(multiwoz):
    replies = get_replies(multiwoz, "book", BOOK_TABLE, "inform(food=chinese)", BOOK_TABLE)
    assert replies[2] == "Restaurant-Recommend(Name=pizza hut city centre)"


@pytest.mark.parametrize(
    ("booking_slots", "requests"),
    [
        ("people=dontcare, day=dontcare, time=dontcare", ["Time", "People", "Day"]),
        ("people=0, day=friday, time=19:00", ["People"]),
        ("people=2, day=friday, time=25:99", ["Time"]),
        ("people=italian, day=north, time=19:00", ["People", "Day"]),
        ("people=2, day=the same day, time=19:00", ["Day"]),
    ],
)
def test_invalid_booking_slot_is_requested_again(multiwoz, booking_slots, requests):
    [reply] = get_replies(multiwoz, "book", f"inform(food=italian, {booking_slots})")
    assert re.findall(r"Booking-(\w+)\((\w+)", reply) == [("Request", slot) for slot in requests]


def test_unmatched_constraints_are_requested_again_and_never_confirmed(multiwoz):
    conflicting_turn = "inform(name=curry garden, food=chinese)"
    assert get_replies(multiwoz, "confirm", conflicting_turn, conflicting_turn) == [
        "Restaurant-Request(Food), Restaurant-Request(Name)",
        "Restaurant-NoOffer(Name=curry garden), Restaurant-NoOffer(Food=chinese)",
    ]


@pytest.mark.parametrize("policy", [get_expert_actions, "go_on", "offer"])
def test_train_arriving_the_next_day_violates_arrive_by(multiwoz, policy):
    constraints = {
        "departure": "cambridge",
        "destination": "london liverpool street",
        "day": "friday",
    }
    slot_values = ", ".join(f"{slot}={value}" for slot, value in constraints.items())
    [reply] = get_replies(multiwoz, policy, f"train-inform({slot_values}, arriveBy=07:00)")
    assert re.findall(r"Train-(\w+)", reply) == ["NoOffer"] * 4 and "Arrive=07:00" in reply
    goals = [
        {"train": {"info": constraints | {"arriveBy": t}, "reqt": ["price"]}}
        for t in ("07:00", "08:00")
    ]
    assert multiwoz.get_solvable_mask(create_pool(multiwoz, *goals)).tolist() == [False, True]


SLOT_VALUES = {
    "restaurant": {
        "Food": ["italian", "chinese"],
        "Name": ["curry garden", "nowhere"],
        "Area": ["north", "dontcare"],
        "People": ["2", "0", "dontcare"],
        "Day": ["friday", "monday"],
        "Time": ["19:00", "25:99"],
    },
    "hotel": {"Stars": ["4", "2"], "People": ["3"], "Day": ["friday", "x"], "Stay": ["1", "-3"]},
    "train": {
        "Depart": ["cambridge", "dontcare"],
        "Dest": ["ely", "london liverpool street"],
        "Day": ["friday", "dontcare"],
        "Arrive": ["07:00", "12:00"],
        "Leave": ["09:10"],
        "People": ["2", "0"],
    },
    "taxi": {"Depart": ["a", "dontcare"], "Dest": ["b"], "Leave": ["10:00", "dontcare"]},
}
INVALID_VALUES = {None, "dontcare", "0", "25:99", "x", "-3"}
BOOKING_SLOTS = {"restaurant": ["People", "Day", "Time"], "hotel": ["People", "Day", "Stay"]}
PREREQUISITES = {"train": ["Depart", "Dest", "Day"], "taxi": ["Depart", "Dest", "Leave"]}
COLUMNS = {"Addr": "address", "Post": "postcode", "Price": "pricerange", "Ticket": "price"}
COLUMNS |= {"Depart": "departure", "Dest": "destination", "Leave": "leaveAt", "Arrive": "arriveBy"}
COLUMNS |= {"Id": "trainID", "Time": "duration"}


def make_turn_strategy(domain):
    # Favor each slot's first value, so that some bookings are complete.
    constraints = {
        slot: st.sampled_from(values[:1] * 2 + values)
        for slot, values in SLOT_VALUES[domain].items()
    }
    informs = st.fixed_dictionaries({}, optional=constraints) | st.fixed_dictionaries(
        {slot: values for slot, values in constraints.items() if slot != "Name"}
    )
    requests = st.sets(st.sampled_from(["Phone", "Ticket", "Area"]))
    extra_intent = st.sampled_from(["", "", "", "affirm", "negate", "Cancel", "Book", "reqalts"])
    return st.tuples(st.just(domain), informs, requests, extra_intent)


def matches_constraint(row, slot, constraint):
    value = row.get(COLUMNS.get(slot, slot.lower()))
    if constraint == "dontcare" or value is None:
        return True
    if slot == "Arrive":
        return row["leaveAt"] <= value <= constraint
    return value >= constraint if slot == "Leave" else value.lower() == constraint


def find_matching_rows(table, constraints, booking_slots):
    return [
        row
        for row in table
        if all(
            matches_constraint(row, slot, value)
            for slot, value in constraints.items()
            if slot not in booking_slots
        )
    ]


def update_belief(table, belief, informs, requests_alternative, booking_slots):
    """Return the expected belief. If a name and other constraints conflict, the later ones win."""
    new_constraints = {
        slot: value
        for slot, value in informs.items()
        if slot not in booking_slots and value != "dontcare"
    }
    changed = any(
        belief.get(slot) != value for slot, value in informs.items() if slot not in booking_slots
    )
    belief = belief | informs
    conflict = changed and new_constraints and not find_matching_rows(table, belief, booking_slots)
    if "Name" not in new_constraints and (requests_alternative or conflict):
        return {slot: value for slot, value in belief.items() if slot != "Name"}
    if conflict and find_matching_rows(table, new_constraints, booking_slots):
        return {
            slot: value
            for slot, value in belief.items()
            if slot in informs or slot in booking_slots or value == "dontcare"
        }
    return belief


@settings(max_examples=150)
@given(
    turns=st.lists(st.one_of(*map(make_turn_strategy, SLOT_VALUES)), min_size=1, max_size=12),
    seed=st.integers(0, 99),
    probability=st.sampled_from([0.05, 0.3, 1]),
)
def test_no_user_acts_and_no_policy_produce_an_unsafe_act(
    multiwoz, tables, turns, seed, probability
):
    rng = np.random.default_rng(seed)
    agent = multiwoz.agent(lambda batch: rng.random(batch.allowed.shape) < probability)
    constraints = {domain: {} for domain in SLOT_VALUES}
    pending_bookings = set()
    bookings = {}
    offered_names = {}
    last_domain = None
    for domain, informs, requests, extra_intent in turns:
        # Skip an answer to another domain's confirmation: the reply would cover both domains.
        extra_intent = (
            "" if extra_intent in ("affirm", "negate") and domain != last_domain else extra_intent
        )
        last_domain = domain
        acts = [["Inform", domain, *pair] for pair in (informs or {"none": "none"}).items()]
        acts += [["Request", domain, slot, "?"] for slot in sorted(requests)]
        reply = agent.reply(acts + [[extra_intent, domain, "none", "none"]] * bool(extra_intent))
        table = [] if domain == "taxi" else tables[domain]
        booking_slots = BOOKING_SLOTS.get(domain, ["People"])
        belief = update_belief(
            table, constraints[domain], informs, extra_intent == "reqalts", booking_slots
        )
        constraints[domain] = belief
        pending_bookings |= (
            {domain} if informs.keys() & set(booking_slots) or extra_intent == "Book" else set()
        )
        pending_bookings -= {domain} if extra_intent == "Cancel" else set()
        system_informs = {
            slot: value
            for intent, act_domain, slot, value in reply
            if intent in ("Inform", "Recommend") and act_domain != "Booking"
        }
        system_informs = {
            slot: value
            for slot, value in system_informs.items()
            if slot not in ("Choice", "People")
        }
        rows = [int(value) for _, _, slot, value in reply if slot == "Ref"]
        if system_informs or rows:
            assert not {belief.get(slot) for slot in PREREQUISITES.get(domain, ())} & INVALID_VALUES
        if any(act[0] == "Cancel" for act in reply):
            assert extra_intent == "Cancel" and (domain == "taxi" or bookings.pop(domain))
        if domain == "taxi":
            continue
        matching = find_matching_rows(table, belief, booking_slots)
        refused = {slot: value for intent, _, slot, value in reply if intent == "NoOffer"}
        if refused.keys() - {"Other"}:
            assert not matching and (
                "none" in refused or not find_matching_rows(table, refused, ())
            )
        if "Ref" in system_informs:  # the reference of the current booking
            assert int(system_informs.pop("Ref")) == rows.pop() == bookings[domain][0]
        offered_names[domain] = system_informs.get("Name", offered_names.get(domain))
        if system_informs:
            cells = {
                COLUMNS.get(slot, slot.lower()): value
                for slot, value in system_informs.items()
                if value != "unknown"
            }
            cells |= {"name": offered_names[domain]} if offered_names[domain] else {}
            assert any(
                all(row[column].lower() == value.lower() for column, value in cells.items())
                for row in matching
            )
        for row in rows:
            booking = row, [belief.get(slot) for slot in booking_slots]
            assert table[row] in matching and not set(booking[1]) & INVALID_VALUES
            assert domain in pending_bookings and booking != bookings.get(domain)
            bookings[domain] = booking
            pending_bookings.remove(domain)


@pytest.fixture(scope="module")
def tables(multiwoz):
    return {
        domain: json.loads(multiwoz.files[f"db/{domain}_db.json"].read_bytes())
        for domain in SLOT_VALUES
    }


@given(seed=st.integers(0, 1_000), slot_count=st.integers(0, 8))
def test_expert_solves_subgoals_of_the_goals_that_it_solves(multiwoz, seed, slot_count):
    rng = np.random.default_rng(seed)
    pool = multiwoz.sample(25, None, False, rng)
    slots = make_playable(pool, sample_slots(pool.slots, slot_count, rng), rng)
    subgoal_outcomes = collect_outcomes(
        multiwoz, pool, get_expert_actions, Assignments(np.arange(25), slots)
    )
    assert (
        subgoal_outcomes.success >= collect_outcomes(multiwoz, pool, get_expert_actions).success
    ).all()


def test_subgoal_keeps_booking_slots_and_train_prerequisites_together(multiwoz):
    journey = {"departure": "ely", "destination": "cambridge", "day": "friday"}
    stay = {"info": {"area": "north"}, "book": {"people": "2", "day": "friday", "stay": "1"}}
    pool = create_pool(
        multiwoz, {"hotel": stay, "train": {"info": journey, "book": {"people": "2"}}}
    )
    people = pool.slots & (np.array(multiwoz.ontology.slots) == "people")
    assert not are_valid_subgoals(pool, pool.slots & ~people)
    assert (make_playable(pool, people, np.random.default_rng(0)) == pool.slots).all()


def test_taxi_subgoal_without_venues_gets_an_explicit_route(multiwoz):
    venue_goals = {
        "hotel": {"info": {"area": "north"}, "reqt": ["phone"]},
        "restaurant": {"info": {"name": "prezzo"}, "reqt": ["phone"]},
    }
    pool = create_pool(
        multiwoz, venue_goals | {"taxi": {"info": {"leaveAt": "10:00"}, "reqt": ["phone"]}}
    )
    taxi = pool.slots & (np.array(multiwoz.ontology.domains) == "taxi")[:, None]
    route = {"departure": "the hotel", "destination": "prezzo", "leaveAt": "10:00"}
    assert multiwoz.make_subgoals(pool, taxi)[0].to_dict()["taxi"]["info"] == route


@pytest.mark.parametrize(
    ("goal", "reason"),
    [
        ({"hotel": {"info": {"area": "north"}, "book": {"people": "2"}}}, "day, stay"),
        ({"train": {"info": {"destination": "ely"}, "reqt": ["price"]}}, "departure, day"),
        ({"taxi": {"info": {"leaveAt": "10:00"}, "reqt": ["phone"]}}, "departure, destination"),
    ],
)
def test_goal_without_prerequisites_is_reported_as_unsolvable(multiwoz, goal, reason):
    assert multiwoz.explain_unsolvable(create_pool(multiwoz, goal))[0].endswith(
        f"has no usable {reason}"
    )
