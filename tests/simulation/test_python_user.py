"""A simulated user in plain Python: its acts, its goal, and the evaluator's verdict on it."""

import json
import random

import numpy as np
import pytest
from helpers import TOWN

from convlab_bpl import Config, PythonUser, compare
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.training.trainer import Trainer

BYE = ["bye", "general", "none", "none"]
PHONE_GOAL = {"restaurant": {"info": {"name": "golden wok"}, "reqt": ["phone"]}}
BOOKING = {"day": "monday", "people": "2", "time": "18:00"}
BOOKING_GOAL = {"restaurant": {"info": {"name": "golden wok"}, "book": BOOKING}}
ROUTE = {"departure": "golden wok", "destination": "curry prince", "leaveAt": "10:00"}
TAXI_GOAL = {"taxi": {"info": ROUTE, "reqt": ["phone"]}}


class ScriptedUser(PythonUser):
    class Settings(PythonUser.Settings):
        turns: tuple = ()

    goals, system_turns = [], []

    def start_dialogue(self, goal):
        self.goals.append(goal)
        self.turns = [*self.settings.turns, [BYE]]

    def reply(self, system_acts):
        self.system_turns.append(system_acts)
        return self.turns.pop(0)

    def is_done(self):
        return not self.turns


class ShufflingUser(ScriptedUser):
    """Informs one domain's constraints in a random order, and then its requests and booking."""

    def start_dialogue(self, goal):
        self.goals.append(goal)
        self.turns = []
        for domain in goal["domain_ordering"]:
            turns = [make_informs(domain, **{k: v}) for k, v in goal[domain]["info"].items()]
            self.shuffle_turns(turns)
            requests = [["request", domain, slot, "?"] for slot in goal[domain].get("reqt", [])]
            self.turns += [*turns, requests + make_informs(domain, **goal[domain].get("book", {}))]
        self.turns.append([BYE])

    def shuffle_turns(self, turns):
        self.rng.shuffle(turns)


class UnseededUser(ShufflingUser):
    def shuffle_turns(self, turns):
        random.shuffle(turns)


def make_informs(domain="restaurant", **values):
    return [["inform", domain, *item] for item in values.items()]


def run_script(tmp_path, goal, *turns):
    """Return the rule policy's result with a user that says `turns`, and then goodbye."""
    ScriptedUser.goals.clear()
    ScriptedUser.system_turns.clear()
    path = tmp_path / "goals.json"
    path.write_text(json.dumps([goal]))
    user = {"name": f"{__name__}:ScriptedUser", "turns": list(turns)}
    return compare("rule", goals=path, user=user, threads=1)[0]


NAME, PHONE = make_informs(name="golden wok"), [["request", "restaurant", "phone", "?"]]
TAXI_PHONE = [["request", "taxi", "phone", "?"]]


def test_user_receives_the_goal_and_acts_with_its_names(tmp_path):
    result = run_script(tmp_path, PHONE_GOAL, NAME, PHONE)
    assert (result["strict_success"], result["inform_f1"], result["turns"]) == (1, 1, 4)
    assert ScriptedUser.goals == [PHONE_GOAL | {"domain_ordering": ["restaurant"]}]
    first, _, last = ScriptedUser.system_turns
    assert first == [] and ["inform", "restaurant", "phone", "01223350688"] in last


@pytest.mark.parametrize(
    ("goal", "turns", "cause"),
    [
        (PHONE_GOAL, [NAME], "user hung up"),
        (PHONE_GOAL, [make_informs(name="curry prince"), PHONE], "wrong answer"),
        (PHONE_GOAL, [make_informs(name="curry prince"), PHONE, NAME, PHONE], None),
        (PHONE_GOAL, [NAME] * 30, "out of turns"),
        (BOOKING_GOAL, [NAME, make_informs(**BOOKING)], None),
        (
            BOOKING_GOAL,
            [make_informs(name="curry prince"), make_informs(**BOOKING)],
            "booked the wrong entity",
        ),
        (
            BOOKING_GOAL,
            [NAME, make_informs(**BOOKING | {"people": 3})],
            "booked without the right details",
        ),
        (
            BOOKING_GOAL,
            [NAME, make_informs(**BOOKING | {"people": 3}), make_informs(people=2)],
            None,
        ),
        (
            BOOKING_GOAL,
            [NAME, make_informs(**BOOKING), [["cancel", "restaurant", "", ""]]],
            "user hung up",
        ),
        (TAXI_GOAL, [make_informs("taxi", **ROUTE), TAXI_PHONE], None),
        (
            TAXI_GOAL,
            [make_informs("taxi", **ROUTE | {"leaveAt": "11:00"}), TAXI_PHONE],
            "booked the wrong entity",
        ),
    ],
)
def test_evaluator_judges_the_acts_against_the_goal(goal, turns, cause, tmp_path):
    failures = run_script(tmp_path, goal, *turns)["failures"]
    assert [failure["cause"] for failure in failures] == [cause] * bool(cause)


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        (None, r"expected a list of \[intent, domain, slot, value\], got None"),
        (BYE, "expected a list of"),
        ([["infrom", "hotel", "area", "north"]], "unknown intent 'infrom'"),
        (make_informs("hotels", area="north"), "unknown domain 'hotels'"),
        (make_informs("hotel", arae="north"), "unknown slot 'arae'"),
    ],
)
def test_invalid_reply_raises_input_error(turn, message, tmp_path):
    with pytest.raises(InputError, match=f"ScriptedUser.reply: {message}"):
        run_script(tmp_path, PHONE_GOAL, turn)


def test_curriculum_gives_the_user_subgoals_and_runs_are_reproducible():
    settings = {"task": TOWN, "dialogues": 200, "dialogues_per_epoch": 20, "training_goals": 10}
    config = Config.load(user=f"{__name__}:ShufflingUser", **settings)
    env, weights = TaskEnvironment(config), []
    for _ in range(2):
        ScriptedUser.goals.clear()
        trainer = Trainer(config, env)
        trainer.run_until(200)
        weights.append(trainer.policy.layers[0][0])
    full_goals = [goal.to_dict() for goal in trainer.curriculum.pool]
    assert {goal in full_goals for goal in ScriptedUser.goals} == {True, False}
    assert trainer.successes > 0 and np.array_equal(*weights)


def test_transcripts_of_an_unseeded_user_are_those_that_were_scored():
    ScriptedUser.goals.clear()
    [result] = compare("random", 20, failures=20, task=TOWN, user=f"{__name__}:UnseededUser")
    assert len(ScriptedUser.goals) == 20 and len(result["failed_dialogues"]) > 10
