"""The NLU for MultiWOZ, tested through a conversation."""

import pytest

from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.core.act_format import parse_acts
from convlab_bpl.envs.rollouts import get_expert_actions

HOTEL = "a cheap hotel in the centre"
STAY = f"{HOTEL} for 2 people, 3 nights from Friday / yes"
TABLE = "Prezzo for 2 people on Friday at 18:00 / yes"
TRAIN = "a train from Cambridge to Ely on Monday"

# The messages of a dialogue, and the acts of the last one.
CASES = {
    "A guest house in the center": "hotel-inform(type=guesthouse, area=centre)",
    "I'm looking for a restuarant": "restaurant-inform()",
    "Tell me about the Golden Wok": "restaurant-inform(name=golden wok)",
    "a train to Peterbrough after 9.30": "train-inform(destination=peterborough, leaveAt=09:30)",
    "a restaurant that serves martian food": "restaurant-inform(food=martian)",
    "What is there to see in the east of town?": "attraction-inform(area=east)",
    "a moderately priced guesthouse": "hotel-inform(pricerange=moderate, type=guesthouse)",
    "a museum, and a train to Ely": "attraction-inform(type=museum), train-inform(destination=ely)",
    "a train going from Ely to Cambridge": "train-inform(departure=ely, destination=cambridge)",
    # Corrections and negation
    f"{TRAIN} / change the destination from Ely to Norwich": "train-inform(destination=norwich)",
    f"{STAY} / Sorry, can we do Saturday instead of Friday?": "hotel-inform(day=saturday)",
    f"{STAY} / move it from Friday to Sunday": "hotel-inform(day=sunday)",
    f"{STAY} / Friday doesn't work, Monday does": "hotel-inform(day=monday)",
    f"{STAY} / 4 instead of 3": "hotel-inform(stay=4)",
    f"{HOTEL} / the south instead of the centre": "hotel-inform(area=south)",
    f"{HOTEL} / on Monday, no sorry, Tuesday": "hotel-inform(day=tuesday)",
    f"{HOTEL} / It should be a hotel, not a guesthouse": "hotel-inform(type=hotel)",
    f"{HOTEL} / I don't need parking": "hotel-inform(parking=dontcare)",
    f"{HOTEL} / wifi, but no parking": "hotel-inform(internet=yes, parking=no)",
    f"{TRAIN} / Norwich instead of Ely": "train-inform(destination=norwich)",
    "a restaurant that is not too expensive": "restaurant-inform(pricerange=!=expensive)",
    f"{TRAIN} / please switch it to going from Norwich": "train-inform(departure=norwich)",
    f"{HOTEL} on Friday / for 2 people / Sorry, I meant for 3": "hotel-inform(people=3)",
    f"{HOTEL} on Friday / for 2 people / for 3 instead of 2": "hotel-inform(people=3)",
    f"{HOTEL} on Friday / for 2 people / for 3": "hotel-inform(stay=3)",
    # Spans, parties and references
    f"{HOTEL} / for 2 people from Friday to Sunday": "hotel-inform(people=2, day=friday, stay=2)",
    f"{STAY} / until Saturday": "hotel-inform(stay=1)",
    f"{HOTEL} / me and 3 friends, for a week": "hotel-inform(people=4, stay=7)",
    f"{HOTEL} / a table in the same area as the hotel": "restaurant-inform(area=centre)",
    f"{TABLE} / a train on the same day": "train-inform(day=friday)",
    f"{HOTEL} / a taxi to Prezzo from the hotel": (
        "taxi-inform(destination=prezzo, departure=alexander bed and breakfast)"
    ),
    # Short answers
    f"{HOTEL} for 2 people on Friday / for 3 people for 4 nights": "hotel-inform(people=3, stay=4)",
    f"{TABLE} / any restaurant in the west": "restaurant-inform(area=west)",
    "I need a train / Ely": "train-inform(departure=ely)",
    "I need a train / Ely / Cambridge": "train-inform(destination=cambridge)",
    "a train from Cambridge to Ely / I don't care which day": "train-inform(day=dontcare)",
    "a train from Cambridge to Ely / I don't mind": "train-inform(day=dontcare)",
    f"{TRAIN} / book it / 2": "train-inform(people=2)",
    f"{TRAIN} / book it / no thanks": "train-inform(notbook)",
    # Questions
    "a hotel that is cheap and has parking": "hotel-inform(pricerange=cheap, parking=yes)",
    f"{TRAIN} / I won't be able to get away before 19:00": "train-inform(leaveAt=19:00)",
    f"{STAY} / Is it cheap?": "hotel-request(pricerange)",
    f"{STAY} / Is there wifi?": "hotel-request(internet)",
    f"{STAY} / Is there one with wifi?": "hotel-inform(internet=yes)",
    f"{STAY} / And their number?": "hotel-request(phone)",
    f"{STAY} / What's the reference number?": "hotel-request(ref)",
    f"{TRAIN} / arrive by 6 pm. How much is it?": "train-inform(arriveBy=18:00), request(price)",
    # Other intents
    f"{STAY} / {TABLE} / Is the hotel booked? / cancel it": "hotel-cancel()",
    f"{HOTEL} / Is there another one?": "hotel-reqalts(other)",
    f"{HOTEL} / a different one please": "hotel-reqalts(other)",
    f"{TRAIN} / Is there a later train?": "train-reqalts(later)",
    f"{TRAIN} / a later one please": "train-reqalts(later)",
    f"{TRAIN} / anything earlier?": "train-reqalts(earlier)",
    f"{HOTEL} / anything else?": "hotel-reqalts(other)",
    f"{HOTEL} / Book it": "hotel-book()",
    f"{HOTEL} / Don't book it yet": "hotel-inform(notbook)",
    f"{STAY} / Is it booked?": "hotel-status()",
    f"{STAY} / Please cancel the booking": "hotel-cancel()",
    f"{STAY} / Don't cancel it": "hotel-status()",
    f"{STAY} / That's all for the hotel": "general-thank()",
    f"{STAY} / That's all, thanks": "general-bye()",
    f"{HOTEL} / Yes please": "general-affirm()",
    "Hi there": "general-greet()",
    # Answers to a question about an unclear value
    f"{TABLE} / at 7 / pm": "restaurant-inform(time=19:00)",
    f"{TABLE} / 3 people at 7 / the first": "restaurant-inform(people=3, time=07:00)",
    f"{TABLE} / at 7 / never mind": "general-negate()",
    f"{TABLE} / at 7 / Sunday": "restaurant-inform(time=unknown, day=sunday)",
    f"{STAY} / make it 3 nights, 3 people / 4 instead of 3 / nights": "hotel-inform(stay=4)",
    "a train to London / Kings Cross": "train-inform(destination=london kings cross)",
    "something cheap / a restaurant": "restaurant-inform(pricerange=cheap), inform()",
}


def get_last_reply(interface, messages):
    conversation = Conversation(interface, get_expert_actions)
    return [conversation.send_message(text) for text in messages.split(" / ")][-1]


@pytest.mark.parametrize("messages", CASES)
def test_last_message_is_parsed_to_expected_acts(interface, messages):
    assert get_last_reply(interface, messages).user_acts == parse_acts(CASES[messages], "")


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("at 7", "Do you mean 07:00 or 19:00?"),
        ("for 3 people at 7:30", "Do you mean 07:30 or 19:30?"),
        ("Saturday or Sunday", "Do you mean Saturday or Sunday?"),
        ("at 25:70", "Sorry, I am not sure of the time. At what time?"),
        ("tomorrow", "Sorry, I am not sure of the day. Which day is it for?"),
        ("not on Friday", "Sorry, I am not sure of the day. Which day is it for?"),
        ("0 people", "Sorry, I am not sure of the number of people. How many people is it for?"),
    ],
)
def test_unclear_value_gets_clarification_and_changes_no_booking(interface, text, question):
    reply = get_last_reply(interface, f"{TABLE} / {text}")
    assert reply.text == question
    slots = {"day": "friday", "people": "2", "time": "18:00"}
    assert [booking[:3] for booking in reply.bookings] == [("restaurant", "prezzo", slots)]


def test_pending_clarification_survives_replay(interface):
    original = Conversation(interface, get_expert_actions)
    replay = Conversation(interface, get_expert_actions)
    for reply in map(original.send_message, f"{TABLE} / at 7".split(" / ")):
        replay.process_acts(reply.user_acts, reply.is_approved)
    assert replay.send_message("in the evening").pending.booking.slots["time"] == "19:00"


def test_reference_request_does_not_restore_cancelled_booking(interface):
    reply = get_last_reply(interface, f"{TABLE} / cancel it / yes / What is the reference?")
    assert reply.text.startswith("You have no restaurant booking")
    assert reply.bookings == []


def test_changed_arrival_time_selects_nearest_train(interface):
    reply = get_last_reply(interface, f"{TRAIN} / arrive by 08:45 / arrive by 20:45")
    assert reply.text == "The train leaves at 19:50 and arrives at 20:07."
