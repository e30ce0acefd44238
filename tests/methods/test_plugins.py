"""Valid and invalid curricula and learners from a user's module."""

from collections import defaultdict, deque

import numpy as np
import pytest

from convlab_bpl.curricula import Curriculum
from convlab_bpl.dialogues import Assignments
from convlab_bpl.experiment import run
from convlab_bpl.experiment.config import Config
from convlab_bpl.learners import Learner
from convlab_bpl.learners.dqn import DQN


class Counting(Curriculum):
    def __init__(self, *args):
        super().__init__(*args)
        self.counts, self.seen = defaultdict(int), set()

    def observe(self, outcomes):
        self.epoch_count = getattr(self, "epoch_count", 0) + 1  # created after __init__
        for goal in outcomes.assignments.goals:
            self.counts[goal] += 1
            self.seen.add(goal)

    def report(self):
        return {
            "episode_count": np.sum(list(self.counts.values()), dtype=int),
            "epoch_count": getattr(self, "epoch_count", 0),
            "seen": len(self.seen),
        }


class Unsaveable(Counting):
    def __init__(self, *args):
        super().__init__(*args)
        self.recent = deque()


class ReservedMetric(Curriculum):
    def report(self):
        return {"success": 1.0}


class NoSlots(Curriculum):
    def assign(self, count):
        goals, slots = super().assign(count)
        return Assignments(goals, slots & False)


class ExtraSlots(Curriculum):
    def assign(self, count):
        goals, slots = super().assign(count)
        return Assignments(goals, slots | True)


class Abstract(Learner):
    takes_demonstrations = True


class IndexActions(DQN):
    def explore(self, policy, view):
        return super().explore(policy, view).argmax(axis=1)


class FunctionPolicy(DQN):
    def policy(self):
        return len


def test_custom_curriculum_resumes_and_names_its_run(tmp_path, monkeypatch):
    def raise_interrupt(episode_count, _):
        if episode_count > 150:
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    settings = {"dialogues": 180, "evaluations": 3, "validation_goals": 10, "test_goals": 10}
    config = Config.load("dqn", curriculum=f"{__name__}:Counting", **settings)
    with pytest.raises(KeyboardInterrupt):
        run.train(config, tmp_path, progress=raise_interrupt)
    assert (tmp_path / "checkpoint.pt").exists()
    resumed = run.train(config, tmp_path, resume=True)
    metrics = resumed.metrics()[-1]
    assert (metrics["episode_count"], metrics["epoch_count"]) == (60, 12)
    assert resumed.read("config.json")["config"]["preset"] == "dqn+Counting"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (f"curriculum={__name__}:ReservedMetric", "reports 'success', a name that is taken"),
        (f"curriculum={__name__}:Unsaveable", "Unsaveable.recent cannot be saved"),
        (f"curriculum={__name__}:NoSlots", "slots that cannot be played"),
        (f"curriculum={__name__}:ExtraSlots", "slots that cannot be played"),
        ("curriculum=./mine.py:Mine", "not its file: mine:Mine"),
        (f"learner={__name__}:Abstract", "lacks the method explore"),
        (f"learner={__name__}:IndexActions", "actions must have shape (5, 46), got (5,)"),
        (f"learner={__name__}:FunctionPolicy", "convlab_bpl.policies.Policy"),
    ],
)
def test_invalid_plugin_raises_input_error(cli, setting, message):
    status, _, errors = cli("train", "--config", "dqn", "--set", setting)
    assert status == 2 and message in errors
