"""`BPLUserPolicy` in ConvLab-2's sessions, environments and samplers."""

import copy
import gc
import json
import multiprocessing
import random
from pathlib import Path

import pytest
import torch
from helpers import (
    BOOKING_GOAL,
    PHONE_GOAL,
    ROOT,
    TWO_PHONES,
    require_convlab2,
    require_convlab2_trainer,
    run_python,
)

require_convlab2()

from convlab2.dialog_agent.env import Environment
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.rule.multiwoz import RulePolicy, policy_agenda_multiwoz
from sessions import (
    create_agents,
    create_environment,
    create_session,
    predict_no_offer,
    run_dialogue,
    run_episode,
    run_sampler_worker,
)

from convlab_bpl.convlab2 import BPLPolicy, BPLUserPolicy, UserRewardEvaluator
from convlab_bpl.errors import InputError

pytestmark = pytest.mark.usefixtures("empty_directory")
PHONE = ["Inform", "Restaurant", "Phone", "01223323737"]


def create_user(goal, curriculum="bpl-af"):
    Path("goals.json").write_text(json.dumps([goal]))
    return BPLUserPolicy(curriculum, goals="goals.json", seed=0)


def test_user_without_curriculum_is_convlab2_user():
    user = BPLUserPolicy(seed=0)
    assert isinstance(user, policy_agenda_multiwoz.UserPolicyAgendaMultiWoz)
    assert policy_agenda_multiwoz.random is random
    session, rewards = create_session(RulePolicy(), user), []
    for _ in range(20):
        run_dialogue(session)
        rewards.append(user.get_reward())
    assert set(rewards) <= {80, -40} and rewards.count(80) >= 17


@pytest.mark.parametrize("curriculum", [None, "ppo"])
def test_domains_and_seed_determine_goals(curriculum):
    def sample_goals(seed):
        user = BPLUserPolicy(curriculum, domains=5, seed=seed)
        return [user.init_session() or user.get_goal() for _ in range(3)]

    assert sample_goals(0) == sample_goals(0) != sample_goals(1)
    assert {len(goal) for goal in sample_goals(0)} == {5}


@pytest.mark.parametrize("evaluator", [True, None])
def test_subgoal_is_decomposed_and_reward_is_equation_2(evaluator):
    user = create_user(TWO_PHONES)
    env = create_environment(user, evaluator)
    assert run_episode(env, predict_no_offer)[1] == [-40]
    # The subgoal has two of the four slots, so the success reward is half of 80.
    assert run_episode(env, lambda state: [PHONE])[1] == [40]
    assert user.curriculum.report()["evolutions"] == 1


class RenamedResetEnvironment(Environment):
    """Resets in a method with another name, and never calls `get_goal`."""

    def start_dialogue(self):
        self.usr.init_session()
        self.sys_dst.init_session()
        self.evaluator.add_goal(self.usr.policy.domain_goals)
        return self.step([])[0]

    reset = start_dialogue


@pytest.mark.parametrize("variant", ["subclass", "later evaluator", "shared evaluator", "copy"])
def test_reward_is_equation_2_in_every_environment_variant(variant):
    env = create_environment(create_user(PHONE_GOAL))
    if variant == "subclass":
        env = RenamedResetEnvironment(**vars(env))
    env.reset()
    if variant == "later evaluator":
        env.evaluator = MultiWozEvaluator()
        env.evaluator.add_goal(env.usr.policy.get_goal())
    elif variant == "shared evaluator":
        env, evaluator = create_environment(create_user(PHONE_GOAL)), env.evaluator
        env.evaluator = evaluator
        env.reset()
    elif variant == "copy":
        env = copy.deepcopy(env)
        gc.collect()
    assert env.step([PHONE])[1:] == (80, True)  # The evaluator's reward is 40.


def test_session_reward_is_equation_2_only_on_curriculum_goals():
    def get_last_reward(**kwargs):
        session.init_session(**kwargs)
        session.next_turn([])
        return session.next_turn([PHONE])[-1]

    session = create_session(RulePolicy(), create_user(PHONE_GOAL))
    assert [get_last_reward(), get_last_reward(ini_goal=PHONE_GOAL)] == [80, 40]


def test_unread_final_reward_raises_input_error():
    user = create_user(PHONE_GOAL)
    user.predict([]), user.predict([PHONE])
    with pytest.raises(InputError, match=r"requires a call to get_reward\(\)"):
        user.init_session()
    user.init_session()
    user.predict([]), user.predict([PHONE])
    assert UserRewardEvaluator(MultiWozEvaluator(), user).get_reward() == 80
    user.init_session()


def test_interrupted_dialogue_is_reported():
    user = create_user(TWO_PHONES)
    env = create_environment(user)
    env.reset(), env.step([]), env.reset(), env.reset()
    assert (user.curriculum.dialogues, user.curriculum.decompositions) == (1, 1)


@pytest.mark.parametrize("options", [{}, {"seed": 0}, {"domains": 3, "held_out": True}])
def test_analyzer_evaluates_all_models_on_same_goals(options, monkeypatch):
    from convlab2.util.analysis_tool import analyzer

    class RecordingEvaluator(MultiWozEvaluator):
        def add_goal(self, goal):
            goals.append(json.dumps(goal))
            super().add_goal(goal)

    monkeypatch.setattr(analyzer, "MultiWozEvaluator", RecordingEvaluator)
    monkeypatch.setattr(analyzer.Reporter, "report", lambda *scores: None)
    monkeypatch.setattr(analyzer.plt, "savefig", lambda path: None)
    goals, (system, user) = [], create_agents(RulePolicy(), BPLUserPolicy(**options))
    random.seed(100)
    analyzer.Analyzer(user).compare_models([system, system], ["a", "b"], total_dialog=3)
    # A session's constructor samples one goal, which is not used.
    assert goals[1:4] == goals[5:] and len(set(goals[5:])) == 3


def test_torch_seed_does_not_affect_later_goals_of_seeded_user():
    def sample_goals(torch_seed):
        user = BPLUserPolicy(domains=3, seed=0)
        torch.manual_seed(torch_seed)
        return [user.init_session() or user.get_goal() for _ in range(4)][1:]

    assert sample_goals(100) == sample_goals(100) == sample_goals(101)


def test_persistent_goal_generator_error_is_raised():
    user = BPLUserPolicy()
    user.goal_generator.get_user_goal = lambda: tuple(None)
    with pytest.raises(TypeError, match="NoneType"):
        user.init_session()


def test_repeating_finished_domain_has_no_reward():
    acts = [PHONE, ["Request", "Restaurant", "Name", "?"]]
    _, rewards = run_episode(create_environment(create_user(TWO_PHONES)), lambda state: acts)
    assert rewards == [-1] * 19 + [-40]


@pytest.mark.parametrize(
    ("goal", "acts"),
    [
        (PHONE_GOAL, [["Inform", "Restaurant", "Phone", "banana"]]),
        (PHONE_GOAL, [["Inform", "Restaurant", "Phone", "0"]]),
        (BOOKING_GOAL, [["Book", "Booking", "Ref", "00000000"]]),
        (BOOKING_GOAL, [["Book", "Booking", "Ref", "zlm0jqqt"]]),
        (PHONE_GOAL, [["Inform", "Booking", "none", "none"]]),
    ],
)
def test_invalid_answer_or_booking_has_failure_reward(goal, acts):
    assert run_episode(create_environment(create_user(goal)), lambda state: acts)[1][-1] == -40


def test_ini_goal_can_be_reused(trained):
    session = create_session(BPLPolicy.from_pretrained(trained), BPLUserPolicy("bpl-af"))
    assert (
        run_dialogue(session, ini_goal=TWO_PHONES)
        == run_dialogue(session, ini_goal=TWO_PHONES)
        != []
    )
    assert session.evaluator.task_success()


def test_dialogue_without_turns_is_not_reported():
    user = BPLUserPolicy("bpl-af")
    create_session(RulePolicy(), user).init_session()
    assert user.curriculum.dialogues == 0


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.parametrize("curriculum", [None, "bpl-ae"])
def test_workers_sample_different_goals_and_share_curriculum(start_method, curriculum):
    user = BPLUserPolicy(curriculum, domains=curriculum and 3)
    context = multiprocessing.get_context(start_method)
    queue, goals = context.Queue(), []
    workers = [
        context.Process(target=run_sampler_worker, args=(create_environment(user), queue))
        for _ in range(2)
    ]
    for worker in workers:
        worker.start()
    for _ in workers:
        goals.append(queue.get(timeout=120))
    assert goals[0] != goals[1]
    assert not curriculum or user.curriculum.dialogues == 6


def test_example_trains_convlab2_ppo_that_can_be_evaluated(cli):
    require_convlab2_trainer()
    process = run_python(
        ROOT / "examples/convlab2_ppo.py", "--epochs", 1, "--acts", 40, "--out", "ppo"
    )
    assert "dialogues, decompositions " in process.stdout, process.stderr
    assert "'decompositions': 0" not in process.stdout
    assert cli("evaluate", "convlab2:ppo=ppo/last", "--dialogues", 2)[0] == 0


def test_invalid_ini_goal_raises_input_error():
    with pytest.raises(InputError, match="neither a request nor a booking"):
        BPLUserPolicy("bpl-af").init_session(ini_goal={"hotel": {"info": {"area": "north"}}})


@pytest.mark.parametrize("preset", ["sna", "snd", "ddq-cl-rule", "sdpl", "acl", "vacl", "bpl-ce"])
def test_every_curriculum_receives_dialogues_of_convlab2_policy(preset):
    user = BPLUserPolicy(preset, seed=0, settings={"dialogues": 100, "curiosity": 0})
    session = create_session(RulePolicy(), user)
    for _ in range(6):
        run_dialogue(session)
    assert user.curriculum.dialogues == 6


def test_settings_apply_or_raise_input_error():
    assert len(BPLUserPolicy(settings={"domains": 7}).get_goal()) == 7
    user = BPLUserPolicy("bpl", settings={"curriculum.failures": 3, "dialogues": 100})
    assert (user.curriculum.settings.failures, user.curriculum.setup.dialogues) == (3, 100)
    with pytest.raises(InputError, match="cannot apply slot_error"):
        BPLUserPolicy(settings={"slot_error": 0.1})
