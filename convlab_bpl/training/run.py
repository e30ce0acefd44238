"""A training run: the trainer with its evaluations, checkpoints and final summary."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from convlab_bpl.core.components import is_built_in
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.seeding import EVALUATION_SEED
from convlab_bpl.envs.settings import AGENDA, PEOPLE
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import DivergedError, InputError
from convlab_bpl.evaluation.difficulty import compare_difficulty
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.evaluation.metrics import CURVE_SCORES
from convlab_bpl.goals import GoalPool
from convlab_bpl.policies import FILE_NAME, check_storable, serialize_policy
from convlab_bpl.simulation.base import Simulator
from convlab_bpl.training import run_directory as files
from convlab_bpl.training.held_out import build_hold_out_record
from convlab_bpl.training.trainer import Trainer

# Metrics that are added to a row after those of the curriculum and the learner.
_RESERVED_METRICS = ("seconds", "training_success", "subgoal_size")
_PROGRESS_UPDATE_COUNT = 200


class Run:
    """Trains a policy, and writes its metrics, weights and checkpoints to a run directory.

    Args:
        checkpoint_interval: The minimum training time between two checkpoints, in seconds.
    """

    def __init__(
        self, config: RunSettings, env: TaskEnvironment, checkpoint_interval: float
    ) -> None:
        self.config, self.env, self.checkpoint_interval = config, env, checkpoint_interval
        self.trainer = Trainer(config, env)
        check_storable(self.trainer.policy)  # before the run directory is created
        self._check_custom_state()
        self.hold_out_record = build_hold_out_record(config, env)
        self.curve_goals = list(
            self._iterate_test_goals()
            if config.curve_goals == "test"
            else env.goals.iterate_validation_goals(config.validation_goals)
        )
        # The people user is evaluated with its default rates, so that runs are comparable.
        user = PEOPLE if config.user["name"] in ("people", "mixed") else config.user
        # The main scores are the agenda user's, unless it would have to answer read-backs.
        self.main_user = user if config.channel == "text" else AGENDA
        self.other_users = {} if user == self.main_user else {user["name"]: user}
        channel = self.trainer.channel
        self.main_simulator = env.create_simulator(self.main_user, channel)
        self.other_simulators = {
            name: env.create_simulator(user, channel) for name, user in self.other_users.items()
        }
        self.metrics: list[dict[str, Any]] = []
        self.elapsed_seconds = self._last_checkpoint_seconds = 0.0

    def restore_checkpoint(self, state: dict[str, Any]) -> None:
        """Load the trainer's state and the metrics from the `state` of a checkpoint."""
        self.trainer.load_state_dict(state["trainer"])
        self.metrics = state["metrics"]
        self.elapsed_seconds = self.metrics[-1]["seconds"]

    def iterate_training(self, directory: files.RunDirectory) -> Iterator[None]:
        """Train until the budget is used, and yield whenever there is progress to report."""
        if not self.metrics:
            self._save_progress(directory, self._compute_metrics())
        # Compiles the kernel before training is timed.
        self.trainer.simulator.get_achieved_slots(np.arange(0))
        episode_count = self.config.dialogues - self.config.demonstrations
        eval_count = min(self.config.evaluations, episode_count)
        for index in range(1, eval_count + 1):
            next_eval_episode = self.config.demonstrations + episode_count * index // eval_count
            if next_eval_episode > self.trainer.dialogues:
                yield from self._train_until(directory, next_eval_episode)
        yield
        self._write_summary(directory)
        (directory.path / files.CHECKPOINT).unlink(missing_ok=True)

    def _train_until(self, directory: files.RunDirectory, next_eval_episode: int) -> Iterator[None]:
        trainer, start_time = self.trainer, time.perf_counter()
        start_counts = self._get_counts()
        stride = self.config.dialogues // _PROGRESS_UPDATE_COUNT + 1
        try:
            while trainer.dialogues < next_eval_episode:
                trainer.run_until(min(next_eval_episode, trainer.dialogues + stride))
                yield
        except DivergedError as error:
            directory.write_file(FILE_NAME, self._serialize_policy())
            raise DivergedError(
                f"{error}. The last good policy is {directory.path / FILE_NAME}"
            ) from None
        episode_count, success_count, slot_count = (self._get_counts() - start_counts).tolist()
        row = self._compute_metrics() | {
            "training_success": success_count / episode_count,
            "subgoal_size": slot_count / episode_count,
        }
        self.elapsed_seconds += time.perf_counter() - start_time
        self._save_progress(directory, row)

    def _get_counts(self) -> np.ndarray:
        """Return the cumulative numbers of training episodes, successes and assigned slots."""
        return np.array([self.trainer.dialogues, self.trainer.successes, self.trainer.slots])

    def _iterate_test_goals(self) -> Iterator[GoalPool]:
        goal_count = self.env.goals.round_test_count(self.config.test_goals)
        return self.env.goals.iterate_test_goals(goal_count, EVALUATION_SEED)

    def _evaluate_policy(self, simulator: Simulator, goals: Iterable[GoalPool]) -> dict[str, Any]:
        run_episodes = create_episode_runner(simulator, self.trainer.policy)
        return evaluate_policy(self.env.task, run_episodes, goals, EVALUATION_SEED)

    def _test_policy(self, user: dict[str, Any]) -> dict[str, Any]:
        return self._evaluate_policy(self.env.create_simulator(user), self._iterate_test_goals())

    def _compute_metrics(self) -> dict[str, Any]:
        """Evaluate the policy on the curve's goals, and return a row of `metrics.jsonl`."""
        scores = self._evaluate_policy(self.main_simulator, self.curve_goals)
        row = {
            "dialogues": self.trainer.dialogues,
            "epoch": self.trainer.epochs,
            **{name: scores[name] for name in CURVE_SCORES},
            "goal_size": float(self.trainer.curriculum.slot_counts.mean()),
        }
        for user, simulator in self.other_simulators.items():
            scores = self._evaluate_policy(simulator, self.curve_goals)
            row |= {f"{user}_{name}": scores[name] for name in ("strict_success", "reward")}
        for component in (self.trainer.curriculum, self.trainer.learner):
            for name, value in component.report().items():
                if name in row or name in _RESERVED_METRICS:
                    raise InputError(
                        f"{type(component).__name__} reports {name!r}, a name that is taken by "
                        "another metric. Rename that key in report()"
                    )
                row[name] = np.asarray(value).item()
        return row

    def _save_progress(self, directory: files.RunDirectory, row: dict[str, Any]) -> None:
        """Append `row` to the metrics, and write them, the policy and a checkpoint if it is due."""
        start_time, policy_content = time.perf_counter(), self._serialize_policy()
        reward_keys = ["reward", *(f"{user}_reward" for user in self.other_simulators)]
        self.metrics.append(row | {"seconds": self.elapsed_seconds})
        rewards = [sum(metrics[key] for key in reward_keys) for metrics in self.metrics]
        if rewards[-1] >= max(rewards) and self.config.curve_goals == "validation":
            directory.write_file(files.BEST_POLICY, policy_content)
        directory.write_file(FILE_NAME, policy_content)
        directory.write_lines(files.METRICS, self.metrics)
        self._check_custom_state()  # an attribute may first be assigned during training
        if self.elapsed_seconds - self._last_checkpoint_seconds >= self.checkpoint_interval:
            self._last_checkpoint_seconds = self.elapsed_seconds
            directory.write_checkpoint(
                {"trainer": self.trainer.state_dict(), "metrics": self.metrics}
            )
        self.elapsed_seconds += time.perf_counter() - start_time

    def _serialize_policy(self) -> bytes:
        return serialize_policy(
            self.trainer.policy, self.config.space, self.config.mask, self.hold_out_record
        )

    def _check_custom_state(self) -> None:
        """Raise an InputError if a checkpoint cannot store a custom curriculum or learner."""
        for component in (self.trainer.curriculum, self.trainer.learner):
            if not is_built_in(type(component)):
                from convlab_bpl.training.checkpoint import encode_state  # torch is slow to import

                encode_state(component.state_dict(), type(component).__name__)

    def _write_summary(self, directory: files.RunDirectory) -> None:
        from convlab_bpl.training.curve import draw_curve  # matplotlib is slow to import

        config, env, trainer = self.config, self.env, self.trainer
        summary = {
            "format": files.FORMAT,
            **self._test_policy(self.main_user),
            **env.describe_channel(),
            "held_out": self.hold_out_record["held_out"],
            "hold_out": env.goals.has_held_out,
            **env.goals.summarize_goal_file(),
            "train_domains": np.array(env.task.ontology.domains)[trainer.trained_domains].tolist(),
            "train_dialogues": trainer.dialogues,
            "train_turns": trainer.turns,
            "train_seconds": self.elapsed_seconds,
        }
        if config.curriculum.get("name", "none") != "none":
            summary |= trainer.goal_use.get_summary()
        if trainer.recording:
            directory.write_file(
                files.SUBGOALS, trainer.recording.to_bytes(trainer.curriculum.pool)
            )
        if self.other_simulators:
            summary["by_user"] = {
                name: self._test_policy(user) for name, user in self.other_users.items()
            }
        if (difficulty := trainer.curriculum.get_learned_difficulty()) is not None:
            run_episodes = create_episode_runner(trainer.simulator, trainer.policy)
            ordering, summary["difficulty"] = compare_difficulty(
                trainer.curriculum.pool, difficulty, run_episodes
            )
            directory.write_lines(files.ORDERING, ordering)
        title = f"{config.preset} on {env.task.name}, domains: {config.domains}, seed {config.seed}"
        directory.write_file(files.CURVE, draw_curve(self.metrics, title, config.curve_goals))
        directory.write_json(files.SUMMARY, summary)
