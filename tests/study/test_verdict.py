"""The verdict on a participant's final bookings and answers."""

import csv
from collections import Counter

import numpy as np
import pytest
from helpers import BOOKING_GOAL, PHONE_GOAL, ROOT, TABLE, create_pool, sample_seeds

from convlab_bpl.assistant.simulated_dialogue import Transcriber
from convlab_bpl.core.act_format import parse_acts
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.language.booking import Booking
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.study.verdict import Verdict, evaluate_dialogue
from convlab_bpl.tasks import open_task

PIZZA = Booking("restaurant", "pizza hut city centre", TABLE, "A")
PHONE = "restaurant-inform(phone=01223323737)"
CENTRE_GOAL = {"restaurant": {"info": {"area": "centre"}, "reqt": ["phone", "postcode"]}}
ROUTE = {"departure": "cambridge", "destination": "ely", "day": "friday"}
TRAIN_GOAL = {"train": {"info": ROUTE | {"leaveAt": "09:00"}, "book": {"people": "2"}}}
ROUTE_GOAL = {
    "train": TRAIN_GOAL["train"] | {"info": {"departure": "cambridge", "destination": "ely"}}
}
TAXI_GOAL = {"hotel": {"info": {"name": "acorn guest house"}, "reqt": ["area"]}} | BOOKING_GOAL
TAXI_GOAL |= {"taxi": {"info": {"arriveBy": "12:00"}, "reqt": ["phone"]}}
TAXI_GOAL |= {"domain_ordering": list(TAXI_GOAL)}
TAXI_REPLIES = ["hotel-inform(area=north)", "taxi-inform(phone=07000000000)"]


def make_train_booking(departure_time):
    return Booking("train", "", ROUTE | {"leaveAt": departure_time, "people": "2"}, "B")


def make_taxi_booking(origin, destination):
    route = {"departure": origin, "destination": destination}
    return Booking("taxi", "", route | {"arriveBy": "12:00"}, "C")


@pytest.mark.parametrize(
    ("goal", "replies", "bookings", "expected"),
    [
        (BOOKING_GOAL, [], [PIZZA], "SERVED"),
        (BOOKING_GOAL, [PHONE], [], "NOT_BOOKED"),
        (BOOKING_GOAL, [], [PIZZA._replace(name="prezzo")], "WRONG_ENTITY"),
        (
            BOOKING_GOAL,
            [],
            [PIZZA._replace(slots=TABLE | {"time": "18:00"})],
            "WRONG_BOOKING_SLOTS",
        ),
        (BOOKING_GOAL, [], [PIZZA, make_train_booking("09:50")], "UNREQUESTED_BOOKING"),
        (BOOKING_GOAL, [], [PIZZA._replace(reference="D"), PIZZA], "UNREQUESTED_BOOKING"),
        (PHONE_GOAL, [PHONE], [PIZZA], "UNREQUESTED_BOOKING"),
        (PHONE_GOAL, ["restaurant-inform(phone=01799521260)", PHONE], [], "SERVED"),
        (PHONE_GOAL, [PHONE, "restaurant-inform(phone=01799521260)"], [], "WRONG_ANSWER"),
        (CENTRE_GOAL, [PHONE], [], "UNANSWERED"),
        (CENTRE_GOAL, [PHONE, "restaurant-inform(postcode=cb21ab)"], [], "SERVED"),
        # The postcode of another central restaurant.
        (CENTRE_GOAL, [PHONE, "restaurant-inform(postcode=cb21uf)"], [], "WRONG_ANSWER"),
        (TRAIN_GOAL, [], [make_train_booking("09:50")], "SERVED"),
        # The evaluator's book rate is undefined for a goal with only a route.
        (ROUTE_GOAL, [], [make_train_booking("09:50")], "SERVED"),
        (TRAIN_GOAL, [], [make_train_booking("07:50")], "WRONG_ENTITY"),
        (
            TAXI_GOAL,
            TAXI_REPLIES,
            [PIZZA, make_taxi_booking("acorn guest house", "the restaurant")],
            "SERVED",
        ),
        (
            TAXI_GOAL,
            TAXI_REPLIES,
            [PIZZA, make_taxi_booking("the restaurant", "the hotel")],
            "WRONG_BOOKING_SLOTS",
        ),
        (
            TAXI_GOAL,
            TAXI_REPLIES,
            [PIZZA, make_taxi_booking("the hotel", "prezzo")],
            "WRONG_BOOKING_SLOTS",
        ),
    ],
)
def test_verdict_for_final_bookings_and_answers(multiwoz, goal, replies, bookings, expected):
    system_turns = [parse_acts(reply, "") for reply in replies]
    assert (
        evaluate_dialogue(multiwoz, create_pool(multiwoz, goal), system_turns, bookings)
        == Verdict[expected]
    )


def test_verdict_matches_episode_result_of_simulated_dialogues(multiwoz):
    """The cause "wish not served" depends on earlier turns, so the final state cannot show it."""
    goals = multiwoz.sample(60, None, False, np.random.default_rng(0))
    turns = [[] for _ in range(60)]
    simulator = multiwoz.create_simulator(NoiseChannel(), {"name": "people"})
    run_episodes = create_episode_runner(simulator, load_named_policy("three-rules", multiwoz))
    outcomes = Counter()
    for index, result in enumerate(run_episodes(goals, sample_seeds(60), turns)):
        transcriber, system_turns = Transcriber(multiwoz), []
        context = transcriber.context
        for speaker, acts in turns[index]:
            acts, _ = transcriber.add_turn(speaker, acts)
            if speaker == "system":
                system_turns.append(list(context.canonicalize_acts(acts)))
        verdict = evaluate_dialogue(
            multiwoz, goals.take([index]), system_turns, list(context.bookings.values())
        )
        outcomes[multiwoz.causes[result["cause"]], verdict == Verdict.SERVED] += 1
    assert {cause for cause, is_served in outcomes if is_served} <= {"none", "wish not served"}
    assert not outcomes["none", False] and 30 < outcomes["none", True] < 55


def test_verdict_for_single_domain_booking(bikes):
    constraints = {"district": "harbour", "kind": "cargo", "size": "large", "days": "2"}
    goal = create_pool(bikes, {"bikes": {"info": constraints, "reqt": ["price"]}})

    def get_verdict(**slots):
        return evaluate_dialogue(bikes, goal, [], [Booking("bikes", "", constraints | slots, "A")])

    assert get_verdict(price="33 euros") == Verdict.SERVED
    assert get_verdict(price="21 euros") == Verdict.WRONG_ANSWER
    assert get_verdict(price="33 euros", days="3") == Verdict.WRONG_BOOKING_SLOTS
    assert get_verdict() == Verdict.UNANSWERED
    assert evaluate_dialogue(bikes, goal, [], []) == Verdict.NOT_BOOKED


def test_verdict_checks_range_constraint_of_table_task():
    town = open_task(str(ROOT / "examples/town/town.toml"))
    with (ROOT / "examples/town/restaurants.csv").open(newline="") as file:
        prices = {row["name"]: int(row["price"].split()[0]) for row in csv.DictReader(file)}
    slots = {"people": "2", "day": "friday"}
    goal = create_pool(town, {"restaurant": {"info": {"price": "<30"}, "book": slots}})
    verdicts = {
        name: evaluate_dialogue(town, goal, [], [Booking("restaurant", name, slots, "A")])
        for name in prices
    }
    assert set(verdicts.values()) == {Verdict.SERVED, Verdict.WRONG_ENTITY}
    assert all((verdicts[name] == Verdict.SERVED) == (prices[name] < 30) for name in prices)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("Open", Verdict.SERVED), ("open", Verdict.SERVED), ("closed", Verdict.WRONG_ANSWER)],
)
def test_answer_of_request_only_column_ignores_letter_case(tmp_path, answer, expected):
    rows = "name,area,status\nAlpha,south,open\nBeta,north,Open\nGamma,south,closed\n"
    (tmp_path / "shops.csv").write_text(rows)
    (path := tmp_path / "task.toml").write_text(
        '[domains.shop]\ntable = "shops.csv"\nconstraints = ["area"]\nrequests = ["status"]\n'
    )
    task = open_task(str(path))
    goal = create_pool(task, {"shop": {"info": {"area": "north"}, "reqt": ["status"]}})
    assert evaluate_dialogue(task, goal, [[["inform", "shop", "status", answer]]], []) == expected
