"""Factories that the tests of curricula, learners and rewards share."""

import numpy as np
from helpers import collect_outcomes, create_scripted_policy

from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.experiment.config import Config
from convlab_bpl.training.run_directory import RunDirectory
from convlab_bpl.training.trainer import Trainer

_ENVIRONMENTS = {}


def create_trainer(preset, **overrides):
    """Create a trainer on a cached environment: loading a task takes longer than a short run."""
    config = Config.load(preset, **overrides)
    key = config.model_dump_json(include=set(EnvironmentSettings.model_fields))
    if key not in _ENVIRONMENTS:
        _ENVIRONMENTS[key] = TaskEnvironment(config)
    return Trainer(config, _ENVIRONMENTS[key])


def create_curriculum(cls, task, pool, budget=100, seed=0, **settings):
    setup = task.create_setup(budget, 1)
    return cls(cls.Settings(**settings), setup, np.random.default_rng(seed), pool)


def create_stalling_policy(task):
    """Return a policy that never answers, so an episode fails at the turn limit."""
    return create_scripted_policy(task, "go_on")


def create_halfway_policy(task):
    """Return a policy that achieves 1 and then 3 of the 4 slots of `TWO_PHONES`, and then fails."""
    return create_scripted_policy(task, "go_on", "answer", "request_name")


def run_episodes(task, curriculum, policy, goals=None):
    """Run and record `goals`, or one assignment of `curriculum`. Return the outcomes."""
    assignments = curriculum.assign(1) if goals is None else curriculum.entire(np.array(goals))
    outcomes = collect_outcomes(task, curriculum.pool, policy, assignments)
    curriculum.record_rollouts(outcomes)
    return outcomes


def save_trainer(trainer, path):
    RunDirectory(path).write_checkpoint({"trainer": trainer.state_dict()})


def restore_trainer(trainer, path):
    trainer.load_state_dict(RunDirectory(path).read_checkpoint(trainer)["trainer"])
    return trainer
