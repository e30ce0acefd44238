"""Whole conversations in English, which is model-written. A slash separates messages."""

import pytest
from conversations import create_conversation, get_acts, get_names, send_messages

from convlab_bpl.assistant.backends import SQLiteBookingBackend
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.tasks import open_task

TRAIN = "A train from Cambridge to Ely on Tuesday"
HOTEL = "A cheap hotel in the north"
CARDIOLOGY = "I need a cardiology doctor / Book an appointment with him, first visit"
SHOP_FILES = {
    "shop.toml": """
[domains.laptop]
table = "laptops.csv"
constraints = ["memory", "price"]
ranges = ["memory", "price"]

[domains.cafe]
table = "cafes.csv"
constraints = ["town", "cuisines"]
""",
    "laptops.csv": """name,memory,price
Kite,8GB,1500
Wren,8GB,450
Lark,16GB,650
Erne,32GB,1100
""",
    "cafes.csv": """name,town,cuisines
Fig,Oxby,Greek
Anchor,Pell,"Grill, Greek"
Wok,Pell,"Thai, Grill"
""",
}


@pytest.fixture(scope="module")
def shop_interface(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    for name, text in SHOP_FILES.items():
        (directory / name).write_text(text)
    return EnglishInterface(open_task(str(directory / "shop.toml")))


def get_offered_row(interface, domain, messages):
    """Return the cells of the entity that was offered last."""
    conversation = create_conversation(interface)
    names = [
        n for text in messages.split(" / ") for n in get_names(conversation.send_message(text))
    ]
    table = interface.task.get_table(domain)
    return table.get_row(table.match_value("name", names[-1]).argmax())


@pytest.mark.parametrize(
    ("domain", "messages", "slot", "expected"),
    [
        ("hotel", "hotels that aren't guesthouses", "type", ["hotel"]),
        (
            "hotel",
            "a hotel in the north with at least 3 stars / Is there another one?",
            "stars",
            ["3", "4"],
        ),
        ("hotel", "an expensive hotel / that's too expensive", "pricerange", ["cheap", "moderate"]),
        (
            "restaurant",
            "a cheap restaurant in the south, anything but pizza",
            "food",
            ["portuguese", "chinese"],
        ),
        ("hotel", "a hotel that won't break the bank", "pricerange", ["cheap"]),
        ("restaurant", "a restaurant / I'm on a tight budget", "pricerange", ["cheap"]),
        ("hotel", "a hotel in the east / I'll be bringing my car", "parking", ["yes"]),
        ("restaurant", "wanna grab a curry somewhere central", "food", ["indian"]),
        ("restaurant", "chep restarant in the nrth", "name", ["da vinci pizzeria", "royal spice"]),
        (
            "hotel",
            f"{HOTEL} / Is there another one? / go back to the first one",
            "name",
            ["city centre north b and b"],
        ),
        ("hotel", f"{HOTEL} / What are my options? / the second one", "name", ["worth house"]),
    ],
)
def test_offer_meets_the_request(interface, domain, messages, slot, expected):
    assert get_offered_row(interface, domain, messages)[slot] in expected


@pytest.mark.parametrize(
    ("text", "departure_time"),
    [
        ("leaving between 6 and 9pm", "19:50"),
        ("leaving before 9:00", "07:50"),
        ("leaving after 00:40", "05:50"),
    ],
)
def test_train_leaves_within_the_bounds(interface, text, departure_time):
    reply = send_messages(create_conversation(interface), f"{TRAIN}, {text}")
    assert ["leaveAt", departure_time] in get_acts(reply, "inform") and reply.pending is None


@pytest.mark.parametrize(
    ("text", "slot", "expected"),
    [
        ("add 2 more nights", "stay", "5"),
        ("make it the day after Friday", "day", "saturday"),
        ("2 adults and a child", "people", "3"),
        ("Sorry, Monday instead", "day", "monday"),
    ],
)
def test_correction_is_read_back(interface, text, slot, expected):
    messages = f"{HOTEL} for 2 people, 3 nights from Tuesday / {text}"
    slots = send_messages(create_conversation(interface), messages).pending.booking.slots
    assert slots == {"day": "tuesday", "people": "2", "stay": "3", slot: expected}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("forget the hotel", "I have dropped the hotel search."),
        ("help", "; a restaurant by area"),
        ("talk to a human", "there is no person here"),
        ("Could you repeat that?", "I suggest City Centre North B and B."),
        ("Where's the nearest police station?", "Parkside"),
    ],
)
def test_steering_message_is_answered(interface, text, expected):
    assert expected in send_messages(create_conversation(interface), f"{HOTEL} / {text}").text


@pytest.mark.parametrize("name", ["interface", "town_interface", "surgery_interface"])
def test_example_of_the_help_is_understood(request, name):
    conversation = create_conversation(request.getfixturevalue(name))
    reply = conversation.send_message("help")
    [example] = [act for act in reply.system_acts if act[0] == "example"]
    assert ["inform", *example[1:]] in conversation.send_message(reply.text.split('"')[1]).user_acts


@pytest.mark.parametrize(
    "text", ["I don't want to pay more than 20 euros", "20 euros at most", "nothing over 20"]
)
def test_price_limit_applies_to_a_table_task(town_interface, text):
    row = get_offered_row(town_interface, "restaurant", f"I need a restaurant / {text}")
    assert float(row["price"].split()[0]) <= 20


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("a fish restaurant / What's their number and where are they?", "555-0101"),
        ("I'd like to see some paintings / Is it free?", "The fee is 8 euros."),
        ("Thai, I don't care about the area / Which part of town is that in?", "It is in the"),
        ("a boat for 4 people / for an hour / Sunday", "on Sunday for 1 hour?"),
    ],
)
def test_free_wording_is_answered_on_a_table_task(town_interface, messages, expected):
    assert expected in send_messages(create_conversation(town_interface), messages).text


@pytest.mark.parametrize("text", ["doesn't bother me", "I'm easy"])
def test_no_preference_leads_to_an_offer(interface, text):
    assert get_names(send_messages(create_conversation(interface), f"I need a hotel / {text}"))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("a laptop under eight hundred", ["Wren", "Lark"]),
        ("a laptop under 1'200", ["Wren", "Lark", "Erne"]),
        ("a laptop over 500 and under 700", ["Lark"]),
        ("a laptop under 1000 euros / at least 16GB", ["Lark"]),
        ("A Greek cafe in Pell", ["Anchor"]),
    ],
)
def test_options_are_the_matching_rows(shop_interface, messages, expected):
    reply = send_messages(create_conversation(shop_interface), f"{messages} / What are my options?")
    assert get_names(reply) == expected


@pytest.mark.parametrize(
    ("domain", "text", "expected"),
    [
        ("doctor", "any doctor but not Dr Abara", "Dr Berg"),
        ("appointment", "an appointment on Wednesday before 10", "A5"),
    ],
)
def test_clinic_applies_an_exclusion_and_a_time_bound(surgery_interface, domain, text, expected):
    assert get_offered_row(surgery_interface, domain, text)["name"] == expected


def test_appointment_is_with_the_offered_doctor_and_states_its_time(surgery_interface):
    reply = send_messages(create_conversation(surgery_interface), CARDIOLOGY)
    assert "with Dr Berg on Monday at 14:00" in reply.text and reply.pending.booking.name == "A2"


def test_two_callers_get_different_appointments_and_one_cancels_later(surgery_interface):
    backend = SQLiteBookingBackend(surgery_interface.task)
    first, second, later = (create_conversation(surgery_interface, backend) for _ in range(3))
    send_messages(second, CARDIOLOGY)
    [booking] = send_messages(first, f"{CARDIOLOGY} / yes").bookings
    assert "fully booked" in second.send_message("yes").text
    remaining_bookings = second.send_message("yes").bookings
    send_messages(later, f"I want to cancel my appointment / {booking.reference} / yes")
    assert backend.list_bookings() == remaining_bookings and remaining_bookings[0].name == "A3"


def test_second_appointment_is_added_and_cancelled_alone(surgery_interface):
    conversation = create_conversation(surgery_interface)
    request = "I need a second booking, for another person, on Wednesday"
    first, second = send_messages(
        conversation, f"{CARDIOLOGY} / yes / {request} / a follow-up / yes"
    ).bookings
    assert (first.name, second.name) == ("A2", "A5")
    assert send_messages(conversation, "cancel it / the Wednesday one / yes").bookings == [first]
