"""Tests on recorded tracker states. Re-record with `make test-convlab2 ARGS=--record`."""

import json

import pytest
from recording import RECORDED_STATES

from convlab_bpl.core.act_format import format_acts
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError


def get_state_replies(task, states):
    agent = task.agent(get_expert_actions)
    return [format_acts(agent.respond(state)) for state in states]


def load_recorded_states(name):
    return json.loads(RECORDED_STATES.read_text())[name]


@pytest.mark.parametrize("tracker", ["TRADE", "SUMBT"])
def test_keyword_request_applies_to_the_active_domain_each_time(multiwoz, tracker):
    states = load_recorded_states(f"{tracker} two phones")
    assert states[1]["request_state"]["Taxi"] == states[3]["request_state"]["Taxi"] == {"phone": 0}
    assert get_state_replies(multiwoz, states)[1::2] == [
        "Restaurant-Inform(Phone=01223323737)",
        "Hotel-Inform(Phone=01223353888)",
    ]


def test_withdrawn_spurious_value_does_not_start_a_new_episode(multiwoz):
    agent = multiwoz.agent(get_expert_actions)
    last_acts = [
        agent.respond(state)[-1][:3] for state in load_recorded_states("SUMBT stray value")
    ]
    assert [act[0] for act in last_acts] == [
        "Request",
        "Book",
        "reqmore",
    ] and agent.states_used == 3


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("none", "acorn guest house"),
        ("free", "acorn guest house"),
        ("alexander b&b", "alexander bed and breakfast"),
        ("cheap|moderate", "alexander bed and breakfast"),
        ("multiple sports", "the cherry hinton village centre"),
    ],
)
def test_value_corrupted_by_rule_dst_still_gets_an_offer(multiwoz, value, name):
    assert get_state_replies(multiwoz, load_recorded_states(f"RuleDST {value}"))[0].endswith(
        f"Recommend(Name={name})"
    )


@pytest.mark.parametrize(
    ("belief", "name"),
    [
        ({"restaurant": {"food": "indian", "price range": "cheap", "book day": ""}}, "kohinoor"),
        ({"restaurant": {"semi": {"food": "welsh|swiss|korean"}}}, "little seoul"),
        ({"hotel": {"semi": {"name": "Rosas bed and breakfast"}}}, "rosa's bed and breakfast"),
        ({"hotel": {"semi": {"name": "lensfield hotel"}}}, "the lensfield hotel"),
        ({"hotel": {"semi": {"name": "el shaddia guesthouse"}}}, "el shaddai"),
        ({"attraction": {"semi": {"name": "christ college"}}}, "christ's college"),
        ({"attraction": {"semi": {"type": "night club", "area": "south"}}}, "the place"),
        ({"restaurant": {"semi": {"food": "north indian"}}}, None),
    ],
)
def test_corpus_spellings_are_normalized(multiwoz, belief, name):
    [reply] = get_state_replies(multiwoz, [{"belief_state": belief}])
    assert reply.endswith(f"(Name={name})" if name else "NoOffer(Food=north indian)")


def test_disjunctive_value_persists_when_constraints_are_added(multiwoz):
    agent = multiwoz.agent(get_expert_actions)
    agent.reply([["inform", "restaurant", "food", "korean|thai"]])
    assert agent.reply([["inform", "restaurant", "area", "west"]])[0][3] == "sala thong"


def test_user_acts_are_used_without_a_belief_state(multiwoz):
    acts = [["Inform", "Restaurant", "Food", "korean"], ["Request", "Restaurant", "Area", "?"]]
    assert get_state_replies(multiwoz, [{"user_action": acts}]) == [
        "Restaurant-Inform(Name=little seoul), Restaurant-Inform(Area=centre)"
    ]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"user_action": "a hotel, please"}, "neither a belief_state nor"),
        ({"belief_state": ["hotel"]}, "belief_state should be a dict"),
        ({"belief_state": {"hotel": {"semi": {"colour": "red"}}}}, "unknown slot .* 'colour'"),
        ({"belief_state": {"boat": {"semi": {"day": "friday"}}}}, "unknown domain .* 'boat'"),
        ({"belief_state": {"hotel": {"semi": {"area": ["north"]}}}}, "hotel.area should be text"),
        ({"user_action": [["Inform", "Hotel", "Area"]]}, "expected an act"),
    ],
)
def test_invalid_state_raises_input_error(multiwoz, state, message):
    with pytest.raises(InputError, match=message):
        get_state_replies(multiwoz, [state])
