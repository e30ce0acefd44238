"""No booking, change, cancellation or taxi order without a read-back and a yes."""

import random
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest
from conversations import FaultyBackend, send_messages
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from convlab_bpl.assistant.backends import BookingRefusedError
from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.language.approval import is_approval
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.language.nlu.base import DOMAIN_INTENTS, GENERAL_INTENTS
from convlab_bpl.policies.baselines import RandomPolicy
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

HOTEL = "A cheap hotel in the north for 2 people, 3 nights from Friday"
HOTEL_NAME = "city centre north b and b"
HOTEL_SLOTS = {"day": "friday", "people": "2", "stay": "3"}
TABLE = "Prezzo for 2 people on Friday at 18:00"
TABLE_SLOTS = {"day": "friday", "people": "2", "time": "18:00"}
TRAIN = "A train from Cambridge to Ely on Monday"
BIKE = "a cargo bike / harbour / cargo / large / any / 3 days / ok / ok / ok"


@pytest.fixture(params=["rule", "trained"])
def send(request, interface, trained):
    actor = (
        get_expert_actions
        if request.param == "rule"
        else load_named_policy(str(trained), interface.task)
    )
    conversation = Conversation(interface, actor)
    return lambda messages: send_messages(conversation, messages)


def test_refusal_with_booking_slots_proposes_nothing(send):
    reply = send(
        "A cheap hotel in the north / "
        "Don't book it. How much would it be for two people, three nights from Tuesday?"
    )
    assert (reply.bookings, reply.pending) == ([], None) and "cheap" in reply.text
    assert send("yes").bookings == []


def test_price_question_is_answered_and_books_nothing(send):
    reply = send(f"{TRAIN} after 9:30 / How much is it for two people?")
    assert "4.40 pounds" in reply.text and reply.bookings == []


def test_correction_gets_new_read_back(send):
    assert send(f"{TRAIN} for 2 people").bookings == []
    reply = send("leaving after 3pm")
    assert reply.bookings == [] and reply.text == (
        "Shall I book the train from Cambridge to Ely for 2 people on Monday, "
        "leaving at 15:50, arriving at 16:07?"
    )
    assert send("Leaving after 5pm. How much is it? / yes").bookings[0].slots["leaveAt"] == "17:50"


@pytest.mark.parametrize(
    ("request_text", "text"),
    [
        (TABLE, "Is it open on Sunday?"),
        (HOTEL, "We'd also like a curry on Saturday, 6 of us"),
        (HOTEL, "Can I cancel for free?"),
        (TABLE, "make it Sunday / no"),
        (TABLE, "cancel it / no, don't cancel it"),
        (TABLE, "cancel it / goodbye"),
        (TABLE, "make it Sunday / I need a train"),
        (TABLE, "make it Sunday / at 7"),
    ],
)
def test_booking_stands_and_late_yes_changes_nothing(send, request_text, text):
    [booking] = send(f"{request_text} / yes").bookings
    assert send(f"{text} / yes").bookings == [booking]


def test_negated_cancellation_in_table_task(town_interface):
    conversation = Conversation(town_interface, get_expert_actions)
    messages = "a Thai restaurant under 20 euros for 2 people on Friday / yes"
    [booking] = send_messages(conversation, messages).bookings
    reply = conversation.send_message("Please don't cancel it")
    assert (reply.bookings, reply.pending) == ([booking], None)


@pytest.mark.parametrize("refusal", ["No thanks, I'll keep the one I booked / ", ""])
def test_change_applies_to_booked_hotel_after_alternative(send, refusal):
    reply = send(f"{HOTEL} / yes / Is there another one? / {refusal}Make it 4 nights / yes")
    assert [booking[1:3] for booking in reply.bookings] == [
        (HOTEL_NAME, HOTEL_SLOTS | {"stay": "4"})
    ]


def test_change_applies_to_booked_restaurant_after_question_about_another(send):
    reply = send(f"{TABLE} / yes / What is the address of Charlie Chan? / Sorry, make it 3 people")
    assert reply.text == (
        "You have booked Prezzo for 2 people on Friday at 18:00. "
        "Shall I replace that booking with Prezzo for 3 people on Friday at 18:00?"
    )
    assert "01799521260" in send("yes / phone?").text


@pytest.mark.parametrize("text", ["book that one", "change it to that one"])
def test_other_entity_is_booked_on_request(send, text):
    [booking] = send(f"{HOTEL} / yes / Is there another one? / {text} / yes").bookings
    assert booking[1:3] == ("worth house", HOTEL_SLOTS)


def test_train_moves_to_another_day_at_the_same_time(send):
    [monday] = send(f"{TRAIN} for 2 people after 9:30 / a later one / yes").bookings
    reply = send("Please change my booking to Tuesday")
    assert reply.bookings == [monday] and "Monday" in reply.text and "Tuesday" in reply.text
    [tuesday] = send("yes").bookings
    assert tuesday.slots == monday.slots | {"day": "tuesday", "leaveAt": "11:50"}


def test_refused_change_is_not_part_of_the_next(send):
    [booking] = send(f"{TABLE} / yes / Sunday instead / no / make it 3 people / yes").bookings
    assert booking.slots == TABLE_SLOTS | {"people": "3"}


def test_taxi_is_ordered_after_yes_with_both_endpoints(send):
    reply = send(
        "A guesthouse in the north / A museum in the centre / "
        "A taxi from the museum to the guesthouse at 5pm"
    )
    assert reply.bookings == [] and "phone" not in reply.text
    reply = send("yes")
    route = {"departure": "broughton house gallery", "destination": "acorn guest house"}
    assert reply.bookings[0].slots == route | {"leaveAt": "17:00"} and "phone" in reply.text


def test_two_bookings_in_one_message_need_one_yes_each(send):
    assert len(send(f"{TABLE}. {HOTEL} / yes").bookings) == 1
    assert len(send("yes").bookings) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("That's it, perfect. Now I need a train", "Where"),
        ("Is there nothing else?", "Worth House"),
    ],
)
def test_dialogue_continues_after_closing_phrase(send, text, expected):
    reply = send(f"A cheap hotel in the north / {text}")
    assert not reply.ended and expected in reply.text


def test_unanswerable_question_is_explained_and_then_withdrawn(send):
    reply = send(f"{TRAIN} / Book the train / I don't care about the people")
    assert "cannot arrange the train without the number of people" in reply.text
    assert "never mind" in reply.text
    assert "How many" not in send("I don't care / I don't care about the people").text


def test_inform_without_value_does_not_alter_taxi(send):
    send("taxi-inform(departure=prezzo, destination=worth house, leaveAt=17:00)")
    [booking] = send("taxi-inform(destination=none) / yes").bookings
    assert booking.slots["destination"] == "worth house"


def test_alternating_questions_are_withdrawn(send):
    assert send("I need a taxi" + " / I don't care" * 3).text.endswith(
        "What else can I do for you?"
    )


def test_correction_applies_to_the_entity_that_was_read_back(send):
    reply = send(f"{TABLE} / What is the address of Charlie Chan? / book it for 3 people")
    assert reply.pending.booking[1:3] == ("prezzo", TABLE_SLOTS | {"people": "3"})


def test_never_mind_skips_required_question(send):
    reply = send(f"{TRAIN} / Book the train / I don't care about the people / never mind")
    assert reply.text == "I have not made the train booking. What else can I do for you?"


def test_single_domain_booking_is_corrected_changed_and_cancelled(bikes_interface):
    conversation = Conversation(bikes_interface, get_expert_actions)
    proposed = send_messages(conversation, BIKE).pending.booking.slots
    [booking] = send_messages(conversation, "no, 2 days / yes").bookings
    assert booking.slots == proposed | {"days": "2"}
    [booking] = send_messages(conversation, "a city bike / no / 7 days / yes").bookings
    assert booking.slots == proposed | {"days": "7"}
    assert send_messages(conversation, "cancel it / yes").bookings == []


APPROVALS = (
    "yes|Yes.|YES!|y|yep|Yeah, sure|yes please|ok|Okay, thanks|sure|Go ahead|Please do|book it|"
    "Yes, book the hotel|That's right|sounds good to me|Perfect, thank you|I confirm|all correct|"
    "Yes, that works for us|Yes, thanks, bye|I'll take it|Absolutely|that would be great"
)
NON_APPROVALS = (
    "no|don't|don't book it|yes but...|yes, for 3|yes, for three|ok, how much is it?|yes?|ok bye|"
    "thanks|please|not ok|yes, no|yes if it has parking|cancel it|book the train|I'm good|maybe|"
    "yes \N{THUMBS DOWN SIGN}|yes tomorrow|is that right|right, no|that's all|ok wait|"
)


@pytest.mark.parametrize("expected", [True, False])
def test_only_an_unconditional_yes_is_an_approval(expected):
    texts = (APPROVALS if expected else NON_APPROVALS).split("|")
    assert [text for text in texts if is_approval(text, "book", "hotel") != expected] == []


def test_command_approves_only_its_own_action():
    assert is_approval("Yes, cancel it", "cancel", "hotel")
    assert not is_approval("Yes, book it", "cancel", "hotel")
    assert not is_approval("yes, keep it", "cancel", "hotel")


# For each domain: a complete request, and other values, some of them invalid.
REQUESTS = {
    "multiwoz": {
        "hotel": [{"area": "north"} | HOTEL_SLOTS, {"name": "worth house", "stay": "0"}],
        "restaurant": [{"name": "prezzo"} | TABLE_SLOTS, {"food": "indian", "people": "5"}],
        "train": [
            {"departure": "ely", "destination": "cambridge", "day": "monday", "people": "2"},
            {"day": "sunday", "leaveAt": "15:00", "people": "dontcare"},
        ],
        "taxi": [
            {"departure": "prezzo", "destination": "worth house", "leaveAt": "17:00"},
            {"destination": "my office", "arriveBy": "19:00"},
        ],
    },
    "town": {
        "restaurant": [{"food": "thai", "people": "2", "day": "friday"}, {"price": "<20"}],
        "boat": [{"kind": "kayak", "day": "sunday", "hours": "2"}, {"hours": "4", "day": "never"}],
    },
    "surgery": {
        "appointment": [
            {"day": "monday", "visit": "follow-up"},
            {"doctor": "dr berg", "name": "a4"},
        ],
        "doctor": [{"specialty": "cardiology"}, {"name": "dr abara", "fee": "90"}],
    },
    "bikes": {"bikes": [{"kind": "cargo", "days": "3"}, {"kind": "city", "size": "large"}]},
}
INTENTS = (*DOMAIN_INTENTS, *GENERAL_INTENTS, "deny", "confirm_book", "offerbooked")
BACKEND_METHODS = ("create_booking", "change_booking", "cancel_booking", "check_booking")
BACKEND_METHODS += ("get_booking", "filter_available")


def sample_turns(requests, backend, rng, turn_count=30):
    """Yield messages, each as its text and the unrelated acts that a mock NLU returns for it."""
    domains = rng.sample(list(requests), min(2, len(requests)))

    def sample_acts():
        domain = rng.choice(domains)
        complete, others = (
            [["inform", domain, *pair] for pair in values.items()] for values in requests[domain]
        )
        *prefix, value = rng.choice(complete + others)
        constraint = rng.choice(["!={}", "<={}", ">{}", "{}|x", "dontcare", "unknown"]).format(
            value
        )
        arbitrary_act = [
            rng.choice(INTENTS),
            rng.choice([domain, domain, domain, "general", "spaceship"]),
            rng.choice(["none", "none", "ref", "phone", "notbook", "day", "other", "later"]),
            rng.choice(["none", "?", "friday", "1", "-1"]),
        ]
        references = [booking.reference for booking in backend.list_bookings()]
        single_acts = [
            rng.choice(others),
            [*prefix, constraint],
            ["cancel", domain, "none", "none"],
            ["select", domain, "none", "1"],
            [rng.choice(["cancel", "status"]), "general", "ref", rng.choice([*references, "X1"])],
        ]
        second_booking = [["book", domain, "other", "none"], *complete]
        return rng.choice(
            [complete, complete, second_booking, [arbitrary_act], [rng.choice(single_acts)]]
        )

    for _ in range(turn_count):
        text = rng.choice(["yes", "yes", "yes", "no", "yes, but", "keep both", "something"])
        yield text, [act for _ in range(rng.choice([0, 1, 1, 1, 2])) for act in sample_acts()]


@pytest.fixture(scope="module")
def interfaces(interface, town_interface, surgery_interface, bikes_interface):
    return {
        "multiwoz": interface,
        "multiwoz-convlab2": EnglishInterface(MultiWOZ(space="convlab2"), "rules"),
        "town": town_interface,
        "surgery": surgery_interface,
        "bikes": bikes_interface,
    }


def make_eager_policy(task):
    """Return a policy that tries to book in every turn."""
    if "inform_taskcomplete" in task.actions:
        return lambda observation: np.array([task.actions]) == "inform_taskcomplete"
    return lambda observation: observation.allowed


def inject_faults(backend, rng):
    """Make one of the back end's methods refuse or raise in a quarter of the turns."""
    error = rng.choice([OSError(), OSError(), BookingRefusedError("No.")])
    backend.errors = {rng.choice(BACKEND_METHODS): error} if rng.random() < 0.25 else {}
    backend.raises_after_commit = isinstance(error, OSError) and rng.random() < 0.5


def assert_only_transaction_applied(transaction, before, after):
    """Check that the bookings by reference differ at most by `transaction`."""
    if after == before:
        return
    action, booking = transaction
    [reference] = [key for key in before | after if before.get(key) != after.get(key)]
    assert reference not in before if action == "book" else reference == booking.reference
    assert reference not in after if action == "cancel" else after[reference][:3] == booking[:3]


@pytest.mark.parametrize("name", ["multiwoz", "multiwoz-convlab2", "town", "surgery", "bikes"])
@settings(max_examples=25, phases=[Phase.generate])  # Shrinking a dialogue takes minutes.
@given(seed=st.integers(0, 2**32))
def test_bookings_change_only_after_yes_and_to_what_was_read_back(interfaces, name, seed):
    interface, rng = copy(interfaces[name]), random.Random(seed)
    actor = rng.choice([get_expert_actions, make_eager_policy(interface.task), RandomPolicy()])
    backend, pending, stored, unresolved = FaultyBackend(interface.task), None, {}, []
    conversation = Conversation(interface, actor, booking_backend=backend)
    for text, acts in sample_turns(REQUESTS[name.split("-")[0]], backend, rng):
        interface.nlu = SimpleNamespace(parse_utterances=lambda *_, acts=acts: [acts])
        inject_faults(backend, rng)
        reply = conversation.send_message(text)
        intents = {act[0] for act in reply.system_acts}
        previous, stored = stored, {item.reference: item for item in backend.list_bookings()}
        # The retry of a transaction that the back end has executed must have no further effect.
        if text == "yes" and pending and not (pending.action == "book" and pending in unresolved):
            assert_only_transaction_applied(pending, previous, stored)
            assert stored != previous or intents & {"reason", "outcome_unknown"} or unresolved
        else:
            assert stored == previous
        if "outcome_unknown" in intents and stored != previous:
            unresolved.append(pending)
        elif text == "yes" and pending in unresolved and "outcome_unknown" not in intents:
            unresolved.remove(pending)
        if not unresolved:
            assert {booking.reference: booking for booking in reply.bookings} == stored
        known_references = {booking.reference for booking in reply.bookings}
        assert all(a[3] in known_references for a in reply.system_acts if a[::2] == ["book", "ref"])
        if pending := reply.pending:
            values = [pending.booking.name, *pending.booking.slots.values()]
            assert all(value.lower() in reply.text.lower() for value in values)
            assert reply.text.endswith("?") and reply.text.count("?") == 1
        if name != "bikes":
            assert_tracker_agrees(conversation, interface.task)


def test_convlab2_policy_cannot_propose_an_invalid_booking_slot(interfaces):
    interface = interfaces["multiwoz-convlab2"]
    conversation = Conversation(interface, make_eager_policy(interface.task))
    messages = f"{TRAIN} for 2 people / train-inform(people=dontcare) / train-request(price)"
    assert send_messages(conversation, messages).pending is None


def assert_tracker_agrees(conversation, task):
    tracker = conversation.manager._policy._agent.simulator.system_state[0].tracker
    schema, id_to_value = task.task_data.schema, task.ontology.vocabulary.id_to_value
    for domain, state in zip(schema.domains, tracker.domains, strict=False):
        booking = conversation.context.bookings.get(domain.name)
        assert state.has_booking == bool(booking and not domain.is_taxi)
        if state.has_booking:
            for slot in domain.booking_slots:
                code = state.booked_values[schema.slots.index(slot)]
                assert id_to_value[code] == booking.slots[slot]


def test_last_turn_can_be_approved_and_no_further_turn_is_taken(interface):
    conversation = Conversation(interface, get_expert_actions)
    conversation.manager.remaining_turns = 1
    assert len(send_messages(conversation, f"{TABLE} / yes").bookings) == 1
    assert "turn limit" in conversation.send_message("I need a train").text


def test_overlong_range_raises_input_error(town):
    with pytest.raises(InputError, match="at most 100 characters"):
        town.agent(get_expert_actions).reply([["inform", "restaurant", "price", "<" + "9" * 200]])
