"""A constraint is applied, or the reply says that it cannot be. Messages are typed acts."""

import operator

import pytest
from conversations import create_conversation, get_acts, get_names, send_messages
from hypothesis import given, settings
from hypothesis import strategies as st

TRAIN = "train-inform(departure=cambridge, destination=ely, day=monday)"
PREZZO = "restaurant-inform(name=prezzo, day=friday, people=2, time=18:00)"


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("inform(name!=dr abara)", ["Dr Berg", "Dr Costa"]),
        ("inform(name!=dr abara) / inform(name!=dr berg)", ["Dr Costa"]),
        ("inform(language=danish|italian)", ["Dr Berg", "Dr Costa"]),
        ("inform(language=danish|italian) / inform(language!=danish)", ["Dr Costa"]),
        ("inform(language=danish) / inform(language!=danish)", ["Dr Abara", "Dr Costa"]),
        ("inform(fee=>70, fee=<110)", ["Dr Costa"]),
        ("inform(fee>70) / inform(fee<110)", ["Dr Costa"]),
        ("inform(fee<80) / inform(fee<100)", ["Dr Abara", "Dr Costa"]),
        ("inform(fee<80) / inform(fee>100)", ["Dr Berg"]),
        ("inform(fee=70) / inform(fee>=70)", ["Dr Abara", "Dr Berg", "Dr Costa"]),
        ("inform(fee=70-90)", ["Dr Abara", "Dr Costa"]),
        ("inform(fee>100) / inform(fee=dontcare)", ["Dr Abara", "Dr Berg", "Dr Costa"]),
        ("inform(fee=>80, language=danish) / forget(language)", ["Dr Berg", "Dr Costa"]),
        ("inform(fee>100) / inform(name=dr abara)", ["Dr Abara"]),
        ("inform(name=dr abara) / inform(fee>100)", ["Dr Berg"]),
        ("inform(fee>100) / forget() / doctor-inform(fee<100)", ["Dr Abara", "Dr Costa"]),
    ],
)
def test_constraints_add_up_or_replace_each_other(surgery_interface, messages, expected):
    reply = send_messages(create_conversation(surgery_interface), f"doctor-{messages} / options()")
    assert get_names(reply) == expected


@settings(max_examples=30)
@given(
    sign=st.sampled_from(["<", "<=", ">", ">=", "!="]),
    stars=st.integers(0, 4),
    excluded_areas=st.sets(st.sampled_from(["north", "south", "east", "west"]), min_size=1),
)
def test_offered_hotels_are_exactly_the_matches(interface, sign, stars, excluded_areas):
    compare = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    table = interface.task.get_table("hotel")
    expected = {
        row["name"]
        for row in map(table.get_row, range(len(table)))
        if compare.get(sign, operator.ne)(int(row["stars"]), stars)
        and row["area"] not in excluded_areas
    }
    conversation, names = create_conversation(interface), set()
    message = f"hotel-inform(stars={sign}{stars}, area=!={'|'.join(excluded_areas)})"
    while not get_acts(reply := conversation.send_message(message), "nooffer"):
        names, message = names | set(get_names(reply)), "reqalts(other)"
    assert names == expected


@pytest.mark.parametrize(
    ("constraint", "departure_time"),
    [
        ("leaveAt<09:00", "07:50"),
        ("leaveAt>07:50", "09:50"),
        ("leaveAt=18:00-21:00", "19:50"),
        ("leaveAt=24:40", "05:50"),
        ("arriveBy<10:07", "07:50"),
        ("arriveBy>=12:00", "11:50"),
    ],
)
def test_train_is_the_nearest_within_its_bounds(interface, constraint, departure_time):
    reply = send_messages(
        create_conversation(interface), f"{TRAIN} / inform({constraint}) / inform(people=1)"
    )
    assert reply.pending.booking.slots["leaveAt"] == departure_time


def test_bounds_apply_to_price_classes_weekdays_and_requestable_columns(
    interface, surgery_interface
):
    reply = send_messages(
        create_conversation(interface), "hotel-inform(pricerange>moderate) / request(pricerange)"
    )
    assert ["inform", "hotel", "pricerange", "expensive"] in reply.system_acts
    assert get_acts(
        send_messages(create_conversation(interface), f"{TRAIN} / inform(price<4)"), "nooffer"
    )
    assert not get_acts(
        send_messages(create_conversation(interface), f"{TRAIN} / inform(price<5)"), "nooffer"
    )
    reply = send_messages(
        create_conversation(surgery_interface), "appointment-inform(day>wednesday)"
    )
    assert get_names(reply) == ["A6"]


def test_no_match_names_all_constraints_in_force(surgery_interface):
    messages = "doctor-inform(name!=dr abara, language=english) / inform(fee>10) / inform(fee<80)"
    assert get_acts(send_messages(create_conversation(surgery_interface), messages), "nooffer") == [
        ["name", "!=dr abara"],
        ["language", "English"],
        ["fee", ">10"],
        ["fee", "<80"],
    ]


def test_constraints_of_a_linked_domain_outlast_any_doctor(surgery_interface):
    messages = "doctor-inform(fee>80) / appointment-inform(doctor=dontcare, day=friday)"
    assert get_acts(send_messages(create_conversation(surgery_interface), messages), "nooffer") == [
        ["day", "Friday"],
        ["doctor", "Dr Berg|Dr Costa"],
    ]


def test_other_matching_doctor_is_offered_if_the_first_has_no_appointment(surgery_interface):
    messages = "doctor-inform(fee>80) / appointment-inform(day=wednesday, time>=12:00)"
    reply = send_messages(create_conversation(surgery_interface), messages)
    assert ["doctor", "Dr Berg"] in get_acts(reply, "nooffer") and get_names(reply) == ["A4"]


def test_read_back_and_change_respect_an_exclusion(surgery_interface):
    conversation = create_conversation(surgery_interface)
    reply = send_messages(conversation, "appointment-inform(visit=follow-up, day=monday)")
    assert reply.pending.booking.name == "A1"
    [booking] = send_messages(conversation, "inform(doctor!=dr abara) / yes").bookings
    assert booking.name == "A2"
    assert send_messages(conversation, "inform(time<12:00)").pending.booking.name == "A3"


@pytest.mark.parametrize(
    ("request_acts", "constraint", "slot"),
    [
        (PREZZO, "people>=4", "people"),
        (PREZZO, "day=saturday|sunday", "day"),
        (f"{TRAIN}, inform(people=2)", "day!=monday", "day"),
        ("taxi-inform(departure=a, destination=b, leaveAt=17:00)", "leaveAt<16:00", "leaveAt"),
    ],
)
def test_required_slot_needs_one_value_and_loses_the_old(interface, request_acts, constraint, slot):
    reply = send_messages(create_conversation(interface), f"{request_acts} / inform({constraint})")
    assert "one exact value" in reply.text and reply.pending is None
    assert get_acts(reply, "request") == [[slot, "?"]]


@pytest.mark.parametrize(
    ("act", "intent"),
    [
        ("inform(stars=4)", "cannot_apply"),
        ("inform(food<thai)", "cannot_apply"),
        ("unsupported(a sea view)", "unsupported"),
    ],
)
def test_inapplicable_constraint_is_reported_and_the_others_apply(interface, act, intent):
    reply = create_conversation(interface).send_message(f"restaurant-inform(food=korean), {act}")
    assert get_acts(reply, intent) and get_names(reply) == ["little seoul"]


def test_single_domain_constraint_must_leave_one_value(bikes_interface):
    conversation = create_conversation(bikes_interface)
    reply = conversation.send_message("inform(days<3)")
    assert "one exact value" in reply.text and get_acts(reply, "values") == [["days", "1|2"]]
    conversation.send_message("select(2)")
    assert conversation.context.constraints == {"bikes": {"days": "2"}}
    conversation.send_message("inform(days<2)")
    assert conversation.context.constraints == {"bikes": {"days": "1"}}


def test_last_of_two_values_for_a_taxi_slot_applies(interface):
    acts = "taxi-inform(departure=prezzo, destination=ely, leaveAt=17:00, leaveAt=unknown)"
    reply = create_conversation(interface).send_message(acts)
    assert get_acts(reply, "request") == [["leaveAt", "?"]] and reply.pending is None


def test_no_match_lists_the_values_that_would_match(surgery_interface):
    conversation = create_conversation(surgery_interface)
    reply = conversation.send_message("appointment-inform(doctor=dr berg, day=friday)")
    assert get_acts(reply, "values") == [["day", "Monday|Wednesday"], ["doctor", "Dr Abara"]]
    reply = conversation.send_message("inform(day=monday, time=<10:00)")
    assert get_acts(reply, "values")[0] == ["time", "11:00|14:00"]
    assert get_names(conversation.send_message("select(1)")) == ["A3"]


def test_question_after_a_failed_search_is_about_the_last_offer(surgery_interface):
    messages = "doctor-inform(specialty=cardiology) / inform(fee<50) / request(phone)"
    reply = send_messages(create_conversation(surgery_interface), messages)
    assert reply.text == "My earlier offer was Dr Berg. The phone number is 01632 960702."


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("appointment-inform(doctor!=dr costa, day=wednesday)", ["A5"]),
        ("doctor-inform(fee<50) / appointment-inform(day=monday)", []),
    ],
)
def test_inherited_doctor_gives_way_to_new_constraints(surgery_interface, message, expected):
    messages = f"doctor-inform(language=english) / appointment-inform(day=monday) / {message}"
    reply = send_messages(create_conversation(surgery_interface), messages)
    assert get_names(reply) == expected and "Abara" not in reply.text
