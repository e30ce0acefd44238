"""Loads policies by name: a built-in baseline, a backend's policy, a run directory or a file."""

from functools import partial
from typing import Any

from convlab_bpl.dialogues import Actor
from convlab_bpl.envs.backends import BACKENDS
from convlab_bpl.envs.rollouts import EpisodeRunner, get_expert_actions
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import ThreadLocalRunner, create_episode_runner
from convlab_bpl.policies.baselines import RandomPolicy, ThreeRules
from convlab_bpl.policies.files import load_policy, read_training_settings
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.tasks import is_task_class
from convlab_bpl.tasks.base import Task

BUILT_IN_POLICIES = ("rule", "three-rules", "random")
UNTRAINED_POLICIES = (*BUILT_IN_POLICIES, *(f"{backend}:rule" for backend in BACKENDS))


def load_named_policy(name: str, task: Task, network: NamedNetworks = None) -> Actor:
    """Return the built-in policy `name`, or the policy in that run directory or file.

    `network` names the custom networks that may be imported.
    """
    if name == "random":
        return RandomPolicy()
    if name == "three-rules":
        return ThreeRules(task.features, task.actions)
    if name == "rule":
        return get_expert_actions
    return load_policy(name, task.features, task.actions, network)


def get_space_settings(name: str) -> dict[str, Any]:
    """Return the `space` and `mask` that a policy requires. Empty if it supports every space."""
    return {} if name in UNTRAINED_POLICIES else read_training_settings(name)


def adapt_environment(name: str, env: TaskEnvironment, keep_mask: bool = False) -> TaskEnvironment:
    """Return `env` with the `space` of the policy `name`, and its `mask` unless `keep_mask`."""
    overrides = get_space_settings(name) | ({"mask": env.settings.mask} if keep_mask else {})
    settings = env.settings.model_copy(update=overrides)
    return env if settings == env.settings else TaskEnvironment(settings)


def parse_backend(name: str) -> str | None:
    """Return the backend in a policy name such as `convlab2:rule`, or None if it has none."""
    backend, colon, _ = name.partition(":")
    return backend if colon and backend in BACKENDS else None


def create_policy_runner(
    name: str, env: TaskEnvironment, network: NamedNetworks = None
) -> EpisodeRunner:
    """Return an episode runner for the policy `name`. It is thread-local where that is safe."""
    if parse_backend(name) == env.settings.backend:
        return env.backend.create_baseline_runner(name.partition(":")[2], env.create_simulator())
    create_runner = partial(_create_serial_runner, name, env, network)
    return ThreadLocalRunner(create_runner) if _is_thread_safe(env.settings) else create_runner()


def _is_thread_safe(settings: EnvironmentSettings) -> bool:
    """Custom code, an NLU and other backends may have global state, or not be deterministic."""
    has_custom_code = is_task_class(settings.task) or ":" in settings.space + settings.user["name"]
    return settings.backend == "builtin" and settings.channel == "acts" and not has_custom_code


def _create_serial_runner(
    name: str, env: TaskEnvironment, network: NamedNetworks = None
) -> EpisodeRunner:
    simulator = env.create_simulator()
    if name == "random":
        # Seeded per episode, so that a failed episode can be reproduced for its transcript.
        return lambda goals, seeds, transcripts: create_episode_runner(
            simulator, RandomPolicy(seeds[:, 1])
        )(goals, seeds, transcripts)
    return create_episode_runner(simulator, load_named_policy(name, env.task, network))
