"""Dialogues on multi-domain task files: simulated, as acts, in English and over HTTP."""

import csv

import numpy as np
import pytest
from helpers import (
    TOWN,
    compute_scores,
    create_pool,
    create_random_policy,
    create_trainer,
    get_replies,
    record_transcript,
    sample_seeds,
)

from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.core.act_format import format_acts
from convlab_bpl.curricula import CURRICULA
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.policy_app import create_policy_app
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.simulation.multi_domain import kernels
from convlab_bpl.study.app import create_study_app
from convlab_bpl.tasks import open_task

ROW_COUNT = 40_000  # more than int16 can index


@pytest.fixture(scope="module")
def flats(tmp_path_factory):
    """Flat n is in street n % 4,000, and its rent is n."""
    directory = tmp_path_factory.mktemp("flats")
    rows = (f"flat {n},street {n % 4_000},{n}\n" for n in range(ROW_COUNT))
    (directory / "flats.csv").write_text("flat,street,rent\n" + "".join(rows))
    (directory / "flats.toml").write_text(
        '[domains.flat]\ntable = "flats.csv"\nname = "flat"\nconstraints = ["street", "rent"]\n'
        'ranges = ["rent"]\ndetails = { months = [6, 12] }'
    )
    return open_task(directory / "flats.toml")


def test_expert_dialogue_handles_ranges_from_a_goal_file(town):
    dinner = {"info": {"price": "<19.5"}, "book": {"people": 2, "day": "friday"}}
    goal = {"restaurant": dinner, "museum": {"info": {"opens": ">12:30"}, "reqt": ["fee"]}}
    turns = record_transcript(town, create_pool(town, goal), get_expert_actions)
    assert [format_acts(acts) for _, acts in turns] == [
        "restaurant-Inform(), restaurant-Inform(price=<19.5)",
        "restaurant-Recommend(name=Tre Gatti)",
        "restaurant-Inform(day=friday), restaurant-Inform(people=2)",
        "restaurant-Inform(name=Tre Gatti), restaurant-Book(Ref=00000004)",
        "museum-Inform(), museum-Inform(opens=>12:30)",
        "museum-Recommend(name=Weavers' Cottage)",
        "museum-Request(fee)",
        "museum-Inform(fee=4 euros)",
        "general-bye()",
    ]


def test_rule_policy_outperforms_three_rules_with_stochastic_user():
    rule, three_rules = compare(["rule", "three-rules"], 300, task=TOWN, user="people")
    assert rule["strict_success"] == 1 and three_rules["strict_success"] < 0.85
    [noisy] = compare("rule", 300, task=TOWN, user="people", slot_error=0.2, intent_error=0.1)
    assert noisy["turns"] > rule["turns"] + 2


def test_random_policy_informs_and_books_only_table_values(town):
    with (TOWN.parent / "boats.csv").open() as file:
        boats = {row["boat"]: row for row in csv.DictReader(file)}
    goals = town.sample(60, range(3, 4), False, np.random.default_rng(0))
    transcripts = [[] for _ in goals]
    simulator = town.create_simulator(NoiseChannel(), {"name": "mixed"})
    run_episodes = create_episode_runner(simulator, create_random_policy(0, 0.2))
    run_episodes(goals, sample_seeds(60), transcripts)
    booking_count = 0
    for turns in transcripts:
        informed = {}
        for speaker, acts in turns:
            assert not any(act[:2] == ["Book", "museum"] for act in acts)
            for intent, _, slot, value in (act for act in acts if act[1] == "boat"):
                if intent in ("Inform", "Recommend") and (speaker == "user" or slot == "name"):
                    informed[speaker, slot] = value
                elif intent == "Inform" and slot in ("kind", "seats", "pier", "price"):
                    assert value == boats[informed["system", "name"]][slot]
                elif intent == "Book":
                    assert informed["user", "hours"] in "124" and informed["user", "day"].endswith(
                        "day"
                    )
                    booking_count += 1
    assert booking_count > 10


def test_large_table_is_searched_exactly_without_recompilation(town, flats):
    get_replies(town, get_expert_actions, "restaurant-inform(food=thai)")
    signatures = list(kernels.update_belief_state.signatures)
    assert get_replies(
        flats,
        get_expert_actions,
        "flat-inform(street=street 3999, rent=>36000)",
        "flat-inform(months=6)",
        "flat-inform(rent=36000-39998)",
        "flat-inform(flat=flat 33333), flat-request(street)",
    ) == [
        "flat-Recommend(name=flat 39999)",
        "flat-Inform(name=flat 39999), flat-Book(Ref=00039999)",
        "flat-NoOffer(street=street 3999), flat-NoOffer(rent=36000-39998)",
        "flat-Inform(name=flat 33333), flat-Inform(street=street 1333)",
    ]
    assert kernels.update_belief_state.signatures == signatures
    assert flats.database.row_sets.nbytes < 40 * ROW_COUNT
    goals = flats.sample(100, None, False, np.random.default_rng(0))
    assert compute_scores(flats, goals, get_expert_actions)["strict_success"] == 1


def test_constraint_may_be_a_booking_slot_of_another_domain(tmp_path):
    (tmp_path / "t.csv").write_text("name,day,kind\na,friday,jazz\nb,sunday,jazz\nc,sunday,folk\n")
    (tmp_path / "t.toml").write_text(
        '[domains.gig]\ntable = "t.csv"\nconstraints = ["day", "kind"]\n'
        '[domains.hall]\ntable = "t.csv"\ndetails = { day = ["monday"] }'
    )
    [rule] = compare("rule", 200, task=tmp_path / "t.toml", user="mixed")
    assert rule["strict_success"] == 1
    turns = "hall-inform(name=a, day=sunday)", "hall-inform(day=Monday)"
    first_reply, second_reply = get_replies(
        open_task(tmp_path / "t.toml"), get_expert_actions, *turns
    )
    assert "hall-Request(day)" in first_reply and "Book" not in first_reply
    assert "Book" in second_reply


@pytest.mark.parametrize("curriculum", sorted(CURRICULA.keys() - {"recorded"}))
def test_every_curriculum_trains(curriculum):
    budget = {"dialogues": 140, "training_goals": 20, "demonstrations": 120}
    trainer = create_trainer("dqn", task=TOWN, curriculum=curriculum, **budget)
    trainer.run_until(140)
    assert trainer.dialogues == 140 and trainer.successes > 100


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Italian food for under 30 euros", "inform(food=italian), inform(price=<30)"),
        ("between €20 and €30", "inform(price=20-30)"),
        ("12.50 or less", "inform(price=<=12.5)"),
        ("no more than 25, for two people", "inform(price=<=25), inform(people=2)"),
        ("Saturday instead of Friday", "inform(day=saturday)"),
        ("I don't care about the area", "inform(area=dontcare)"),
        ("how much is Salt Cellar?", "inform(name=The Salt Cellar), request(price)"),
        ("a museum that opens before 9.45am", "inform(opens=<09:45)"),
        ("a kayak with 2+ seats", "inform(kind=kayak), inform(seats=>=2)"),
        ("something else", "reqalts(other)"),
        ("30", "unclear(price|people=30)"),
    ],
)
def test_utterance_is_parsed_to_acts(town, text, expected):
    conversation = Conversation(EnglishInterface(town), get_expert_actions)
    conversation.send_message("I want a restaurant")
    user_acts = conversation.send_message(text).user_acts
    assert format_acts(user_acts).replace(f"{conversation.context.domain}-", "") == expected


def test_booking_requires_a_valid_booking_slot_value(town):
    conversation = Conversation(EnglishInterface(town), get_expert_actions)
    conversation.send_message("a Thai restaurant under 20 euros")
    reply = conversation.send_message("Book it for five people on Friday")
    assert not reply.bookings and "4 people or 6 people" in reply.text
    conversation.send_message("4")
    [booking] = conversation.send_message("yes").bookings
    assert booking[1:3] == ("Little Mekong", {"people": "4", "day": "friday"})


def test_study_renders_goals_and_replies_in_english(tmp_path):
    goals = tmp_path / "goals.json"
    goals.write_text('{"boat": {"info": {"seats": ">=9"}, "reqt": ["pier"]}}')
    app = create_study_app(
        ["rule"], "talk", tmp_path, Endpoint.from_options("localhost", 0), task=TOWN, goals=goals
    )
    client = app.test_client()
    trial = client.post("/trial", json={"participant": "participant-00000001"}).json
    assert "with at least 9 seats" in str(trial["goal"])
    text = "A boat with at least 9 seats. Which pier?"
    [turn] = client.post(f"/trial/{trial['id']}/say", json={"text": text}).json["turns"]
    assert "Cormorant" in turn["system"] and "south pier" in turn["system"]


def test_server_accepts_acts_or_a_belief_state(town):
    endpoint = Endpoint.from_options("localhost", 0)
    client = create_policy_app(town, get_expert_actions, endpoint).test_client()

    def predict(*states):
        return client.post("/predict", json={"states": states}).json

    inform_state = {"user_action": [["inform", "boat", "seats", ">8"]]}
    request_state = {"user_action": [["request", "boat", "pier", ""]], "system_action": ["offer"]}
    expected_act = ["Inform", "boat", "pier", "south pier"]
    assert predict(inform_state, request_state) == {"acts": [expected_act], "states_used": 2}
    assert predict(inform_state, request_state, inform_state)["states_used"] == 1
    belief_only_state = {
        "belief_state": {"boat": {"seats": ">8"}},
        "request_state": {"boat": {"pier": 0}},
    }
    assert expected_act in predict(belief_only_state)["acts"]
    assert "unknown slot 'sails'" in predict({"belief_state": {"boat": {"sails": "2"}}})["error"]
    assert "unknown domain 'bus'" in predict({"user_action": [["inform", "bus", "", ""]]})["error"]
