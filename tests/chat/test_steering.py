"""Help, options, earlier offers, repetition, a person and forgetting. Messages are typed acts."""

import pytest
from conversations import create_conversation, get_acts, get_names, send_messages

from convlab_bpl.core.act_format import parse_acts
from convlab_bpl.language.nlu.clarification import merge_deferred_acts

APPOINTMENT = "appointment-inform(day=monday, visit=follow-up)"


@pytest.fixture
def send(surgery_interface):
    conversation = create_conversation(surgery_interface)
    return lambda messages: send_messages(conversation, messages)


def test_options_are_listed_three_at_a_time(send):
    reply = send("appointment-options()")
    assert get_names(reply) == ["A1", "A2", "A3"] and get_acts(reply, "more_options")
    assert "Dr Berg on Monday at 14:00" in reply.text
    reply = send("options()")
    assert get_names(reply) == ["A4", "A5", "A6"] and not get_acts(reply, "more_options")
    assert get_names(send("select(2)")) == ["A5"]
    assert send("inform(visit=follow-up)").pending.booking.name == "A5"


def test_options_of_a_train_require_its_route(interface):
    reply = create_conversation(interface).send_message("train-options()")
    assert get_acts(reply, "request") and not get_acts(reply, "option")


def test_values_of_a_slot_respect_the_other_constraints(send):
    assert get_acts(send("doctor-inform(fee>80) / options(language)"), "values") == [
        ["language", "Danish|English|Italian"]
    ]
    assert get_names(send("select(3)")) == ["Dr Costa"]
    assert get_acts(send("appointment-options(visit)"), "values") == [
        ["visit", "first visit|follow-up"]
    ]


def test_long_list_of_values_is_paged(interface):
    conversation, values = create_conversation(interface), []
    for message in ("restaurant-options(food)", "options()", "reqalts(other)"):
        [[_, page]] = get_acts(conversation.send_message(message), "values")
        values += page.split("|")
    assert values == sorted(set(interface.task.get_table("restaurant").get_column("food")))


def test_earlier_offer_is_selected_despite_later_constraints(send):
    send("doctor-inform(fee<80) / inform(language=italian, fee=dontcare) / inform(language=danish)")
    assert get_names(send("select(-1)")) == ["Dr Costa"]
    assert get_names(send("select(1)")) == ["Dr Abara"]
    assert "960701" in send("request(phone)").text
    assert get_acts(send("select(4)"), "no_such_offer")


def test_later_and_earlier_follow_the_schedule_not_the_row_order(send):
    assert get_names(send("appointment-inform(doctor=dr berg)")) == ["A2"]
    assert get_names(send("reqalts(earlier)")) == ["A3"]
    assert get_acts(send("reqalts(earlier)"), "nooffer") == [["earlier", "none"]]
    assert get_names(send("reqalts(later) / reqalts(later)")) == ["A5"]


def test_repeated_read_back_can_be_approved(send):
    read_back = send(APPOINTMENT)
    assert send("repeat() / repeat() / repeat() / repeat()").text == read_back.text
    assert len(send("yes").bookings) == 1


def test_help_names_each_domain_and_keeps_the_read_back(send):
    reply = send(f"{APPOINTMENT} / help()")
    assert "doctor by specialty, language or fee" in reply.text and "For example" in reply.text
    assert reply.pending.booking.name == "A1"


def test_handoff_is_offered_only_if_the_program_provides_one(surgery_interface):
    default = create_conversation(surgery_interface).send_message("handoff()")
    provided = create_conversation(surgery_interface, handoff_message="Call 960700.")
    reply = provided.send_message("handoff()")
    assert "no person" in default.text and reply.text == "Call 960700."
    assert default.system_acts == reply.system_acts == [["handoff", "general", "none", "none"]]


def test_forgetting_a_domain_drops_its_draft_but_not_its_booking(send):
    assert send(f"{APPOINTMENT} / forget() / yes").bookings == []
    assert get_acts(send("appointment-book()"), "confirm_book") == []
    reply = send(f"{APPOINTMENT} / yes / forget()")
    assert len(reply.bookings) == 1 and "still stands" in reply.text


def test_booking_in_a_domain_without_bookings_is_refused(interface):
    reply = send_messages(create_conversation(interface), "attraction-inform(type=museum) / book()")
    assert "cannot book" in reply.text


TIME = "restaurant-inform(people=2), unclear(time=07:00|19:00)"
DOMAIN = "general-unclear(domain=hotel|restaurant), hotel-inform(pricerange=cheap)"


@pytest.mark.parametrize(
    ("deferred", "text", "parsed", "expected"),
    [
        (TIME, "pm", "", "restaurant-inform(people=2, time=19:00)"),
        (TIME, "the first", "restaurant-select()", "restaurant-inform(people=2, time=07:00)"),
        (TIME, "8pm", "restaurant-inform(time=20:00)", "restaurant-inform(people=2, time=20:00)"),
        (TIME, "what?", "", TIME),
        (TIME, "neither", "", "general-negate()"),
        (
            TIME,
            "Friday",
            "restaurant-inform(day=friday)",
            "restaurant-inform(people=2, time=unknown, day=friday)",
        ),
        ("hotel-unclear(people|stay=3)", "nights", "", "hotel-inform(stay=3)"),
        ("hotel-unclear(area=north)", "yes", "general-affirm()", "hotel-inform(area=north)"),
        (DOMAIN, "food", "restaurant-inform()", "restaurant-inform(pricerange=cheap), inform()"),
        (DOMAIN, "a train", "train-inform()", "train-inform()"),
    ],
)
def test_answer_completes_the_unclear_turn(deferred, text, parsed, expected):
    acts = merge_deferred_acts(parse_acts(deferred, ""), text, parse_acts(parsed, "") or [])
    assert acts == parse_acts(expected, "")


def test_later_table_is_the_same_restaurant(interface):
    conversation = create_conversation(interface)
    table = "restaurant-inform(food=thai, day=friday, people=2, time=18:00)"
    [booking] = send_messages(conversation, f"{table} / yes").bookings
    assert get_acts(conversation.send_message("reqalts(later)"), "request") == [["time", "?"]]
    assert conversation.send_message("inform(time=20:00)").pending.booking.name == booking.name


def test_next_appointment_before_any_offer_is_the_first_match(send):
    assert get_names(send("doctor-inform(name=dr costa) / appointment-reqalts(later)")) == ["A4"]
