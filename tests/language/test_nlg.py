"""The NLG's sentences on MultiWOZ and on task files. The expected sentences are model-written."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convlab_bpl.language.nlg.notices import NOTICES
from convlab_bpl.language.nlg.phrases import PhraseFormatter
from convlab_bpl.language.nlg.system import SystemNLG
from convlab_bpl.language.nlg.user import UserNLG
from convlab_bpl.language.nlg.words import format_count, format_domain, format_slot
from convlab_bpl.language.nlu.base import DOMAIN_INTENTS, GENERAL_INTENTS
from convlab_bpl.tasks import open_task


def make_acts(intent, domain, *pairs):
    return [[intent, domain, *pair.split("=", 1)] for pair in pairs]


@pytest.mark.parametrize(
    ("domain", "pairs", "expected"),
    [
        ("restaurant", ["food=seafood"], "a restaurant serving seafood"),
        ("restaurant", ["food=fish"], "a restaurant serving fish"),
        ("restaurant", ["food=thai|vegan"], "a restaurant serving Thai food or vegan food"),
        ("restaurant", ["food=!=pizza"], "a restaurant not serving pizza"),
        (
            "restaurant",
            ["price=>20", "price=<=30"],
            "a restaurant costing over 20 euros, costing at most 30 euros",
        ),
        ("boat", ["seats=>=4"], "a boat with at least 4 seats"),
        ("boat", ["seats=1", "hours=4"], "a boat for 4 hours, with 1 seat"),
        ("boat", ["pier=!=north pier"], "a boat whose pier is not north pier"),
        ("museum", ["opens=<10:00"], "a museum opening before 10:00"),
        ("museum", ["opens=09:00-11:00"], "a museum opening between 09:00 and 11:00"),
        ("museum", ["area=dontcare"], "a museum in any area"),
        (
            "flats",
            ["is_furnished=no", "hasGarden=yes"],
            "a flat that is not furnished, with garden",
        ),
    ],
)
def test_search_phrase_on_task_file(town, domain, pairs, expected):
    pairs = [tuple(pair.split("=", 1)) for pair in pairs]
    assert PhraseFormatter(town).format_search(domain, pairs) == expected


@pytest.mark.parametrize(
    ("acts", "expected"),
    [
        (make_acts("inform", "boat", "name=Grebe", "seats=2"), "Grebe has 2 seats."),
        (
            make_acts("inform", "museum", "opens=09:00", "fee=free"),
            "It opens at 09:00. It is free.",
        ),
        (
            make_acts(
                "inform", "appointment", "name=S104", "time=09:00", "day=monday", "doctor=dr li"
            ),
            "Appointment S104 is with Dr Li on Monday at 09:00.",
        ),
        (
            make_acts("confirm_book", "boat", "name=Grebe", "day=friday", "hours=4"),
            "Shall I book Grebe on Friday for 4 hours?",
        ),
        (
            make_acts("request", "boat", "hours=?"),
            "How many hours would you like? You can choose 1 hour, 2 hours or 4 hours.",
        ),
        (
            make_acts("option", "boat", "name=Grebe", "seats=2", "name=Dipper", "seats=1"),
            "You can choose Grebe with 2 seats or Dipper with 1 seat.",
        ),
        (make_acts("request", "boat", "seats=?"), "How many seats would you like?"),
        (
            make_acts("nooffer", "appointment", "doctor=!=dr iyer", "day=monday"),
            "Sorry, there is no appointment on Monday, and not with Dr Iyer.",
        ),
        (
            make_acts("help", "boat", "kind=none", "pier=none")
            + make_acts("help", "museum", "area=none"),
            "I can find a boat by kind or pier; a museum by area.",
        ),
        (make_acts("cancel", "boat", "none=none"), "Your boat booking is cancelled."),
    ],
)
def test_system_turn_on_task_file(town, acts, expected):
    assert SystemNLG(town).generate_utterance(acts) == expected


@pytest.mark.parametrize(
    ("acts", "expected"),
    [
        (
            make_acts("nooffer", "hotel", "type=!=guesthouse", "stars=>=3"),
            "Sorry, there is no hotel that is not a guesthouse, with at least 3 stars.",
        ),
        (
            make_acts("nooffer", "train", "leaveAt=06:00", "leaveAt=<09:00"),
            "Sorry, there is no train leaving at 06:00 or later, leaving before 09:00.",
        ),
        (
            make_acts("inform", "restaurant", "name=little seoul")
            + make_acts("book", "restaurant", "name=little seoul", "people=2", "ref=AB12"),
            "I have booked Little Seoul for 2 people. Your reference is AB12.",
        ),
        (
            make_acts("inform", "hotel", "name=el shaddai", "stars=0", "name=kirkwood house"),
            "El Shaddai has 0 stars. I suggest Kirkwood House.",
        ),
        (
            make_acts("inform", "train", "destination=ely", "departure=cambridge", "day=friday"),
            "The train goes from Cambridge to Ely and runs on Friday.",
        ),
        (
            make_acts("select", "restaurant", "name=prezzo", "name=cotto"),
            "Would you like Prezzo or Cotto?",
        ),
        (
            make_acts("inform", "hotel", "stars=4", "internet=yes", "parking=no"),
            "It has 4 stars, internet and no parking.",
        ),
        (make_acts("request", "hotel", "parking=?"), "Do you need one with parking?"),
        (make_acts("nobook", "hotel", "day=friday"), "Sorry, I cannot book the hotel on Friday."),
    ],
)
def test_system_turn_on_multiwoz(multiwoz, acts, expected):
    assert SystemNLG(multiwoz).generate_utterance(acts) == expected


def test_labels_and_plurals():
    assert [format_slot(slot) for slot in ("opens", "Price (Euros)", "maxSpeed")] == [
        *("opening time", "price", "max speed")
    ]
    domains = ("bus", "classes", "galleries", "movies", "tennis")
    assert list(map(format_domain, domains)) == ["bus", "class", "gallery", "movie", "tennis"]
    assert [format_count("2", noun) for noun in ("bus", "gallery")] == ["2 buses", "2 galleries"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_acts_are_rendered_without_an_error(multiwoz, data):
    # A `reason` is the text of a booking back end.
    notices = [intent for intent in NOTICES if intent != "reason"]
    system_intents = [*notices, "inform", "request", "nooffer", "unclear", "option", "help"]
    is_system = data.draw(st.booleans())
    act = st.tuples(
        st.sampled_from(system_intents if is_system else [*DOMAIN_INTENTS, *GENERAL_INTENTS]),
        st.sampled_from(multiwoz.ontology.domains),
        st.sampled_from([*multiwoz.ontology.slots, "none", "ref", "choice", "other"]),
        st.sampled_from(["none", "dontcare", "3", "{0}", "<09:00", "!=a|b", "2-3", "", "<", "\\1"]),
    )
    acts = [list(fields) for fields in data.draw(st.lists(act, min_size=1, max_size=3))]
    nlg = SystemNLG(multiwoz)
    text = (nlg if is_system else UserNLG(nlg.phrases)).generate_utterance(acts)
    assert text[0].isupper() and text[-1] in ".?"


def test_single_domain_refusal_has_subject(bikes):
    text = SystemNLG(bikes).generate_utterance(make_acts("nooffer", "bikes", "size=large"))
    assert text == "Sorry, there is nothing in size large."


def test_list_cell_is_enumerated():
    nlg = SystemNLG(open_task(str(Path(__file__).parents[2] / "examples/clinic/clinic.toml")))
    acts = make_acts("inform", "doctor", "name=Dr Adeyemi", "language=English;Yoruba")
    assert nlg.generate_utterance(acts) == "Dr Adeyemi speaks English and Yoruba."
