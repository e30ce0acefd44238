"""A trial continues from its stored turns, even if a replay would give other ones."""

import json

import numpy as np
import pytest

from convlab_bpl import Assistant
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.study.forms import Message
from convlab_bpl.study.session import TrialSession

TABLE = "Prezzo for 2 people on Friday at 18:00"
TABLE_SLOTS = {"people": "2", "day": "friday", "time": "18:00"}


@pytest.fixture(scope="module")
def assistant(multiwoz):
    return Assistant(multiwoz, get_expert_actions, "rules")


def send_to_study(assistant, content, messages):
    goal = assistant.task.sample(1, None, False, np.random.default_rng(0))
    for text in messages.split(" / "):
        session = TrialSession(assistant, goal, json.loads(json.dumps(content)))
        session.send_message(Message(text=text))
        content.update(session.content)
    return session.to_json()


def test_study_executes_the_stored_read_back_after_a_policy_change(assistant):
    content = {"turns": []}
    assert send_to_study(assistant, content, TABLE)["bookings"] == []
    silent = Assistant(assistant.task, lambda observation: observation.allowed & False, "rules")
    trial = send_to_study(silent, content, "yes / bye")
    assert trial["bookings"][0]["words"] == "Prezzo for 2 people on Friday at 18:00"
    assert (trial["ended"], trial["over"]) == (True, False)
    assert not send_to_study(assistant, content, "phone?")["ended"]


@pytest.mark.parametrize("study_format", [1, 2])
def test_booking_of_an_older_study_can_be_changed_after_goodbye(assistant, study_format):
    informs = [
        ["inform", "restaurant", *pair] for pair in ({"name": "prezzo"} | TABLE_SLOTS).items()
    ]
    booking = {"domain": "restaurant", "place": "prezzo", "details": TABLE_SLOTS}
    booking["reference"] = "2AFE7F25"
    extra = {"bookings": [booking], "said": []} if study_format == 2 else {}
    turns = [informs, [["bye", "general", "none", "none"]]]
    content = {"turns": [{"user": "", "system": "", "heard": acts} | extra for acts in turns]}
    content |= {"over": True} | ({"left": 30} if study_format == 2 else {})
    send_to_study(assistant, content, "make it 3 people")
    [standing] = content["turns"][-1]["bookings"]
    assert standing["details"] == TABLE_SLOTS and (study_format == 1 or standing == booking)
    send_to_study(assistant, content, "yes")
    assert content["turns"][-1]["bookings"][0]["details"] == TABLE_SLOTS | {"people": "3"}
