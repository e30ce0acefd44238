"""The simulated user's sentences: the corpus filter, the grammar, and their fit to the context."""

import json
import tomllib
import zipfile
from random import Random

import pytest

from convlab_bpl.data.multiwoz_dialogues import Span, UserTurn, read_user_turns
from convlab_bpl.envs.text.corpus_sentences import MIN_TEMPLATE_COUNT, CorpusSentences
from convlab_bpl.envs.text.speaker import Speaker
from convlab_bpl.envs.text.written_sentences import (
    GRAMMAR_FILE,
    DomainSlots,
    Situation,
    WrittenSentences,
)
from convlab_bpl.errors import InputError
from convlab_bpl.language.approval import is_approval

DOMAINS = {"boat": DomainSlots(("day", "hours"), ("seats",)), "museum": DomainSlots()}
CORPUS_SLOTS = {"area": "Area", "stay": "Stay", "people": "People", "pricerange": "Price"}


def make_turn(text, requests=(), unlabelled=None, **values):
    """Return a hotel turn. A value is a token of `text`, or a pair of the value and its token."""
    acts, spans, belief = [["Request", "Hotel", slot, "?"] for slot in requests], [], {}
    for slot, value in values.items():
        belief[slot], token = (value, value) if isinstance(value, str) else value
        acts.append(["Inform", "Hotel", CORPUS_SLOTS[slot], belief[slot]])
        index = text.split().index(token)
        spans.append(Span(acts[-1], index, index + 1))
    return UserTurn("1", 0, text, acts, spans, "", [], {"hotel": belief | (unlabelled or {})})


def sample_corpus(task, turn, situation, **values):
    corpus = CorpusSentences(task, [turn] * MIN_TEMPLATE_COUNT)
    acts = [["inform", "hotel", *pair] for pair in values.items()]
    return corpus.sample_sentence(acts, situation, Random(0))


def sample_texts(acts, known_domain="", questions=(), split="validation"):
    speaker = Speaker(WrittenSentences(split, DOMAINS), None)
    return {
        speaker.sample_message(acts, known_domain, questions, Random(i)).text for i in range(80)
    }


def test_corpus_sentence_gets_new_values_and_loses_its_leading_yes(multiwoz):
    turn = make_turn(
        "Yes , I 'd like a cheap hotel in the north .", pricerange="cheap", area="north"
    )
    text = sample_corpus(multiwoz, turn, Situation(True), pricerange="expensive", area="east")
    assert text == "I'd like an expensive hotel in the east."


@pytest.mark.parametrize(
    "turn",
    [
        make_turn("A cheap hotel in the north .", area="north"),
        make_turn("A lavish hotel in the north .", area="north", unlabelled={"stars": "5"}),
        make_turn("In the north . What is the phone number ?", area="north"),
        make_turn("In the north , and then I need a train .", area="north"),
        make_turn("In the north , please .", ["Post"], area="north"),
        make_turn("Not in the north .", area="north"),
        make_turn("Is it in the north ?", area="north"),
        make_turn("Book one in the north .", area="north"),
        make_turn("In the same area .", area=("north", "same")),
    ],
    ids=lambda turn: turn.text,
)
def test_filter_drops_a_sentence_that_differs_from_its_acts(multiwoz, turn):
    corpus = CorpusSentences(multiwoz, [turn, make_turn("In the north .", area="north")])
    assert (corpus.turn_count, corpus.template_count) == (2, 1)


def test_corpus_sentence_must_fit_its_context(multiwoz):
    turn = make_turn("It will be 3 , please .", stay="3")
    assert sample_corpus(multiwoz, turn, Situation(False, ["stay"]), stay="5") == (
        "It will be 5, please."
    )
    for situation in (
        Situation(False),
        Situation(False, ["stay", "people"]),
        Situation(True, ["stay"]),
    ):
        assert sample_corpus(multiwoz, turn, situation, stay="5") is None


def test_paraphrase_keeps_its_value(multiwoz):
    turn = make_turn("A moderately priced hotel .", pricerange=("moderate", "moderately"))
    assert sample_corpus(multiwoz, turn, Situation(True), pricerange="cheap") is None
    assert sample_corpus(multiwoz, turn, Situation(True), pricerange="moderate") == (
        "A moderately priced hotel."
    )


@pytest.mark.parametrize("split", ["validation", "test"])
@pytest.mark.parametrize(
    "act",
    [
        ["inform", "boat", "none", "none"],
        ["inform", "boat", "kind", "kayak"],
        ["inform", "boat", "kind", "dontcare"],
        ["inform", "boat", "hours", "2"],
        ["inform", "boat", "notbook", "none"],
        ["request", "boat", "parking", "?"],
        ["reqalts", "boat", "later", "none"],
        ["cancel", "boat", "none", "none"],
    ],
    ids=" ".join,
)
def test_new_domain_is_named(act, split):
    assert all("boat" in text for text in sample_texts([act], "museum", split=split))


def test_bare_answer_requires_its_question():
    acts, question = [["inform", "boat", "hours", "4"]], ["request", "boat", "hours", "?"]
    assert "4." in sample_texts(acts, "boat", [question])
    assert all("hours" in text for text in sample_texts(acts, "boat"))
    assert all(
        "hours" in text
        for text in sample_texts(acts, "boat", [question, ["request", "boat", "day", "?"]])
    )


def test_bound_is_in_words():
    texts = sample_texts([["inform", "boat", "seats", ">=4"]], "boat")
    assert "I'd like one with at least 4 seats." in texts
    assert all("at least 4" in text or "4 or more" in text for text in texts)


def test_halves_share_no_sentence():
    turns = tomllib.loads(GRAMMAR_FILE.read_text(encoding="utf-8"))["turns"]
    del turns["approve_plainly"]
    assert all(not set(entries[::2]) & set(entries[1::2]) for entries in turns.values())
    acts = [["inform", "boat", "kind", "kayak"], ["request", "boat", "pier", "?"]]
    assert not sample_texts(acts) & sample_texts(acts, split="test")


@pytest.mark.parametrize("action", ["book", "cancel"])
def test_plain_yes_is_an_approval(action):
    turns = tomllib.loads(GRAMMAR_FILE.read_text(encoding="utf-8"))["turns"]
    assert all(is_approval(text, action, "boat") for text in turns["approve_plainly"])


def test_reader_pairs_a_user_turn_with_the_preceding_system_turn(tmp_path):
    state = {"hotel": {"semi": {"area": "north", "name": "not mentioned"}, "book": {"booked": []}}}
    log = [
        {"text": "Hello .", "dialog_act": {}, "span_info": []},
        {"text": "Where ?", "dialog_act": {"Hotel-Request": [["Area", "?"]]}, "metadata": {}},
        {
            "text": "The north .",
            "dialog_act": {"Hotel-Inform": [["Area", "north"]]},
            "span_info": [["Hotel-Inform", "Area", "north", 1, 1]],
        },
        {"text": "OK .", "dialog_act": {}, "metadata": state},
    ]
    with zipfile.ZipFile(tmp_path / "val.json.zip", "w") as archive:
        archive.writestr("val.json", json.dumps({"A1": {"goal": {}, "log": log}}))
    act, question = ["Inform", "Hotel", "Area", "north"], ["Request", "Hotel", "Area", "?"]
    assert read_user_turns(tmp_path / "val.json.zip")[1] == UserTurn(
        "A1",
        1,
        "The north .",
        [act],
        [Span(act, 1, 2)],
        "Where ?",
        [question],
        {"hotel": {"area": "north"}},
    )
    (tmp_path / "other.json").write_text("[1]")
    with pytest.raises(InputError, match="expected ConvLab-2's MultiWOZ dialogues"):
        read_user_turns(tmp_path / "other.json")
