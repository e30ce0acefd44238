"""The Gymnasium environment for a single dialogue."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from convlab_bpl.gym.batch import RENDER_MODES, BatchAdapter, DialogueBatch, get_final_info
from convlab_bpl.simulation.base import SINGLE_ENV


class DialogueEnv(BatchAdapter, gymnasium.Env[np.ndarray, Any]):
    """One dialogue, in which a step is a system turn and the user's reply.

    The arguments are `DialogueBatch`'s. `info["action_mask"]` is the `mask` argument of
    `action_space.sample`. After the last step, `info["is_success"]` is strict success on the
    subgoal.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 1}  # noqa: RUF012

    def __init__(
        self, curriculum: str | Path | None = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        self._batch = batch = DialogueBatch(1, curriculum, render_mode=render_mode, **settings)
        self.task, self.render_mode = batch.task, render_mode
        self.observation_space, self.action_space = batch.observation_space, batch.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start the next episode, and report an unfinished one to the curriculum as a failure."""
        super().reset(seed=seed)
        # A wrapper such as TimeLimit ends an episode without notifying the environment.
        self._batch.truncate_episodes(SINGLE_ENV)
        self._batch.reset(SINGLE_ENV, [seed])
        return self._batch.env.observations[0].copy(), self._get_info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Run one step. Masked actions are dropped from `action`."""
        if self._batch.env.done[0]:
            raise ResetNeeded("no episode is in progress: call reset() before step()")
        result = self._batch.step(np.asarray(action)[None])
        return (
            self._batch.env.observations[0].copy(),
            result.rewards.item(),
            result.terminated.item(),
            result.truncated.item(),
            self._get_info() | get_final_info(result, 0),
        )

    def advice(self) -> Any:
        """Return the rule policy's action, for demonstrations."""
        return super().advice()[0]

    def action_masks(self) -> np.ndarray:
        """Return the mask in the layout of sb3-contrib's MaskablePPO."""
        return super().action_masks()[0]

    def render(self) -> Any:
        """With `render_mode="ansi"`, return the last system turn and user turn."""
        return self._batch.render(0)

    def close(self) -> None:
        """Report an unfinished episode to the curriculum, as `reset` does."""
        self._batch.truncate_episodes(SINGLE_ENV)

    def _get_info(self) -> dict[str, Any]:
        return {"action_mask": self._batch.get_sampling_masks()[0]}
