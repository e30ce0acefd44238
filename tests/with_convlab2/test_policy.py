"""`BPLPolicy` in ConvLab-2's pipelines, sessions and environments."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import BOOKING_GOAL, PIZZA, TABLE, require_convlab2, sample_seeds
from hypothesis import given
from hypothesis import strategies as st

require_convlab2()

from convlab2.dialog_agent import PipelineAgent
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.nlg.template.multiwoz import TemplateNLG
from convlab2.policy import Policy
from convlab2.util.analysis_tool.analyzer import Analyzer
from convlab2.util.multiwoz.state import default_state
from sessions import create_agents, create_environment, create_session, run_dialogue, run_episode

from convlab_bpl.convlab2 import BPLPolicy, BPLUserPolicy
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.presets import list_presets
from convlab_bpl.experiment.run import train
from convlab_bpl.policies import load_policy, serialize_policy
from convlab_bpl.policies.torch_network import TorchNetwork
from convlab_bpl.policies.torch_policy import TorchPolicy
from convlab_bpl.simulation.base import NoiseChannel

pytestmark = pytest.mark.usefixtures("empty_directory")


@pytest.fixture(scope="module")
def policy(trained):
    return BPLPolicy.from_pretrained(trained)


def generate_goals(user, domains):
    """Yield ConvLab-2's goals. It has no seven-domain goals, so those merge single-domain ones."""
    while True:
        user.init_session()
        goal = user.get_goal() | {"domain_ordering": list(user.goal.domains)}
        while domains == "7" and len(goal) < 8:
            user.init_session()
            if len(user.goal.domains) == 1:
                goal = user.get_goal() | goal
                goal["domain_ordering"] = list(
                    dict.fromkeys(goal["domain_ordering"] + [*user.goal.domains])
                )
        if domains in ("all", str(len(goal) - 1)):
            yield goal


@pytest.mark.parametrize("domains", ["1", "3", "7", "all"])
def test_session_success_matches_builtin_simulator(tmp_path, domains, request):
    run = train(Config.load(domains=domains, evaluations=1), tmp_path / "run").path
    session, successes = create_session(BPLPolicy.from_pretrained(run), BPLUserPolicy(seed=0)), []
    goals = generate_goals(BPLUserPolicy(seed=1), domains)
    for _ in range(request.config.getoption("--dialogues")):
        run_dialogue(session, ini_goal=next(goals))
        successes.append(session.evaluator.task_success())
    builtin_success = compare([run])[0]["success"]
    print(f"{domains}: {np.mean(successes):.3f} in ConvLab-2, {builtin_success:.3f} built in")
    assert np.mean(successes) == pytest.approx(builtin_success, abs=0.02)


def test_acts_are_equal_in_session_and_in_environment_without_init_session(policy):
    assert isinstance(policy, Policy)
    session = create_session(policy, BPLUserPolicy(seed=3))
    expected = [run_dialogue(session) for _ in range(25)]
    user = BPLUserPolicy(seed=3)
    user.init_session()  # as BiSession's constructor does
    env = create_environment(user)
    assert [run_episode(env, policy.predict)[0] for _ in range(25)] == expected


def test_repeated_first_turn_starts_new_dialogue(policy, tmp_path):
    (tmp_path / "goals.json").write_text(json.dumps([BOOKING_GOAL]))
    env = create_environment(BPLUserPolicy(goals=tmp_path / "goals.json"))
    first, second = (run_episode(env, policy.predict)[0] for _ in range(2))
    assert first == second


def test_analyzer_evaluates_policy(policy):
    system, user = create_agents(policy, BPLUserPolicy(seed=0))
    complete, success, *_ = Analyzer(user).comprehensive_analyze(system, "bpl", 20)
    assert complete >= 0.9 and success >= 0.9


def test_template_nlg_generates_every_turn(policy):
    session = create_session(policy, BPLUserPolicy(domains="1-7", seed=0))
    nlg = TemplateNLG(is_user=False)
    sentences = [nlg.generate(acts) for _ in range(30) for acts in run_dialogue(session)]
    assert all(sentence and "#" not in sentence for sentence in sentences)


def test_booking_applies_to_its_domain_after_domain_switch(policy):
    session = create_session(policy, BPLUserPolicy(seed=0))
    hotel = {"info": {"area": "north"}, "reqt": ["phone"]}
    run_dialogue(session, ini_goal={"hotel": hotel, "restaurant": {"info": PIZZA, "book": TABLE}})
    assert session.evaluator.booked["restaurant"]["name"] == PIZZA["name"]
    assert not session.evaluator.booked["hotel"]


def test_policy_reads_word_level_tracker_state(policy):
    state = default_state() | {"user_action": "what is the phone number of pizza hut?"}
    state["belief_state"]["restaurant"]["semi"] |= PIZZA | {"area": "not mentioned"}
    state["request_state"] = {"restaurant": {"phone": 0}}
    assert ["Inform", "Restaurant", "Phone", "01223323737"] in policy.predict(state)


ACTS = st.tuples(
    st.sampled_from(["Inform", "Request", "inform", "thank", "bye", "Select"]),
    st.sampled_from(["Hotel", "Train", "Taxi", "Police", "Hospital", "general", "Booking", "unk"]),
    st.sampled_from(
        ["Name", "Area", "Day", "Leave", "Price", "Time", "Ref", "Choice", "x", "none"]
    ),
    st.sampled_from(["?", "none", "", "east", "the same day", "9:15", "dontcare"])
    | st.text(max_size=6),
).map(list)


@given(turns=st.lists(st.lists(ACTS, max_size=6), min_size=1, max_size=30))
def test_policy_responds_to_arbitrary_user_acts(policy, turns):
    agent = PipelineAgent(None, RuleDST(), policy, None, "sys")
    for acts in turns:
        reply = agent.response(acts)
        assert reply and all(len(act) == 4 and all(type(p) is str for p in act) for act in reply)


def test_policy_can_be_pickled(policy):
    goal = {"ini_goal": BOOKING_GOAL}
    restored = pickle.loads(pickle.dumps(policy))
    assert run_dialogue(create_session(restored, BPLUserPolicy(seed=0)), **goal) == run_dialogue(
        create_session(policy, BPLUserPolicy(seed=0)), **goal
    )


def test_missing_policy_raises_input_error():
    with pytest.raises(InputError, match="no policy at nowhere"):
        BPLPolicy.from_pretrained("nowhere")


@pytest.mark.parametrize("preset", list_presets())
def test_every_preset_policy_loads_and_completes_dialogue(preset):
    # In the convlab2 space a turn may be empty, and every turn of an untrained policy is.
    has_default_turn = Config.load(preset).space == "summary"
    budget = 130 if has_default_turn else 1_000
    run = train(Config.load(preset, dialogues=budget, evaluations=1, test_goals=1), "run")
    session = create_session(BPLPolicy.from_pretrained(run.path), BPLUserPolicy(seed=0))
    assert (all if has_default_turn else any)(run_dialogue(session))


def test_pipeline_replies_match_training_for_people_user(trained, policy, multiwoz):
    goals = multiwoz.sample(200, None, True, np.random.default_rng(0))
    transcripts = [[] for _ in range(200)]
    policy_fn = load_policy(trained, multiwoz.features, multiwoz.actions)
    simulator = multiwoz.create_simulator(NoiseChannel(), {"name": "people"})
    create_episode_runner(simulator, policy_fn)(goals, sample_seeds(200), transcripts)
    system, intents = PipelineAgent(None, RuleDST(), policy, None, "sys"), set()
    for transcript in transcripts:
        system.init_session()
        for (_, user_acts), (_, reply) in zip(transcript[::2], transcript[1::2], strict=False):
            assert system.response(user_acts) == reply
            intents |= {act[0] for act in user_acts}
    assert intents >= {"reqalts", "Cancel", "thank"}


def test_init_session_resets_a_recurrent_network(multiwoz):
    network = TorchNetwork("gru", len(multiwoz.features), len(multiwoz.actions), [16])
    stored = TorchPolicy(multiwoz.features, multiwoz.actions, network, several=True)
    Path("gru.safetensors").write_bytes(serialize_policy(stored))
    system = PipelineAgent(
        None, RuleDST(), BPLPolicy.from_pretrained("gru.safetensors"), None, "sys"
    )
    states = []
    for _ in range(2):
        system.init_session()
        for _ in range(3):
            system.response([["Inform", "Hotel", "Area", "north"]])
            states.append(system.policy.agent._policy._states.state.tolist())
    assert states[:3] == states[3:] and states[0] != states[2]
