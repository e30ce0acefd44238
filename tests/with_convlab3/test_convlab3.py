"""`BPLPolicy`, `BPLUserPolicy` and the remote client in ConvLab-3."""

import copy
import json
import logging
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    BOOKING_GOAL,
    ROOT,
    create_random_policy,
    require_convlab3,
    run_python,
    run_server,
)

require_convlab3()

from convlab.dialog_agent import BiSession, PipelineAgent
from convlab.dialog_agent.env import Environment
from convlab.dst.rule.multiwoz import RuleDST
from convlab.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab.policy import Policy
from convlab.policy.rule.multiwoz import policy_agenda_multiwoz as agenda_module

from convlab_bpl.convlab3 import (
    BPLNLG,
    BPLNLU,
    CHECKOUT,
    BPLPolicy,
    BPLUserPolicy,
    UserRewardEvaluator,
)
from convlab_bpl.convlab_common.randomness import GlobalRandom, rebind_globals, seed_global_rngs
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.tasks.multiwoz.task import MultiWOZ
from convlab_bpl.tasks.multiwoz.unified_agent import UnifiedAgent

pytestmark = pytest.mark.usefixtures("empty_directory")  # the tracker writes logs
ONTOLOGY = runpy.run_path(CHECKOUT / "data/unified_datasets/multiwoz21/preprocess.py")["ontology"]
RECORDED = ROOT / "tests/data/convlab3_dialogues.jsonl"
logging.getLogger().addFilter(lambda record: "info_dict" not in record.msg)


def create_tracker():
    """Create a `RuleDST` without its ontology loader, which downloads a missing corpus."""
    tracker = RuleDST.__new__(RuleDST)
    rebind_globals(RuleDST.__init__, load_ontology=lambda name: ONTOLOGY)(tracker)
    return tracker


def create_policy(policy_fn, space="summary"):
    task = MultiWOZ(CHECKOUT, space)
    return BPLPolicy(UnifiedAgent(task, task.values, policy_fn))


def create_session(policy, user):
    system = PipelineAgent(None, create_tracker(), policy, None, "sys")
    return BiSession(
        system, PipelineAgent(None, None, user, None, "user"), None, MultiWozEvaluator()
    )


def run_dialogue(session, **kwargs):
    """Run one dialogue. Return each turn's state and the system's reply."""
    session.init_session(**kwargs)
    turns, reply, done = [], [], False
    while not done:
        reply, _, done, _ = session.next_turn(reply)
        turns.append((session.sys_agent.state, reply))
    return turns


@pytest.fixture(scope="module")
def policy(trained):
    return BPLPolicy.from_pretrained(trained)


def test_adapters_subclass_convlab3_classes(policy):
    assert isinstance(policy, Policy)
    assert isinstance(BPLUserPolicy(), agenda_module.UserPolicyAgendaMultiWoz)


def test_trained_policy_succeeds_by_convlab3_evaluator(policy):
    session, success_count = create_session(policy, BPLUserPolicy(seed=100)), 0
    for _ in range(60):
        run_dialogue(session)
        success_count += session.evaluator.success_strict
    assert success_count >= 57


@pytest.mark.parametrize("space", ["summary", "convlab2"])
def test_every_act_is_in_convlab3_ontology(space):
    session = create_session(
        create_policy(create_random_policy(0, 0.2), space), BPLUserPolicy(seed=100)
    )
    acts = {
        tuple(act[:3]) for _ in range(25) for _, reply in run_dialogue(session) for act in reply
    }
    assert len(acts) > 40
    assert {intent for intent, _, _ in acts} <= {*ONTOLOGY["intents"], "cancel"}
    slots = {slot for domain in ONTOLOGY["domains"].values() for slot in domain["slots"]}
    assert {domain for _, domain, _ in acts} <= ONTOLOGY["domains"].keys()
    assert {slot for _, _, slot in acts} <= {"", *slots}


def test_rule_policy_succeeds_in_convlab2_space():
    session = create_session(create_policy(get_expert_actions, "convlab2"), BPLUserPolicy(seed=100))
    assert (
        sum(bool(run_dialogue(session)) and session.evaluator.success_strict for _ in range(30))
        >= 25
    )


def test_user_without_curriculum_matches_convlab3_user_and_keeps_global_state(monkeypatch):
    rng_states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    run_dialogue(
        create_session(create_policy(get_expert_actions), BPLUserPolicy(seed=100)),
        goal={"hospital": {"reqt": ["phone"]}},
    )
    assert agenda_module.random is random
    assert rng_states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002

    def collect_user_turns(user):
        session = create_session(create_policy(get_expert_actions), user)
        with seed_global_rngs(100):
            return [[state["user_action"] for state, _ in run_dialogue(session)] for _ in range(25)]

    actual = collect_user_turns(BPLUserPolicy())
    monkeypatch.setattr(
        agenda_module, "random", GlobalRandom()
    )  # `random.sample` differs on Python 3.11.
    assert actual == collect_user_turns(agenda_module.UserPolicyAgendaMultiWoz())


def test_goal_object_is_used_and_not_modified():
    user = BPLUserPolicy(seed=100)
    goal = agenda_module.Goal(user.goal_generator)
    goal.set_user_goal(copy.deepcopy(BOOKING_GOAL) | {"domain_ordering": ["restaurant"]})
    acts = [
        act
        for _, reply in run_dialogue(
            create_session(create_policy(get_expert_actions), user), goal=goal
        )
        for act in reply
    ]
    assert ["book", "restaurant", "", "00000000"] in acts
    assert (user.get_goal()["restaurant"]["booked"], goal.task_complete()) == ("yes", False)


def test_environment_reward_is_equation_2_on_evaluator_success():
    user = BPLUserPolicy("bpl-af", domains=2, seed=100, settings={"training_goals": 10})
    evaluator, random_policy = MultiWozEvaluator(), create_random_policy(0, 0.05)
    env = Environment(
        None, PipelineAgent(None, None, user, None, "user"), None, create_tracker(), evaluator
    )
    rng = np.random.default_rng(0)
    policy = create_policy(
        lambda view: get_expert_actions(view) if rng.random() < 0.3 else random_policy(view)
    )
    terminal_rewards = []
    for _ in range(40):
        state, rewards, done = env.reset(), [], False
        while not done:  # Like ConvLab-3's samplers, never call the policy's `init_session`.
            state, reward, done = env.step(policy.predict(state))
            rewards.append(reward)
        assert set(rewards[:-1]) <= {-1}
        # The evaluator also scores the 20th system turn, which the user does not process.
        assert (rewards[-1] > 0) == evaluator.task_success() or (len(rewards), reward) == (20, -40)
        terminal_rewards.append(rewards[-1])
    assert {-40, 80} < set(terminal_rewards) and user.curriculum.dialogues == 40


def test_environment_reset_with_goal_requires_replace_goals():
    """The DDPT trainer calls `reset(goal)` with goals of its own generator."""

    def run_episode(curriculum, **options):
        user = BPLUserPolicy(curriculum, 2, 100, settings={"training_goals": 10}, **options)
        goal = agenda_module.Goal(user.goal_generator)
        goal.set_user_goal(copy.deepcopy(BOOKING_GOAL) | {"domain_ordering": ["restaurant"]})
        agent = PipelineAgent(None, None, user, None, "user")
        env, done = Environment(None, agent, None, create_tracker(), MultiWozEvaluator()), False
        env.reset(goal)
        while not done:
            _, _, done = env.step([["reqmore", "general", "", ""]], sys_conduct="neutral")
        return len(env.evaluator.goal), user.curriculum.dialogues

    with pytest.raises(InputError, match=r"bypass the curriculum 'bpl'.*replace_goals=True"):
        run_episode("bpl-af")
    assert run_episode("bpl-af", replace_goals=True) == (2, 1)
    assert run_episode("none") == (1, 0)


def test_evaluation_session_uses_its_goal_despite_replace_goals():
    user = BPLUserPolicy("bpl-af", 2, 100, settings={"training_goals": 10}, replace_goals=True)
    run_dialogue(create_session(create_policy(get_expert_actions), user), goal=BOOKING_GOAL)
    assert list(user.get_goal()) == ["restaurant"] and user.curriculum.dialogues == 0


@pytest.mark.parametrize(
    ("slot", "value", "equivalent"),
    [("parking", "no", ["parking", "yes"]), ("area", "east", ["", ""])],
)
def test_empty_inform_ignores_the_value_that_rule_dst_invents(slot, value, equivalent):
    def get_response(slot, value):
        system = PipelineAgent(
            None, create_tracker(), create_policy(get_expert_actions), None, "sys"
        )
        acts = [["inform", "hotel", "type", "hotel"], ["inform", "hotel", slot, value]]
        acts += [["request", "hotel", name, ""] for name in ("parking", "area")]
        return system.response(acts), system.dst.state

    reply, state = get_response(slot, "")
    assert state["belief_state"]["hotel"][slot] == value
    assert reply == get_response(*equivalent)[0] != get_response(slot, value)[0]


def test_user_reward_evaluator_returns_equation_2():
    user = BPLUserPolicy("none", domains=1, seed=100, settings={"success_reward": 7})
    session = create_session(create_policy(get_expert_actions), user)
    session.evaluator = UserRewardEvaluator(session.evaluator, user)
    session.init_session()
    reply, done = [], False
    while not done:
        reply, _, done, reward = session.next_turn(reply)
    assert reward == 7


def test_remote_policy_matches_local_policy(trained, policy):
    client_class = runpy.run_path(ROOT / "convlab_bpl/convlab2/client.py")["RemotePolicy"]
    with run_server("serve", trained) as address:
        local, remote = (
            create_session(system_policy, BPLUserPolicy(seed=100))
            for system_policy in (policy, client_class(address))
        )
        for _ in range(5):
            assert [reply for _, reply in run_dialogue(local)] == [
                reply for _, reply in run_dialogue(remote)
            ]


def test_checkout_without_data_raises_before_download():
    Path("convlab").symlink_to(CHECKOUT / "convlab")
    process = run_python("-c", "import convlab_bpl.convlab3")
    assert "ConvLab3MissingError" in process.stderr and "preprocess.py" in process.stderr
    assert not Path("data").exists()


def test_recorded_dialogues_match_convlab3(request):
    """The file has successful dialogues of the rule policy. `--record` rewrites it."""
    lines, state_keys = [], ("user_action", "system_action", "belief_state", "request_state")
    for count in (1, 2, 3, 7):
        user = BPLUserPolicy(domains=count, seed=100, settings={"split_version": 1})
        session = create_session(create_policy(get_expert_actions), user)
        for _ in range(1 if count == 7 else 2):
            turns = [
                {"state": {k: s[k] for k in state_keys}, "reply": r}
                for s, r in run_dialogue(session)
            ]
            assert session.evaluator.success_strict
            lines.append(json.dumps(turns, separators=(",", ":")))
    if request.config.getoption("--record"):
        RECORDED.write_text("\n".join(lines) + "\n")
    assert RECORDED.read_text().splitlines() == lines


def test_nlu_and_nlg_use_unified_acts():
    policy = create_policy(get_expert_actions)
    agent = PipelineAgent(copy.deepcopy(BPLNLU()), create_tracker(), policy, BPLNLG(), "sys")
    agent.response("Is there a restaurant called Prezzo?")
    reply = agent.response("Book it for two people on Friday at 6pm")
    assert reply == "I have booked Prezzo. Your reference is 00000022."
    assert ["inform", "restaurant", "book time", "18:00"] in agent.input_action
    assert agent.dst.state["belief_state"]["restaurant"]["book people"] == "2"
    agent.response("How long does the train from Ely to Cambridge take?")
    assert ["request", "train", "duration", ""] in agent.input_action
    agent.response("Monday")
    assert agent.input_action == [["inform", "train", "day", "monday"]]
