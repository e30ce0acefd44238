"""`BPLNLU` and `BPLNLG` in ConvLab-2. The sentences are model-written."""

import copy
import pickle

import pytest
from helpers import require_convlab2

require_convlab2()

from convlab2.dialog_agent import PipelineAgent
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.nlg import NLG
from convlab2.nlg.template.multiwoz import TemplateNLG
from convlab2.nlu import NLU
from sessions import create_session, run_dialogue

from convlab_bpl.convlab2 import BPLNLG, BPLNLU, CHECKOUT, BPLPolicy, BPLUserPolicy
from convlab_bpl.convlab2.backend import load_baseline
from convlab_bpl.convlab_common.randomness import seed_global_rngs
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.simulation.multi_domain.spaces.convlab2.names import SYSTEM_ACTS
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

pytestmark = pytest.mark.usefixtures("empty_directory")  # the tracker writes logs
GENERATORS = {"acts": lambda: None, "bpl": BPLNLG, "template": lambda: TemplateNLG(is_user=False)}


@pytest.fixture(scope="module")
def nlu():
    return BPLNLU()


def create_expert(space="summary"):
    return BPLPolicy(MultiWOZ(CHECKOUT, space).agent(get_expert_actions))


def join_acts(acts):
    return sorted("-".join(act) for act in acts)


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize(
    ("opening", "system_act", "answer", "expected"),
    [
        ("I need a train", "Request-Train-Dest-?", "Ely", "Inform-Train-Dest-ely"),
        ("I need a train", "Request-Train-Depart-?", "Ely", "Inform-Train-Depart-ely"),
        ("I need a hotel", "Request-Booking-Stay-?", "3", "Inform-Hotel-Stay-3"),
        ("I need a hotel", "Request-Booking-People-?", "3", "Inform-Hotel-People-3"),
        ("I need a hotel", "Request-Hotel-Area-?", "I don't mind", "Inform-Hotel-Area-dontcare"),
        (
            "I need a hotel",
            "Recommend-Hotel-Name-avalon",
            "I need a taxi from the hotel",
            "Inform-Taxi-Depart-avalon",
        ),
    ],
)
def test_context_is_recovered_from_history(nlu, generator, opening, system_act, answer, expected):
    nlg, acts = GENERATORS[generator](), [system_act.split("-")]
    for seed in range(5):
        with seed_global_rngs(seed):
            history = [opening, nlg.generate(acts) if nlg else acts]
        assert join_acts(nlu.predict(answer, history)) == [expected], history


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a hotel that is not a guesthouse", "Inform-Hotel-Type-hotel"),
        ("a restaurant that is not in the north", "Inform-Restaurant-none-none"),
        ("a train leaving before 9:00", "Inform-Train-none-none"),
        ("a train leaving between 6 and 9pm", "Inform-Train-Leave-18:00"),
        ("a hotel with at least 3 stars", "Inform-Hotel-Stars-3"),
        ("a hotel with more than 2 stars", "Inform-Hotel-none-none"),
        ("I need a hotel. I don't need parking", "Inform-Hotel-Parking-no"),
        ("How long does the train take?", "Request-Train-Time-?"),
    ],
)
def test_constraint_is_representable_or_omitted(nlu, empty_directory, tmp_path, text, expected):
    acts = nlu.predict(text)
    assert join_acts(acts) == [expected]
    RuleDST().update(acts)
    assert not list(tmp_path.glob("*.log"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not in the north", "Inform-Restaurant-Area-dontcare"),
        ("Not in the south", "Inform-Restaurant-Area-north"),
        ("In the south, not in the north", "Inform-Restaurant-Area-south"),
    ],
)
def test_negation_withdraws_only_excluded_value(nlu, text, expected):
    acts = nlu.predict(text, ["A restaurant in the north", "I suggest Hakka."])
    assert join_acts(acts) == [expected]


def test_copies_and_other_dialogues_do_not_change_result(nlu):
    history = ["I need a train", "Where are you going?"]
    nlu.predict("Ely", ["I need a train", "Where are you leaving from?"])
    for instance in (copy.deepcopy(nlu), pickle.loads(pickle.dumps(nlu)), nlu):
        assert join_acts(instance.predict("Ely", history)) == ["Inform-Train-Dest-ely"]
    assert isinstance(nlu, NLU) and isinstance(pickle.loads(pickle.dumps(BPLNLG())), NLG)


def test_pipeline_books_table(nlu):
    agent = PipelineAgent(nlu, RuleDST(), create_expert(), BPLNLG(), "sys")
    agent.response("Is there a restaurant called Prezzo?")
    reply = agent.response("Book it for two people on Friday at 6pm")
    assert reply == "I have booked Prezzo. Your reference is 00000022."


def assert_has_sentence(nlg, acts):
    text = nlg.generate(acts)
    assert text[0].isupper() and text[-1] in ".?" and "none" not in text.lower(), (acts, text)
    is_fallback = text == "What else can I do for you?"
    assert not is_fallback or all(act[0] == "reqmore" for act in acts), acts
    return text


def test_every_act_of_convlab2_spaces_has_sentence():
    """The actions of convlab2-500 are combinations of these."""
    nlg = BPLNLG()
    for domain, intent, slot, number in (name.split("-") for name in SYSTEM_ACTS):
        value = number if number in ("?", "none") else "12"
        text = assert_has_sentence(nlg, [[intent, domain, slot, value]])
        assert value != "12" or "12" in text or intent == "NoBook", (intent, domain, slot, text)


@pytest.mark.parametrize("name", ["summary", "convlab2", "convlab2-500", "rule"])
def test_every_turn_of_policy_has_sentence(name):
    policy = load_baseline("rule") if name == "rule" else create_expert(name)
    nlg, session = BPLNLG(), create_session(policy, BPLUserPolicy(seed=100))
    with seed_global_rngs(100):
        for acts in (acts for _ in range(15) for acts in run_dialogue(session)):
            assert_has_sentence(nlg, acts)


def test_booking_request_that_opens_a_domain_is_only_a_search(nlu):
    opening = "I need to book a train to Ely"
    assert join_acts(nlu.predict(opening, [])) == ["Inform-Train-Dest-ely"]
    context = [opening, [["Inform", "Train", "Leave", "09:50"]]]
    assert join_acts(nlu.predict("Please book it", context)) == ["Book-Train-none-none"]


def test_repeated_dontcare_for_a_booking_slot_declines_the_booking(nlu):
    question, answer = [["Request", "Train", "People", "?"]], "I don't care about the people"
    context = ["I need a train to Ely", question]
    assert join_acts(nlu.predict(answer, context)) == ["Inform-Train-People-dontcare"]
    assert "Inform-Train-NotBook-none" in join_acts(
        nlu.predict(answer, [*context, answer, question])
    )
