"""The chat command, typed acts and the NLG."""

import io
import re
from copy import copy
from types import SimpleNamespace

import pytest
from helpers import BIKES, get_published_path
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.core.act_format import format_acts, parse_acts
from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.tasks import open_task


def run_chat(cli, monkeypatch, arguments, *lines):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    status, output, _ = cli("chat", *arguments)
    assert status == 0
    return output


def test_hotel_and_train_are_booked_in_english(cli, monkeypatch, trained):
    output = run_chat(
        cli,
        monkeypatch,
        [trained],
        "Hello, I need a cheap hotel in the north",
        "Can you book it?",
        "For two people, three nights from Tuesday",
        "Yes",
        "I also need a train from Cambridge to Ely on Friday, leaving after 9:30",
        "Two tickets please",
        "Go ahead",
        "Thanks, bye",
        "Is the hotel booked?",
    )
    assert "understood: You want a hotel in the north, in the cheap price range." in output
    assert "How many nights will you stay?" in output
    hotel, train, after_goodbye = re.findall(r"book\(ref=(\w{10})\)", output)
    assert hotel == after_goodbye != train


def test_single_domain_table_task_is_booked_in_english(cli, monkeypatch):
    lines = ("I want a cargo bike. Which shop has one?", "doesn't matter", "cargo", "large", "any")
    output = run_chat(
        cli, monkeypatch, ["rule", "--task", BIKES], *lines, "three days", *["ok"] * 4
    )
    assert "acts: bikes-inform(kind=cargo), bikes-request(shop)" in output
    assert re.search("I have booked one of the cargo kind.*", output) and "3 days" in output


class EchoNLU:
    def predict(self, utterance, context=()):
        if utterance == "broken":
            return {"Hotel-Inform": []}
        return [["thank", "general", "none", "none"], ["Inform", "Hotel", "People", len(context)]]


def test_external_nlu_replaces_built_in_nlu(cli, monkeypatch):
    output = run_chat(
        cli, monkeypatch, ["rule", "--nlu", f"{__name__}:EchoNLU"], "a", "b", "broken"
    )
    assert "You want a hotel for 2 people." in output
    assert "not a list of [intent, domain, slot, value]" in output
    for name, message in (("pathlib:Path", "lacks the method predict"), ("no:Such", "cannot load")):
        status, _, error = cli("chat", "rule", "--nlu", name)
        assert status == 2 and message in error


def test_movie_task_utterances_are_parsed():
    conversation = Conversation(
        EnglishInterface(open_task("movie", get_published_path("movie"))), get_expert_actions
    )
    assert (
        format_acts(conversation.send_message("at 7pm please").user_acts)
        == "movie-inform(starttime=7pm)"
    )
    user_acts = conversation.send_message("When is Zootopia on in Seattle tomorrow?").user_acts
    assert format_acts(user_acts).lower().replace("movie-", "") == (
        "inform(moviename=zootopia), inform(city=seattle), inform(date=tomorrow), "
        "request(starttime)"
    )


def test_typed_acts_are_parsed_and_validated(interface):
    conversation = Conversation(interface, get_expert_actions)
    reply = conversation.send_message(
        "restaurant-inform(Name=pizza hut city centre), request(Phone, Post)"
    )
    assert "01223323737" in reply.text and "CB21AB" in reply.text
    with pytest.raises(InputError, match="Did you mean 'phone'"):
        conversation.send_message("request(fone)")


def test_confirmation_states_all_slots_and_reference_is_stable(interface):
    conversation = Conversation(interface, get_expert_actions)
    conversation.send_message("restaurant-inform(name=prezzo, day=friday, people=1, time=19:30)")
    booked = conversation.send_message("affirm()")
    [(_, name, slots, reference)] = booked.bookings
    assert (name, slots) == ("prezzo", {"day": "friday", "people": "1", "time": "19:30"})
    assert booked.text == (
        f"I have booked Prezzo for 1 person on Friday at 19:30. Your reference is {reference}."
    )
    conversation.send_message("thank()")
    assert reference in conversation.send_message("request(Ref)").text
    conversation.send_message("inform(day=monday)")
    assert conversation.send_message("affirm()").bookings[0].reference == reference
    conversation.send_message("cancel()")
    cancelled = conversation.send_message("affirm()")
    assert (cancelled.text, cancelled.bookings) == ("Your restaurant booking is cancelled.", [])


@pytest.mark.parametrize(
    ("acts", "text"),
    [
        ("hotel-inform(parking=no)", "It has no parking."),
        ("hotel-inform(phone=0123)", "The phone number is 0123."),
        ("restaurant-nooffer(food=irish)", "Sorry, there is no restaurant serving Irish food."),
        ("train-nooffer(later)", "Sorry, there is no later train that matches your request."),
        ("hotel-inform(day=friday)", "You want the hotel on Friday. Is that right?"),
        (
            "train-inform(leaveAt=09:50, arriveBy=10:07)",
            "The train leaves at 09:50 and arrives at 10:07.",
        ),
    ],
)
def test_system_nlg_renders_acts(interface, acts, text):
    assert interface.nlg["system"].generate_utterance(parse_acts(acts, "")) == text


def test_user_acts_are_paraphrased(interface):
    user_acts = parse_acts("hotel-inform(pricerange=moderate), request(phone, parking)", "")
    assert interface.describe_user_acts(user_acts) == (
        "You want a hotel in the moderate price range. "
        "You ask for the phone number and whether it has parking."
    )


def test_goal_is_rendered_as_instructions(interface):
    goal = {
        "attraction": {"info": {"type": "entertainment"}, "reqt": ["phone"]},
        "hotel": {"info": {"area": "north"}, "reqt": ["internet"], "book": {"stay": "2"}},
        "taxi": {"info": {"arriveBy": "24:45"}, "reqt": ["car type"]},
    }
    assert interface.describe_goal(parse_goal(goal)) == [
        "Attraction. You want an entertainment venue. Find out the phone number.",
        "Hotel. You want a hotel or guesthouse in the north. Find out whether it has internet. "
        "Book it for 2 nights.",
        "Taxi. You want a taxi from the attraction to the hotel, arriving by 00:45 (after "
        "midnight). Find out the car type.",
    ]


@given(
    texts=st.lists(
        st.text(max_size=30) | st.text("train hotel 12:pm_(=)?", max_size=30), max_size=5
    )
)
def test_arbitrary_text_gets_reply_or_input_error(interface, bikes_interface, texts):
    for conversation in (
        Conversation(interface, get_expert_actions),
        Conversation(bikes_interface, get_expert_actions),
    ):
        for text in texts:
            try:
                assert conversation.send_message(text).text
            except InputError as error:
                assert "unknown" in str(error)


@pytest.mark.parametrize("task", ["multiwoz", BIKES])
def test_simulated_dialogue_is_printed(cli, task):
    status, output, _ = cli("chat", "rule", "--task", task, "--simulate")
    assert status == 0 and output.startswith("Goal:") and output.endswith("Success.\n")
    assert "#" not in output and ": \n" not in output


def test_unknown_domain_is_reported_in_a_message_and_ignored_in_a_replay(interface):
    acts = [["inform", "spaceship", "people", "2"], ["inform", "restaurant", "food", "korean"]]
    interface = copy(interface)
    interface.nlu = SimpleNamespace(parse_utterances=lambda *_: [acts])
    live, replayed = (Conversation(interface, get_expert_actions) for _ in range(2))
    text = live.send_message("a message").text
    assert text == 'Sorry, I cannot help with "spaceship". I suggest Little Seoul.'
    replayed.replay_turn(acts, False, [], None)
    assert replayed.context.constraints == {"restaurant": {"food": "korean"}}
