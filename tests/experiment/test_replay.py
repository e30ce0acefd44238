"""The `replay` command, which scores responses to the user turns of a corpus."""

import json
import zipfile
from pathlib import Path

import pytest
from helpers import get_published_path

from convlab_bpl.experiment.replay import REPLAY_SCORES, replay


def make_turn_pair(user, book, system, booked=()):
    state = {
        "semi": {"food": "italian", "area": "not mentioned"},
        "book": book | {"booked": booked},
    }
    return [
        {"text": "", "dialog_act": user, "metadata": {}},
        {"text": "", "dialog_act": system, "metadata": {"restaurant": state, "bus": {}}},
    ]


# Model-written. The system books without a time, and then ignores a request.
TURNS = [
    *make_turn_pair(
        {"Restaurant-Inform": [["Food", "italian"], ["People", "2"], ["Day", "friday"]]},
        {"people": "2", "day": "friday", "time": ""},
        {"Booking-Book": [["Ref", "X"]]},
    ),
    *make_turn_pair(
        {"Restaurant-Inform": [["Time", "19:00"]], "Restaurant-Request": [["Phone", "?"]]},
        {"people": "2", "day": "friday", "time": "19:00"},
        {"general-reqmore": [["none", "none"]]},
        booked=[{"reference": "X"}],
    ),
]


def get_counts(result):
    return [(result[name]["count"], result[name]["of"]) for name in REPLAY_SCORES]


@pytest.mark.parametrize("name", ["data.json", "corpus.zip"])
def test_each_score_counts_its_applicable_turns(cli, name):
    Path("data.json").write_text(json.dumps({"A.json": {"goal": {}, "log": TURNS}}))
    with zipfile.ZipFile("corpus.zip", "w") as archive:
        archive.write("data.json", "MultiWOZ_2.1/data.json")
        archive.writestr("MultiWOZ_2.1/hotel_db.json", "[]")
    corpus, rules = json.loads(cli("replay", "three-rules", "--corpus", name, "--json")[1])
    assert get_counts(corpus) == [(1, 1), (1, 1), (0, 1), (0, 1), (1, 2)]
    assert get_counts(rules) == [(0, 1), (1, 1), (1, 1), (1, 1), (0, 2)]
    assert "1.00 (1 of 1)" in cli("replay", "rule", "--corpus", name)[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "has no dialogue whose user turns have a dialog_act"),
        ('{"A": {"goal": {}, "log": [{"text": ""}, {"metadata": {}}]}}', "has no dialogue"),
        ('{"A": {"goal": {}, "log": [{}, {}]}}', "not laid out as in MultiWOZ 2.1"),
        ("{", "is not JSON"),
    ],
)
def test_corpus_without_labelled_turns_is_rejected(cli, content, message):
    Path("invalid.json").write_text(content)
    status, _, stderr = cli("replay", "rule", "--corpus", "invalid.json")
    assert status == 2 and "invalid.json" in stderr and message in stderr


def test_default_policy_handles_corpus_turns(trained):
    corpus, default = replay([trained], get_published_path("multiwoz/val.json.zip"))
    assert get_counts(corpus)[1:3] == [(815, 832), (77, 105)] and corpus["turns"] == 7_365
    incomplete_bookings, bookings, requests, answers, idle = (
        default[name]["ratio"] for name in REPLAY_SCORES
    )
    assert (
        incomplete_bookings == 0
        and 1 < bookings <= 1.15
        and requests >= 0.8
        and answers >= 0.87
        and idle <= 0.03
    )
