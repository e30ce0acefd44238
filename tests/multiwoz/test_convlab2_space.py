"""Tests of the ConvLab-2 spaces, with expected values taken from the database."""

import json
import re
import shutil

import numpy as np
import pytest
from helpers import (
    BOOKING_GOAL,
    PHONE_GOAL,
    compute_scores,
    create_pool,
    create_random_policy,
    create_scripted_policy,
    create_trainer,
    record_transcript,
    sample_seeds,
)
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.data.multiwoz import COMBINATIONS_FILE
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.policies import serialize_policy
from convlab_bpl.simulation.base import SINGLE_ENV, NoiseChannel
from convlab_bpl.simulation.multi_domain.acts import read_coded_acts
from convlab_bpl.tasks import open_task

NORTH_HOTEL_GOAL = {"hotel": {"info": {"area": "north"}, "reqt": ["phone"]}}


@pytest.fixture(scope="module")
def task():
    return open_task("multiwoz", space="convlab2")


@pytest.fixture(scope="module")
def combined_task(data_with_combinations):
    return open_task("multiwoz", data_with_combinations, "convlab2-500")


def start_episode(task, goal):
    simulator = task.create_simulator(NoiseChannel())
    simulator.reset(create_pool(task, goal), sample_seeds(1))
    return simulator


def take_actions(task, simulator, *actions):
    simulator.step(SINGLE_ENV, np.isin(task.actions, actions)[None])
    return simulator.get_last_turn(0)


def get_selected_names(names, mask):
    return {name for name, is_set in zip(names, mask[0], strict=True) if is_set}


def test_feature_and_action_counts_match_convlab2(task, combined_task):
    assert (len(task.features), len(task.actions), task.is_multi_binary) == (340, 209, True)
    assert (len(combined_task.features), len(combined_task.actions)) == (631, 500)
    assert not combined_task.is_multi_binary and "da_slot_cnt.json" in combined_task.files


def test_features_encode_the_last_exchange(task):
    simulator = start_episode(task, PHONE_GOAL)
    take_actions(task, simulator, "Restaurant-Inform-Area-2", "general-greet-none-none")
    assert get_selected_names(task.features, simulator.get_observations(SINGLE_ENV)[0]) == {
        "user_Restaurant-Request-Phone-?",
        "system_Restaurant-Inform-Area-1",  # the first mention, although it used the second row
        "system_general-greet-none-none",
        "known_restaurant_name",
        "matches_restaurant_1",
        *(f"matches_{domain}_5_or_more" for domain in ("attraction", "hotel", "train")),
    }


@pytest.mark.parametrize(
    ("action", "act"),
    [
        ("Restaurant-Inform-Phone-1", "Inform Restaurant Phone 01223323737"),
        ("Restaurant-Inform-Name-2", "Inform Restaurant Name none"),
        ("Restaurant-Inform-Choice-1", "Inform Restaurant Choice 1"),
        ("Hotel-Inform-Choice-1", "Inform Hotel Choice 33"),
        ("Hotel-Inform-Name-2", "Inform Hotel Name acorn guest house"),
        ("Booking-Book-Ref-1", "Book Booking Ref 00000000"),
        ("Booking-Book-Day-1", "Book Booking Day none"),
        ("Booking-NoBook-Name-1", "NoBook Booking Name 1"),
        ("Restaurant-NoOffer-Food-1", "NoOffer Restaurant Food "),
        ("Police-Inform-Name-1", "Inform Police Name none"),
    ],
)
def test_action_is_lexicalized_even_if_masked(task, action, act):
    assert take_actions(task, start_episode(task, PHONE_GOAL), action)[0] == [act.split(" ", 3)]


def test_turn_has_capacity_for_all_acts(task):
    assert len(take_actions(task, start_episode(task, PHONE_GOAL), *task.actions)[0]) == 209


def test_action_mask_allows_the_active_domain(task):
    def get_valid_domains(task, goal):
        valid_actions = get_selected_names(
            task.actions, start_episode(task, goal).get_observations(SINGLE_ENV)[1]
        )
        return {name.split("-")[0] for name in valid_actions}

    assert get_valid_domains(task, NORTH_HOTEL_GOAL) == {"Hotel", "Booking", "general"}
    assert get_valid_domains(task, {"police": {"reqt": ["phone"]}}) == {"Police", "general"}
    assert (
        len(
            get_valid_domains(open_task("multiwoz", space="convlab2", mask=False), NORTH_HOTEL_GOAL)
        )
        == 9
    )


@pytest.mark.parametrize("name", ["multiwoz", "movie"])
def test_mask_false_in_other_spaces_raises_input_error(name):
    with pytest.raises(InputError, match="mask=False requires a convlab2 space"):
        open_task(name, mask=False)


@pytest.mark.parametrize(
    ("goal", "actions", "reply"),
    [
        (NORTH_HOTEL_GOAL, ["Hotel-Select-Area-1"], "Inform Hotel Area north"),
        (NORTH_HOTEL_GOAL, ["Hotel-Select-Type-1"], "Inform Hotel Type guesthouse"),
        (NORTH_HOTEL_GOAL, ["Hotel-Inform-Choice-1"], "Inform Hotel Choice any"),
        (
            NORTH_HOTEL_GOAL,
            ["Hotel-Inform-Choice-1", "Hotel-Inform-Name-1"],
            "Request Hotel Phone ?",
        ),
        (NORTH_HOTEL_GOAL, ["Booking-Inform-none-none"], "Inform Hotel NotBook none"),
        (BOOKING_GOAL, ["Booking-NoBook-none-none"], "bye general none none"),
        (BOOKING_GOAL, ["Booking-Book-Day-1"], "Inform Restaurant Day monday"),
    ],
)
def test_agenda_user_replies_to_system_acts(task, goal, actions, reply):
    assert take_actions(task, start_episode(task, goal), *actions)[1][0] == reply.split()


def test_booking_applies_to_the_last_mentioned_domain(task):
    def get_result(*actions):
        simulator = start_episode(task, BOOKING_GOAL)
        take_actions(task, simulator)
        take_actions(task, simulator, "Booking-Book-Ref-1", *actions)
        return simulator.get_results()[0]

    assert get_result()["strict_success"]
    assert get_result("Attraction-Inform-Name-1")["book_rate"] == 0


def test_answer_rejected_by_the_evaluator_fails_with_a_cause(task):
    simulator = start_episode(task, {"hotel": {"info": {"area": "north"}, "reqt": ["type"]}})
    assert take_actions(task, simulator, "Hotel-Select-Type-1")[1] == [
        ["bye", "general", "none", "none"]
    ]
    [result] = simulator.get_results()
    assert result["complete"] and not result["success"] and not result["solved_domains"]
    assert task.causes[result["cause"]] == "wrong answer"


def test_each_none_postcode_counts_as_a_false_positive(task):
    wrong_action = "Restaurant-Inform-Post-2"
    policy = create_scripted_policy(task, wrong_action, f"{wrong_action}+Restaurant-Inform-Phone-1")
    result = compute_scores(task, create_pool(task, PHONE_GOAL), policy)
    assert result["success"] == 1 and result["inform_precision"] == pytest.approx(1 / 3)


def test_expert_policies_succeed_and_random_policy_fails(task, combined_task):
    goals = task.sample(500, range(3, 4), False, np.random.default_rng(0))
    assert compute_scores(task, goals, get_expert_actions)["strict_success"] > 0.98
    assert compute_scores(combined_task, goals, get_expert_actions)["strict_success"] > 0.98
    assert compute_scores(task, goals, create_random_policy(0))["strict_success"] < 0.1


def test_expert_requests_a_coreference_slot_before_refusing(task):
    goal = NORTH_HOTEL_GOAL | {"restaurant": {"info": {"area": "north"}, "reqt": ["phone"]}}
    transcripts = (
        record_transcript(task, create_pool(task, goal), get_expert_actions, seed)
        for seed in range(20)
    )
    phrase = ["Inform", "Restaurant", "Area", "same area as the hotel"]
    turns = [
        acts for _, acts in next(t for t in transcripts if any(phrase in acts for _, acts in t))
    ]
    index = next(index for index, acts in enumerate(turns) if phrase in acts)
    assert turns[index + 1 : index + 3] == [
        [["Request", "Restaurant", "Area", "?"]],
        [["Inform", "Restaurant", "Area", "north"]],
    ]


@given(st.data())
def test_find_nearest_actions_inverts_render(task, data):
    candidates = [
        a for a in task.actions if a.startswith(("Hotel", "Train", "general")) and a[-1] > "5"
    ]
    candidates += ["Hotel-Inform-Phone-1", "Train-OfferBooked-Ref-1", "Booking-Book-Ref-1"]
    actions = data.draw(st.sets(st.sampled_from(candidates)))
    simulator = start_episode(task, NORTH_HOTEL_GOAL)
    take_actions(task, simulator, *actions)
    nearest = simulator.space.find_nearest_actions(
        read_coded_acts(simulator.system_state[0]["system_turn"])
    )
    assert get_selected_names(task.actions, nearest[None]) == actions


@pytest.mark.parametrize(("preset", "actions"), [("bpl-ppo", 209), ("hrl", 500), ("sdpl", 500)])
def test_preset_trains_in_the_convlab2_space(data_with_combinations, preset, actions):
    overrides = {
        "dialogues": 30,
        "dialogues_per_epoch": 5,
        "demonstrations": 0,
        "training_goals": 50,
    }
    trainer = create_trainer(preset, space="convlab2", data=data_with_combinations, **overrides)
    untrained = serialize_policy(trainer.policy)
    trainer.run_until(30)
    assert len(trainer.policy.actions) == actions and serialize_policy(trainer.policy) != untrained


def test_live_agent_keeps_its_state_after_an_empty_system_turn(task):
    observed_features = []

    def select_actions(batch):
        observed_features.append(get_selected_names(task.features, batch.features))
        return create_scripted_policy(task, "general-greet-none-none")(batch) & (
            len(observed_features) != 2
        )

    agent, belief, system_acts = task.agent(select_actions), {}, []
    for slot, value in (("area", "north"), ("stars", "4"), ("type", "none")):
        belief[slot] = value
        turn = {"user_action": [["Inform", "Hotel", slot, value]], "system_action": system_acts}
        system_acts = agent.respond(turn | {"belief_state": {"hotel": {"semi": dict(belief)}}})
    assert agent.states_used == 3
    assert {name for name in observed_features[2] if "otel" in name} == {
        "user_Hotel-Inform-Type-1",
        *(f"known_hotel_{slot}" for slot in belief),
        "matches_hotel_0",
    }


def test_every_action_has_an_english_reply(task):
    english = EnglishInterface(task)
    for action in task.actions:
        conversation = Conversation(english, create_scripted_policy(task, action))
        text = conversation.send_message("I need a hotel in the north").text
        if action.startswith(("Hotel", "Booking", "general")):
            assert text and not re.search(r"I need help|: \.$|about yes", text), action
    silent = Conversation(english, lambda batch: np.zeros_like(batch.allowed))
    assert silent.send_message("I need a hotel").text == "What else can I do for you?"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "cannot read"),
        ("[]", "at least 291 combinations"),
        (
            json.dumps({f"Spa-Inform-Name-1;{n}": 1 for n in range(291)}),
            "expected a ConvLab-2 act name",
        ),
        (
            json.dumps(
                {f"Hotel-Inform-Name-{n + 6};" * 2 + "general-bye-none-none": 1 for n in range(291)}
            ),
            "expected a ConvLab-2 act name",
        ),
    ],
    ids=["invalid JSON", "too few entries", "unknown domain", "rank out of range"],
)
def test_invalid_combinations_raise_input_error(data_with_combinations, tmp_path, content, message):
    data = shutil.copytree(data_with_combinations, tmp_path / "data")
    (data / COMBINATIONS_FILE).write_text(content)
    with pytest.raises(InputError, match=message):
        open_task("multiwoz", data, "convlab2-500")
