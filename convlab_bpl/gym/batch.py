"""The arguments, masks and action formats of the Gymnasium and Stable-Baselines3 adapters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from convlab_bpl.core.act_format import format_acts
from convlab_bpl.curricula import Curriculum
from convlab_bpl.envs.curriculum_wrapper import CurriculumWrapper, StepResult
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.experiment import integration_config
from convlab_bpl.gym.spaces import create_action_space, create_observation_space
from convlab_bpl.policies.external import convert_actions

RENDER_MODES = ["ansi"]
_SETTINGS = [
    *EnvironmentSettings.model_fields,
    *integration_config.TRAINING_SETTINGS,
    "goals_seed",
    "device",
]


class DialogueBatch(CurriculumWrapper):
    """A `CurriculumWrapper` that is created from settings and takes Gymnasium's actions.

    Args:
        curriculum: A curriculum's name, a preset or a config file. None samples full goals.
        max_episode_steps: Truncate an episode after this many steps. None or -1 is no limit.
        settings: The settings of a run, except those of the learner and of evaluation.
    """

    def __init__(
        self,
        num_envs: int,
        curriculum: str | Path | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, got {num_envs}")
        step_limit = None if max_episode_steps == -1 else max_episode_steps
        if step_limit is not None and not (isinstance(step_limit, int) and step_limit > 0):
            raise InputError(f"max_episode_steps must be a positive integer, got {step_limit!r}")
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(f"render_mode must be None or 'ansi', got {render_mode!r}")
        integration_config.check_names(settings, "an environment", _SETTINGS)
        config = integration_config.load_config(curriculum or "none", settings)
        explicit_keys = integration_config.get_explicit_keys(curriculum, settings)
        task_env = TaskEnvironment(config)
        super().__init__(
            task_env,
            integration_config.create_curriculum(task_env, config, "dialogues" in explicit_keys),
            config.create_reward(task_env.task),
            num_envs,
            config.seed
            if "seed" in explicit_keys
            else int(np.random.default_rng().integers(2**63)),
            step_limit,
        )
        self.observation_space = create_observation_space(self.task, self.env.simulator)
        self.action_space = create_action_space(self.task)
        self._render_mode, self._has_reset = render_mode, False

    def reset(self, env_indices: np.ndarray, seeds: Sequence[int | None] = ()) -> None:
        if not self._has_reset and 0 < len(env_indices) < len(self.env.env_indices):
            raise ResetNeeded("call reset() for all environments before resetting some of them")
        super().reset(env_indices, seeds)
        self._has_reset |= len(env_indices) > 0

    def step(self, actions: ArrayLike) -> StepResult:
        """Step with an element of `action_space` for each environment, without masked actions."""
        if not self._has_reset:
            raise ResetNeeded("call reset() before step()")
        action_masks, is_multi_binary = self.env.action_masks, self.task.is_multi_binary
        return super().step(convert_actions(actions, action_masks, is_multi_binary))

    def get_sampling_masks(self) -> np.ndarray:
        """Return the masks for `Space.sample`. For `MultiBinary`, 2 means either value."""
        return self.env.action_masks * np.int8(2 if self.task.is_multi_binary else 1)

    def render(self, env_index: int) -> str | None:
        """Return the last system turn and user turn as text, or None without a `render_mode`."""
        if not self._render_mode:
            return None
        system_acts, user_acts = self.env.simulator.get_last_turn(env_index)
        system_line = f"system: {format_acts(system_acts)}\n" if system_acts else ""
        return f"{system_line}user: {format_acts(user_acts)}\n"


class BatchAdapter:
    """The members that every adapter has in addition to its framework's interface."""

    _batch: DialogueBatch

    @property
    def curriculum(self) -> Curriculum:
        """The curriculum that samples the goals."""
        return self._batch.curriculum

    def advice(self) -> Any:
        """Return the rule policy's action for each environment, for demonstrations."""
        env = self._batch.env
        actions = env.simulator.get_expert_actions(env.env_indices)
        return actions.astype(np.int8) if env.task.is_multi_binary else actions.argmax(axis=1)

    def action_masks(self) -> np.ndarray:
        """Return a mask for each environment, in the layout of sb3-contrib's MaskablePPO.

        A binary action has two entries: one for the value 0, and one for 1.
        """
        masks = self._batch.env.action_masks
        if not self._batch.task.is_multi_binary:
            return masks.copy()
        return np.stack([np.ones_like(masks), masks], axis=2).reshape(len(masks), -1)


def get_final_info(result: StepResult, env_index: int) -> dict[str, Any]:
    """Return the `info` entries of an episode that ended in this step, and otherwise none."""
    if not (result.terminated[env_index] or result.truncated[env_index]):
        return {}
    return {
        "is_success": bool(result.success[env_index]),
        "out_of_turns": bool(result.out_of_turns[env_index]),
    }
