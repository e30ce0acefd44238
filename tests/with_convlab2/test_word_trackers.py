"""`BPLPolicy` on the states of ConvLab-2's word-level trackers."""

import copy
import json

import numpy as np
import pytest
from helpers import require_convlab2
from recording import RECORDED_STATES

require_convlab2()

from convlab2.dialog_agent import PipelineAgent
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.nlg.template.multiwoz import TemplateNLG
from word_trackers import Sumbt, Trade

from convlab_bpl.convlab2 import BPLPolicy, BPLUserPolicy
from convlab_bpl.convlab_common.randomness import seed_global_rngs

pytestmark = pytest.mark.usefixtures("empty_directory")


@pytest.mark.parametrize("tracker_class", [Trade, Sumbt])
def test_policy_succeeds_with_oracle_belief_and_keyword_requests(trained, tracker_class, request):
    tracker, user, evaluator = tracker_class(), BPLUserPolicy(seed=100), MultiWozEvaluator()
    system = PipelineAgent(None, tracker, BPLPolicy.from_pretrained(trained), None, "sys")
    nlg, successes = TemplateNLG(is_user=True), []
    for index in range(request.config.getoption("--dialogues")):
        user.init_session()
        system.init_session()
        evaluator.add_goal(user.get_goal())
        acts = user.predict([])
        while not user.is_terminated():
            evaluator.add_usr_da(acts)
            tracker.track_acts(acts)
            with seed_global_rngs(index):
                system_acts = system.response(nlg.generate(acts))
            evaluator.add_sys_da(system_acts)
            acts = user.predict(system_acts)
        successes.append(evaluator.task_success())
    print(f"{tracker_class.__name__}: {np.mean(successes):.3f}")
    assert np.mean(successes) >= 0.95


def record_states(tracker, *turns):
    """Return the state after each turn, which is the input and a word-level network's output."""
    tracker.init_session()
    states = []
    for user_input, true_belief in turns:
        tracker.true_belief, tracker.state["user_action"] = true_belief, user_input
        states.append(copy.deepcopy(tracker.update(user_input)))
    return states


def test_recorded_states_match_trackers(request):
    food, area = {("restaurant", "food"): "italian"}, {("hotel", "area"): "north"}
    two_phones = [
        ("i want italian food", food),
        ("what is the phone ?", food),
        ("and a place to stay in the north", food | area),
        ("what is the phone ?", food | area),
    ]
    booking_slots = {("restaurant", "book people"): "2", ("restaurant", "book day"): "friday"}
    spurious_value = [
        ("italian food , for 2 on friday", {("attraction", "area"): "east"} | food | booking_slots),
        ("at 19:00", {("attraction", "area"): "none", ("restaurant", "book time"): "19:00"}),
        ("thank you", {}),
    ]
    variant_acts = [
        ("Hotel", "Parking", "none"),
        ("Hotel", "Parking", "free"),
        ("Hotel", "Name", "alexander b&b"),
        ("Hotel", "Price", "cheap|moderate"),
        ("Attraction", "Type", "multiple sports"),
    ]
    states = {
        "TRADE two phones": record_states(Trade(), *two_phones),
        "SUMBT two phones": record_states(Sumbt(), *two_phones),
        "SUMBT stray value": record_states(Sumbt(), *spurious_value),
        **{
            f"RuleDST {act[2]}": record_states(RuleDST(), ([["Inform", *act]], {}))
            for act in variant_acts
        },
    }
    if request.config.getoption("--record"):
        RECORDED_STATES.write_text(json.dumps(states) + "\n")
    assert states == json.loads(RECORDED_STATES.read_text())
