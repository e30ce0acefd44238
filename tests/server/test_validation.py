"""Validation of the tracker states in a request."""

import pytest

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.policy_app import create_policy_app

LONG_RANGE = "1" * 20_000 + " x y"


def predict(task, state):
    client = create_policy_app(
        task, get_expert_actions, Endpoint.from_options("localhost", 0)
    ).test_client()
    return client.post("/predict", json={"states": [{"user_action": []} | state]})


@pytest.mark.parametrize("task_name", ["multiwoz", "town"])
@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"user_action": [["inform", "spa", "area", "north"]]}, "unknown domain 'spa'"),
        ({"user_action": [["inform", "restaurant", "colour", "red"]]}, "unknown slot 'colour'"),
        ({"user_action": [["inform", "general", "colour", "red"]]}, "unknown slot 'colour'"),
        ({"user_action": [["infrom", "restaurant", "area", "north"]]}, "unknown intent 'infrom'"),
        ({"user_action": {"Spa-Inform": [["Area", "north"]]}}, "unknown domain 'Spa'"),
        ({"user_action": {"Restaurant-Inform": [["Area", None]]}}, "a string or number"),
        ({"user_action": [[1, 2, 3, 4]]}, "got [1, 2, 3, 4]"),
        ({"user_action": [1, 2, 3, 4]}, "[intent, domain, slot, value]"),
        ({"user_action": [["inform", "restaurant", "area"]]}, "[intent, domain, slot, value]"),
        ({"user_action": [["inform", "restaurant", "area", ["north"]]]}, "a string or number"),
        ({"request_state": {"spa": {"phone": 0}}}, "unknown domain 'spa'"),
        ({"request_state": {"restaurant": {"colour": 0}}}, "unknown slot 'colour'"),
        ({"user_action": [["inform", "restaurant", "price", LONG_RANGE]]}, "500 characters, got 2"),
        ({"belief_state": {"restaurant": {"price": LONG_RANGE}}}, "500 characters, got 20,004"),
        ({"user_action": LONG_RANGE}, "2,000 characters, got 20,004"),
    ],
)
def test_invalid_state_gets_status_400(request, task_name, state, message):
    response = predict(request.getfixturevalue(task_name), state)
    assert response.status_code == 400 and message in response.json["error"]


@pytest.mark.parametrize(
    "act",
    [
        ["thank", "general", "none", "none"],
        ["bye", "", "", ""],
        ["Inform", "Hotel", "Stars", 4],
        ["Inform", "Hotel", "NotBook", "none"],
        ["Inform", "Booking", "People", "2"],
        ["Request", "Train", "Ticket", "?"],
        ["inform", "hotel", "book stay", "2"],
        ["inform", "hotel", "name", "a" * 500],
    ],
)
def test_convlab_act_is_accepted(multiwoz, act):
    assert predict(multiwoz, {"user_action": [act]}).status_code == 200


def test_slot_of_another_domain_is_refused_on_a_task_file(town):
    response = predict(town, {"user_action": [["inform", "museum", "food", "thai"]]})
    assert response.status_code == 400 and "unknown museum slot 'food'" in response.json["error"]
