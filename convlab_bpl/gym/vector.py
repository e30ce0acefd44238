"""The Gymnasium vector environment, which runs all dialogues in one simulator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.gym.batch import BatchAdapter, DialogueBatch
from convlab_bpl.gym.env import DialogueEnv

Array = np.ndarray


class DialogueVectorEnv(BatchAdapter, VectorEnv[Array, Array, Array]):
    """`num_envs` dialogues that share one curriculum, with the interface of `SyncVectorEnv`.

    The arguments other than `autoreset_mode` are `DialogueBatch`'s.
    """

    metadata = DialogueEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        curriculum: str | Path | None = None,
        *,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            names = [mode.value for mode in AutoresetMode]
            raise make_unknown_name_error("autoreset_mode", str(autoreset_mode), names) from None
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self._batch = DialogueBatch(num_envs, curriculum, render_mode=render_mode, **settings)
        self.task, self.num_envs, self.render_mode = self._batch.task, num_envs, render_mode
        self.single_observation_space = self._batch.observation_space
        self.single_action_space = self._batch.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes in all environments, or in those of `options["reset_mask"]`.

        Args:
            seed: One for each environment. An integer expands to `seed`, `seed + 1` and so on.
            options: With `reset_mask`, unfinished episodes are reported to the curriculum as
                failures. Without it they are discarded.
        """
        seeds, reset_mask = self._expand_seed(seed), (options or {}).get("reset_mask")
        mask = np.ones(self.num_envs, bool) if reset_mask is None else np.asarray(reset_mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(
                f"reset_mask must be a bool array of shape ({self.num_envs},), "
                f"got {mask.dtype} of shape {mask.shape}"
            )
        super().reset(seed=seeds[0])
        indices = np.flatnonzero(mask)
        if reset_mask is not None:
            self._batch.truncate_episodes(indices)
        self._batch.reset(indices, [seeds[index] for index in indices.tolist()])
        return self._batch.env.observations.copy(), self._get_info(mask)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Step each environment, and reset finished episodes according to `autoreset_mode`."""
        batch = self._batch
        previously_done = np.flatnonzero(batch.env.done)
        if self.autoreset_mode is AutoresetMode.DISABLED and len(previously_done):
            raise ResetNeeded(
                f"environments {previously_done.tolist()} have no episode in progress: "
                "call reset(options={'reset_mask': mask}) before step()"
            )
        result = batch.step(actions)
        done, info = result.terminated | result.truncated, {}
        final_info = _mask_entries(
            done, is_success=result.success, out_of_turns=result.out_of_turns
        )
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            info = final_info
            batch.reset(previously_done)
        elif len(indices := np.flatnonzero(done)):
            final_obs = np.full(self.num_envs, None, object)
            for index in indices:
                final_obs[index] = batch.env.observations[index].copy()
            final_info |= self._get_info(done)
            info = _mask_entries(done, final_obs=final_obs, final_info=final_info)
            batch.reset(indices)
        info |= self._get_info(np.ones(self.num_envs, bool))
        return (
            batch.env.observations.copy(),
            result.rewards,
            result.terminated,
            result.truncated,
            info,
        )

    def render(self) -> Any:
        """Return `DialogueEnv.render()` for each environment."""
        return tuple(map(self._batch.render, range(self.num_envs)))

    def _expand_seed(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if len(seeds) != self.num_envs:
            raise InputError(f"seed must have num_envs={self.num_envs} items, got {len(seeds)}")
        return [None if item is None else int(item) for item in seeds]

    def _get_info(self, mask: Array) -> dict[str, Any]:
        return _mask_entries(mask, action_mask=self._batch.get_sampling_masks() * mask[:, None])


def _mask_entries(mask: Array, **entries: Any) -> dict[str, Any]:
    """Add Gymnasium's `_key` for each key: the mask of the environments that have the entry."""
    return entries | {f"_{key}": mask.copy() for key in entries}
