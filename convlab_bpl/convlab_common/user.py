"""The version-independent part of `BPLUserPolicy`: ConvLab's agenda user with a curriculum."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from convlab_bpl.convlab_common.curriculum_dialogue import CurriculumDialogue
from convlab_bpl.convlab_common.randomness import (
    GlobalRandom,
    SeededRandom,
    SeedWatcher,
    seed_global_rngs,
)
from convlab_bpl.convlab_common.reward_routing import find_caller, route_reward
from convlab_bpl.convlab_common.settings import create_goal_provider
from convlab_bpl.convlab_common.upstream import SeededUser, copy_prototype
from convlab_bpl.curricula import Curriculum
from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Goal

_GOAL_RETRIES = 20
_UNREAD_REWARD = (
    "BPLUserPolicy requires a call to get_reward() after a dialogue's last turn, got none, so the "
    "learner did not receive equation 2. Call user.get_reward() after each turn, or replace your "
    "environment's evaluator with UserRewardEvaluator(evaluator, user)"
)


class CurriculumUser(SeededUser):
    """A mixin that precedes ConvLab's agenda user in the base classes of `BPLUserPolicy`.

    Args:
        curriculum: A curriculum's name, a preset or a config file. The curriculum samples the
            goals and receives the outcomes. With None, this behaves as ConvLab's user.
        domains: The number of domains in a goal, as for `--domains`.
        seed: The seed of the goals and of the user's choices. With no other argument either, the
            user samples from the global generators, as ConvLab's does. Without a curriculum, a
            dialogue that follows a global reseed, as by `Analyzer`, depends only on the global
            seed and `seed`.
        goals: A goal file to sample from.
        held_out: Sample test goals. It requires `curriculum=None`.
        settings: Overrides of the preset, such as `{"curriculum.failures": 3}`.
        replace_goals: Use the curriculum's goal even if an `Environment` passes a goal to
            `init_session`. ConvLab-3's DDPT trainer requires this.
    """

    checkout: ClassVar[Path]
    environment_class: ClassVar[type]
    session_class: ClassVar[type]
    evaluator_class: ClassVar[type]
    goal_generator: Any
    is_terminated: Callable[[], bool]

    def __init__(
        self,
        curriculum: str | Path | None = None,
        domains: int | str | None = None,
        seed: int | None = None,
        goals: str | Path | None = None,
        held_out: bool = False,
        settings: Mapping[str, Any] | None = None,
        replace_goals: bool = False,
    ) -> None:
        if replace_goals and not curriculum:
            raise InputError(f"replace_goals=True requires a curriculum, got {curriculum!r}")
        super().__init__()
        self._provider = create_goal_provider(
            self.checkout, curriculum, held_out, settings, domains=domains, seed=seed, goals=goals
        )
        self.max_turn = self._provider.env.task.max_turns
        self.has_curriculum, self._seed_watcher = bool(curriculum), SeedWatcher()
        self._dialogue: CurriculumDialogue | None = None
        self._replace_goals, self.uses_curriculum_goal = replace_goals, False
        self.start_session(None)

    @property
    def curriculum(self) -> Curriculum | None:
        """The curriculum, or None without one and in a spawned worker process."""
        return self._provider.server.curriculum

    @property
    def policy(self) -> Self:
        """The user itself. `Analyzer` reads this attribute, which `RulePolicy` has."""
        return self

    def start_session(self, ini_goal: Any) -> None:
        """Implement `init_session`, whose parameter has a different name in each version."""
        if previous := self._dialogue:
            self._dialogue = None
            previous.episode.finish_episode()  # An unfinished episode is a failure.
            if previous.final_reward_unread and self.uses_curriculum_goal:
                raise InputError(_UNREAD_REWARD)
        provider, goal = self._provider, self._select_goal(ini_goal)
        if self.has_curriculum:
            self.uses_curriculum_goal = goal is None
            episode = provider.create_episode(goal)
            self.start_dialogue(episode.subgoal[0], SeededRandom(episode.seeds[0, 0]))
            task, evaluator = provider.env.task, copy_prototype(self.evaluator_class)
            self._dialogue = CurriculumDialogue(task, episode, self.domain_goals, evaluator)
            return
        user_seed, goal_seed = provider.sample_seeds(self._seed_watcher.poll_seed())
        rng = SeededRandom(user_seed) if provider.needs_seeds else GlobalRandom()
        self.start_dialogue(self._sample_goal(goal_seed) if goal is None else goal, rng)

    def _select_goal(self, ini_goal: Any) -> Goal | None:
        """Return the full goal that the caller specified, or None if the user chooses the goal."""
        if not ini_goal:
            return None
        # Trainers use an Environment, and evaluation scripts use a session.
        if self.has_curriculum and find_caller(self.environment_class):
            if self._replace_goals:
                return None
            if (name := self._provider.config.curriculum["name"]) != "none":
                raise InputError(
                    f"Environment.reset(goal) would bypass the curriculum {name!r}. Pass "
                    "replace_goals=True to BPLUserPolicy to use the curriculum's goals instead, "
                    "or curriculum='none' to use the goals passed to reset()"
                )
        return _as_goal(ini_goal)

    def _sample_goal(self, seed: int) -> Goal:
        if self._provider.chooses_goals:
            return self._provider.sample_goal(seed)
        with seed_global_rngs(seed) if self._provider.needs_seeds else nullcontext():
            return self._generate_goal()

    def _generate_goal(self) -> Goal:
        # The generator raises TypeError if it moves a train to the hotel's day and none matches.
        # That is rare, so a persistent error has another cause, and the last attempt raises it.
        for _ in range(_GOAL_RETRIES):
            with suppress(TypeError):
                return parse_goal(self.goal_generator.get_user_goal())
        return parse_goal(self.goal_generator.get_user_goal())

    def predict(self, sys_dialog_act: Any, **kwargs: Any) -> list[Act]:
        """Return the user's reply to the system acts."""
        # A user agent that has a tracker passes the tracker's state.
        system_acts = (
            sys_dialog_act["system_action"] if isinstance(sys_dialog_act, dict) else sys_dialog_act
        )
        user_acts: list[Act] = super().predict(system_acts)  # type: ignore[misc]
        if self._dialogue:
            route_reward(self.environment_class, self.session_class)
            self._dialogue.record_turn(system_acts, user_acts, self.is_terminated())
        return user_acts

    def get_reward(self) -> float:
        """Return BPL's equation 2 on strict success, or ConvLab's reward without a curriculum."""
        if self._dialogue:
            return self._dialogue.read_reward()
        return float(super().get_reward())  # type: ignore[misc]


def _as_goal(goal: Any) -> Goal:
    """Convert ConvLab's `Goal` object, or a dict in its layout. A `Goal` is returned as is."""
    if hasattr(goal, "domain_goals"):
        goal = goal.domain_goals | {"domain_ordering": goal.domains}
    return goal if isinstance(goal, Goal) else parse_goal(goal, "ini_goal")
