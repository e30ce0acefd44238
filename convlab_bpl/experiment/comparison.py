"""The `compare` entry point: evaluates several policies on the same goals."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from convlab_bpl.core.parallel import resolve_thread_count, use_threads
from convlab_bpl.envs.backends import BACKENDS
from convlab_bpl.envs.goal_sets import iterate_batches
from convlab_bpl.envs.rollouts import EpisodeRunner
from convlab_bpl.envs.seeding import EVALUATION_SEED
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.agent_actor import AgentActor
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.evaluation.policy_loading import (
    BUILT_IN_POLICIES,
    UNTRAINED_POLICIES,
    adapt_environment,
    create_policy_runner,
    get_space_settings,
    parse_backend,
)
from convlab_bpl.experiment.presets import nest_dotted_keys
from convlab_bpl.goals import GoalPool
from convlab_bpl.policies.external import Agent, ExternalPolicy, as_actor
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.training.held_out import find_source_run, is_held_out
from convlab_bpl.training.run_directory import CONFIG, SUMMARY, RunDirectory

PolicySource: TypeAlias = str | Path | ExternalPolicy | Agent

DEFAULT_EPISODE_COUNT = 1_000


def compare(
    policies: PolicySource | Sequence[PolicySource],
    dialogues: int | None = None,
    seed: int = EVALUATION_SEED,
    failures: int = 0,
    threads: int | None = None,
    network: NamedNetworks = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Evaluate `policies` on the same goals, and return one result for each.

    Args:
        policies: Names, paths, functions from observations and action masks to actions, or
            objects with state that implement `Agent`.
        dialogues: Episodes per policy. Defaults to 1,000, or to one per goal of the `goals` option.
        seed: The seed of the goals and the simulated users.
        failures: The number of failed episodes whose transcripts a result includes.
        threads: Defaults to one per core. The results do not depend on it.
        network: The custom networks, as `module:Class`, that the policy files may import.
        **options: Overrides of the `EnvironmentSettings`, which default to those of the first run.
    """
    thread_count = resolve_thread_count(threads)
    sources: list[Any] = [policies]
    if isinstance(policies, Iterable) and not (isinstance(policies, str) or callable(policies)):
        sources = [*policies]
    names = [str(source) for source in sources if not _is_external(source)]
    env = open_environment(names, **options)
    uses_test_goals = env.goals.has_held_out and "goals" not in options
    # All policies are loaded first, so that an invalid one fails before any evaluation.
    runners = [_create_runner(source, env, "mask" in options, network) for source in sources]

    def iterate_goals() -> Iterable[GoalPool]:
        if env.goals.file_goals and "goals" in options:
            return iterate_batches(env.goals.file_goals.pool, dialogues)
        goal_count = dialogues or env.goals.round_test_count(DEFAULT_EPISODE_COUNT)
        return env.goals.iterate_test_goals(goal_count, seed)

    results = []
    for source, (policy_env, run_episodes) in zip(sources, runners, strict=True):
        is_external = _is_external(source)
        name = getattr(source, "__name__", type(source).__name__) if is_external else str(source)
        with use_threads(thread_count):
            scores = evaluate_policy(policy_env.task, run_episodes, iterate_goals(), seed, failures)
        result = {
            "policy": name,
            **scores,
            **policy_env.settings.model_dump(mode="json"),
            **policy_env.describe_channel(),
            **env.goals.summarize_goal_file(),
            "seed": seed,
            "hold_out": uses_test_goals,
        }
        if not uses_test_goals or is_external:
            result["held_out"] = None if uses_test_goals else False
        else:
            result["held_out"] = name in UNTRAINED_POLICIES or is_held_out(name, policy_env)
        if not (is_external or name in UNTRAINED_POLICIES) and (run := find_source_run(name)):
            result["finished"] = run.has_file(SUMMARY)
            if result["finished"]:
                result["train_domains"] = run.read(SUMMARY)["train_domains"]
        results.append(result)
    return results


def open_environment(names: Sequence[str], **options: Any) -> TaskEnvironment:
    """Return the environment of the policies `names`: that of the first run, with `options`."""
    runs = [run for name in names if (run := _find_run(name))]
    inherited: dict[str, Any] = {}
    if runs:
        config = runs[0].read_config()
        inherited = config.model_dump(include={"task", "space", "split_version"})
        if "task" not in options:
            inherited["max_turns"] = config.max_turns
        # The run's goal file is inherited, or its training goals could be reported as held out.
        if not config.goals or not options.keys() & {"task", "domains", "goals"}:
            inherited |= {"goals": config.goals, "hold_out": config.hold_out}
        if config.data and config.data.exists():
            inherited["data"] = config.data
        if "goals" not in options:
            inherited["domains"] = config.domains
    inherited |= next(filter(None, map(get_space_settings, names)), {})
    for name in names:
        backend = None if get_space_settings(name) else parse_backend(name)
        if backend and options.setdefault("backend", backend) != backend:
            raise InputError(
                f"{name} is a policy of {BACKENDS[backend].title} and runs on --backend {backend} "
                f"only, got {options['backend']!r}"
            )
    return TaskEnvironment(EnvironmentSettings.parse(inherited | nest_dotted_keys(options)))


def _is_external(source: object) -> bool:
    """Return whether `source` is a function or an `Agent`, and not a name or a path."""
    if isinstance(source, str | PathLike):
        return False
    has_agent_method = hasattr(source, "reset_episodes")
    if not (isinstance(source, Agent) or (callable(source) and not has_agent_method)):
        raise InputError(
            "a policy must be a name, a path, a function, or an object with the methods "
            f"reset_episodes and select_actions, got {type(source).__name__}"
        )
    return True


def _find_run(name: str) -> RunDirectory | None:
    """Return the run directory that is, or that contains, the path `name`."""
    if name in BUILT_IN_POLICIES or parse_backend(name):
        return None
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(
            f"there is no policy at {name}. Expected a run directory, a policy file, "
            "rule, three-rules, random, or convlab2:NAME[=CHECKPOINT]"
        )
    directory = RunDirectory(path if path.is_dir() else path.parent)
    return directory if directory.has_file(CONFIG) else None


def _create_runner(
    source: PolicySource, env: TaskEnvironment, keep_mask: bool, network: NamedNetworks
) -> tuple[TaskEnvironment, EpisodeRunner]:
    """Return the environment that the policy `source` is evaluated in, and its episode runner."""
    if isinstance(source, Agent):
        simulator = env.create_simulator()
        actor = AgentActor(source, simulator, env.task.is_multi_binary)
        return env, create_episode_runner(simulator, actor)
    if callable(source):
        policy = as_actor(source, env.task.is_multi_binary)
        return env, create_episode_runner(env.create_simulator(), policy)
    policy_env = adapt_environment(str(source), env, keep_mask)
    return policy_env, create_policy_runner(str(source), policy_env, network)
