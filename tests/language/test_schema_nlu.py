"""The built-in NLU at the level of user acts. The sentences are model-written."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convlab_bpl.core.act_format import parse_acts
from convlab_bpl.errors import InputError
from convlab_bpl.language.nlu import classifier
from convlab_bpl.language.nlu.base import DOMAIN_INTENTS, GENERAL_INTENTS, DialogueContext
from convlab_bpl.language.nlu.example_reader import read_examples
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.language.nlu.ridge import RidgeClassifier
from convlab_bpl.tasks import open_task

SHOP_FILES = {
    "shop.toml": """
[domains.laptop]
table = "laptops.csv"
constraints = ["maker", "memory", "price", "width"]
requests = ["weight"]
ranges = ["memory", "price", "width"]

[domains.doctor]
table = "doctors.csv"
constraints = ["specialty", "day", "time"]
ranges = ["time"]
""",
    "laptops.csv": "name,maker,memory,price,weight,width\n"
    "Fjord,Kesk,8GB,450 euros,1 kg,28\nMesa,Orlo,32GB,1500 euros,2 kg,41\n",
    "doctors.csv": "name,specialty,day,time\n"
    "Dr Abara,dermatology,wednesday,09:00\nDr Berg,cardiology,friday,15:00\n",
}


def make_context(domain="", requested_slots=(), offer="", **constraints):
    return DialogueContext(
        domain,
        list(requested_slots),
        constraints={domain: constraints} if domain else {},
        offers={domain: {"name": offer}} if offer else {},
    )


START = make_context()
HOTEL = make_context("hotel", offer="gonville hotel", stay="3")
BUDGET = make_context("hotel", ["pricerange"])
TABLE = make_context("restaurant", offer="prezzo", day="friday")
TRAIN = make_context("train")
DINNER = make_context("restaurant", offer="Tre Gatti")
LAPTOP = make_context("laptop", offer="Fjord")

# The task, the context, the message and the expected acts.
CASES = [
    # Times, numbers and bounds
    ("multiwoz", TABLE, "at 12 noon", "inform(time=12:00)"),
    ("multiwoz", TABLE, "seven oh five pm", "inform(time=19:05)"),
    ("multiwoz", TABLE, "an hour before 8pm", "inform(time=19:00)"),
    ("multiwoz", START, "a train leaving between 6 and 9pm", "train-inform(leaveAt=18:00-21:00)"),
    ("multiwoz", TRAIN, "leaving before 9:00", "inform(leaveAt=<09:00)"),
    ("multiwoz", HOTEL, "at least 3 stars", "inform(stars=>=3)"),
    ("multiwoz", TRAIN, "Tuesday, leaving after 00:40", "inform(day=tuesday, leaveAt=00:40)"),
    ("multiwoz", HOTEL, "the day after Friday", "inform(day=saturday)"),
    ("multiwoz", HOTEL, "add 2 more nights", "inform(stay=5)"),
    ("multiwoz", HOTEL, "2 adults and a child", "inform(people=3)"),
    ("town", DINNER, "I'm not willing to spend more than 20 euros", "inform(price=<=20)"),
    ("town", DINNER, "30 euros at most", "inform(price=<=30)"),
    ("shop", LAPTOP, "under eight hundred", "inform(price=<800)"),
    ("shop", LAPTOP, "under 1'200", "inform(price=<1200)"),
    ("shop", LAPTOP, "over 500 and under 700", "inform(price=>500, price=<700)"),
    ("shop", LAPTOP, "under 1000 euros, at least 16GB", "inform(price=<1000, memory=>=16)"),
    ("shop", LAPTOP, "under 900 dollars", "unsupported(none=under 900 dollars)"),
    ("shop", START, "Wednesday before 10", "doctor-inform(day=wednesday, time=<10:00)"),
    (
        "multiwoz",
        HOTEL,
        "a cheap one with a sauna",
        "inform(pricerange=cheap), unsupported(none=sauna)",
    ),
    ("shop", LAPTOP, "I want the lightest", "unsupported(none=lightest)"),
    ("town", START, "We'd like a free museum", "museum-inform(fee=free)"),
    ("shop", LAPTOP, "35cm at most", "inform(width=<=35)"),
    ("shop", LAPTOP, "under half a metre", "inform(width=<50)"),
    ("shop", LAPTOP, "wider than 30", "inform(width=>30)"),
    ("shop", LAPTOP, "under 3 litres", "unsupported(none=under 3 litres)"),
    ("multiwoz", HOTEL, "make it 4 nights instead of 2", "inform(stay=4)"),
    ("multiwoz", make_context("hotel", ["stay"]), "only the one", "inform(stay=1)"),
    ("shop", LAPTOP, "between 30cm and 1 metre", "inform(width=30-100)"),
    ("shop", LAPTOP, "under 2 feet", "unsupported(none=under 2 feet)"),
    # A domain's noun as a type
    ("multiwoz", HOTEL, "I'm looking for a hotel", "inform()"),
    ("multiwoz", make_context("hotel", offer="el shaddai"), "a hotel please", "inform(type=hotel)"),
    # Endpoints
    ("multiwoz", START, "I'd like to eat in Cambridge", "restaurant-inform()"),
    (
        "multiwoz",
        DialogueContext(
            "hotel", constraints={"restaurant": {"name": "prezzo"}, "hotel": {"name": "el shaddai"}}
        ),
        "A taxi between the two. I want to leave the hotel by 10:00",
        "taxi-inform(departure=el shaddai, leaveAt=10:00, destination=prezzo)",
    ),
    # Negation
    ("multiwoz", HOTEL, "in the north, I won't bring my car", "inform(area=north)"),
    ("multiwoz", START, "lodging that is not a guest house", "hotel-inform(type=!=guesthouse)"),
    ("multiwoz", TABLE, "everything but pizza", "inform(food=!=italian)"),
    ("multiwoz", HOTEL, "that one is far too expensive", "inform(pricerange=cheap|moderate)"),
    ("multiwoz", HOTEL, "one without free parking", "inform(parking=no)"),
    ("shop", START, "any doctor but not Dr Berg", "doctor-inform(name=!=Dr Berg)"),
    ("town", DINNER, "Thai, I don't care about the area", "inform(food=thai, area=dontcare)"),
    # Paraphrases and typos
    ("multiwoz", BUDGET, "one that doesn't break the bank", "inform(pricerange=cheap)"),
    ("multiwoz", BUDGET, "our budget is rather tight", "inform(pricerange=cheap)"),
    ("multiwoz", BUDGET, "money's no object for us", "inform(pricerange=dontcare)"),
    ("multiwoz", HOTEL, "we are bringing the car", "inform(parking=yes)"),
    (
        *("multiwoz", START, "wanna grab a curry somewhere central"),
        "restaurant-inform(food=indian, area=centre)",
    ),
    (
        *("multiwoz", START, "chep restarant in the nrth"),
        "restaurant-inform(pricerange=cheap, area=north)",
    ),
    ("town", START, "a fish restaurant", "restaurant-inform(food=seafood)"),
    ("town", START, "a canoe", "boat-inform()"),
    ("town", START, "I'd like to see some paintings", "museum-inform(topic=art)"),
    ("town", START, "a boat for 4 people", "boat-inform(seats=>=4)"),
    ("town", make_context("boat", ["hours"]), "for an hour", "inform(hours=1)"),
    ("shop", START, "I keep getting chest pain", "doctor-inform(specialty=cardiology)"),
    ("town", START, "Could you get me a taxi?", "general-unsupported(none=taxi)"),
    ("shop", LAPTOP, "Which makers do you do?", "options(maker=none)"),
    # No preference
    ("multiwoz", TRAIN, "The departure time is unimportant", "inform(leaveAt=dontcare)"),
    ("multiwoz", make_context("hotel", ["parking"]), "it needn't", "inform(parking=dontcare)"),
    ("multiwoz", BUDGET, "that doesn't really bother us", "inform(pricerange=dontcare)"),
    ("multiwoz", BUDGET, "oh, we're easy", "inform(pricerange=dontcare)"),
    (
        "multiwoz",
        make_context("train", ["leaveAt"]),
        "whenever, really",
        "inform(leaveAt=dontcare)",
    ),
    ("multiwoz", HOTEL, "I don't much care", "inform()"),
    (
        *("multiwoz", make_context("train", ["leaveAt", "arriveBy"])),
        *("the departure time doesn't matter to me", "inform(leaveAt=dontcare)"),
    ),
    # Questions
    ("multiwoz", START, "Where would the nearest police station be?", "police-request(address)"),
    ("town", DINNER, "What is their number, and where are they based?", "request(phone, address)"),
    ("town", DINNER, "Which part of town is it in?", "request(area)"),
    ("town", make_context("museum", offer="Print Room"), "Is that one free?", "request(fee)"),
    ("shop", LAPTOP, "Is it very heavy?", "request(weight)"),
    # Steering
    ("multiwoz", HOTEL, "let's go back to your first one", "select(none=1)"),
    ("multiwoz", TABLE, "oh, just forget about that hotel", "hotel-forget()"),
    ("multiwoz", HOTEL, "Which options have I got?", "options()"),
    ("multiwoz", START, "help, how does it work?", "general-help()"),
    ("multiwoz", HOTEL, "let me talk with a human", "general-handoff()"),
    ("multiwoz", TABLE, "Sorry, Monday instead", "inform(day=monday)"),
    ("multiwoz", TABLE, "cancel booking K7M2QX9BTD", "cancel(ref=k7m2qx9btd)"),
    ("multiwoz", TABLE, "cancel 6RVZNRVFGF", "cancel(ref=6rvznrvfgf)"),
    ("multiwoz", HOTEL, "I do n't care about the area .", "inform(area=dontcare)"),
]


@pytest.fixture(scope="module")
def get_nlu(multiwoz, town, tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    for name, text in SHOP_FILES.items():
        (directory / name).write_text(text)
    tasks = {"multiwoz": multiwoz, "town": town, "shop": open_task(directory / "shop.toml")}
    return cache(lambda task, name="encoder": load_nlu(tasks[task], name))


@pytest.mark.parametrize(("task", "context", "text", "expected"), CASES, ids=[c[2] for c in CASES])
def test_message_is_parsed_to_expected_acts(get_nlu, task, context, text, expected):
    assert get_nlu(task).parse_utterances([text], [context]) == [
        parse_acts(expected, context.domain)
    ]


def test_results_do_not_depend_on_batch_or_thread(get_nlu):
    nlu = get_nlu("multiwoz")
    contexts, texts = zip(*(case[1:3] for case in CASES if case[0] == "multiwoz"), strict=True)
    nlu._classifier._cache.clear()
    batch = nlu.parse_utterances(texts, contexts)
    nlu._classifier._cache.clear()
    with ThreadPoolExecutor(4) as pool:
        singles = pool.map(lambda t, c: nlu.parse_utterances([t], [c])[0], texts, contexts)
    assert list(singles) == batch


WORDS = "not or and , . from to the same hotel taxi cheap 3 19:00 Ely wifi area book if food é 中"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS.split())).map(" ".join) | st.text(), st.booleans())
def test_any_text_gives_well_formed_acts(get_nlu, text, is_first):
    [acts] = get_nlu("multiwoz").parse_utterances([text], [START if is_first else HOTEL])
    assert all(len(act) == 4 and all(act) for act in acts)
    assert {act[0] for act in acts} <= {*GENERAL_INTENTS, *DOMAIN_INTENTS}


def test_rules_nlu_does_not_import_transformers():
    program = """
import sys
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.tasks import open_task
nlu = load_nlu(open_task("examples/town/town.toml"), "rules")
print(nlu.parse_utterances(["a restaurant, but not Thai"], [DialogueContext()]))
print("transformers" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output == "[[['inform', 'restaurant', 'food', '!=thai']]]\nFalse\n"


def test_missing_encoder_raises_input_error(town, tmp_path):
    with pytest.raises(InputError, match="--nlu rules"):
        load_nlu(town, f"encoder:{tmp_path}")


def test_classifier_is_fitted_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    examples, fit_counts = read_examples()[::50], []
    monkeypatch.setenv("CONVLAB_BPL_CACHE", str(tmp_path))
    monkeypatch.setattr(classifier, "read_examples", lambda: fit_counts.append(1) or examples)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(classifier.ClauseClassifier, [None, None]))
    assert len(fit_counts) == 1
    [path] = tmp_path.glob("nlu/*.safetensors")
    path.write_bytes(path.read_bytes()[:100])
    classifier.ClauseClassifier(None)
    assert len(fit_counts) == 2


def test_ridge_classifier_omits_default_label():
    features, labels = [["a"], ["b"], ["c"]], [{"role": "first"}, {"role": "second"}, {}]
    model = RidgeClassifier.fit_weights(features, np.zeros((3, 0)), labels)
    assert model.predict_labels(features[::-1], np.zeros((3, 0))) == labels[::-1]
