"""The server on tracker states recorded from successful ConvLab-3 dialogues."""

import json

from helpers import PIZZA, ROOT, create_scripted_policy

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.policy_app import create_policy_app
from convlab_bpl.tasks.multiwoz.unified_agent import UnifiedAgent


def test_server_returns_recorded_replies(multiwoz):
    client = create_policy_app(
        multiwoz, get_expert_actions, Endpoint.from_options("localhost", 0)
    ).test_client()
    lines = (ROOT / "tests/data/convlab3_dialogues.jsonl").read_text().splitlines()
    system_acts = []
    for turns in map(json.loads, lines):
        for length, turn in enumerate(turns, 1):
            states = [previous_turn["state"] for previous_turn in turns[:length]]
            response = client.post("/predict", json={"states": states}).json
            assert response == {"acts": turn["reply"], "states_used": length}
            system_acts += [act[:3] for act in response["acts"]]
    assert ["inform", "taxi", "type"] in system_acts and ["book", "hotel", ""] in system_acts


def test_booking_emits_book_and_reference_acts_in_its_domain(multiwoz):
    agent = UnifiedAgent(multiwoz, multiwoz.values, create_scripted_policy(multiwoz, "book"))
    constraints = PIZZA | {"book people": "2", "book day": "monday", "book time": "12:00"}
    assert agent.reply([["inform", "restaurant", *pair] for pair in constraints.items()])[-2:] == [
        ["book", "restaurant", "", "00000000"],
        ["inform", "restaurant", "ref", "00000000"],
    ]


def test_empty_inform_means_amenity_or_no_constraint(multiwoz):
    def get_reply(slot, value, belief):
        agent = UnifiedAgent(multiwoz, multiwoz.values, get_expert_actions)
        acts = [["inform", "hotel", "type", "hotel"], ["inform", "hotel", slot, value]]
        acts += [["request", "hotel", name, ""] for name in ("parking", "area")]
        belief_state = {"hotel": {"type": "hotel", slot: belief}}
        return agent.respond({"user_action": acts, "belief_state": belief_state})

    # For the value "", ConvLab-3's RuleDST stores "no" as parking and "east" as the area.
    assert get_reply("parking", "", "no") == get_reply("parking", "yes", "yes")
    assert get_reply("parking", "", "no") != get_reply("parking", "no", "no")
    assert get_reply("area", "", "east") == get_reply("area", "none", "")
    assert get_reply("area", "", "east") != get_reply("area", "east", "east")
