"""The Stable-Baselines3 `VecEnv`, which runs all dialogues in one simulator."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from convlab_bpl.errors import InputError
from convlab_bpl.gym.batch import BatchAdapter, DialogueBatch, get_final_info


class DialogueVecEnv(BatchAdapter, VecEnv):
    """`num_envs` dialogues that share one curriculum. The other arguments are `DialogueBatch`'s."""

    def __init__(
        self, num_envs: int, curriculum: str | Path | None = None, **settings: Any
    ) -> None:
        self._batch = DialogueBatch(num_envs, curriculum, **settings)
        self.task, self.render_mode = self._batch.task, settings.get("render_mode")
        super().__init__(num_envs, self._batch.observation_space, self._batch.action_space)

    def reset(self) -> np.ndarray:
        """Start new episodes in all environments, and discard the unfinished ones."""
        self._batch.reset(self._batch.env.env_indices, self._seeds)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._get_infos()
        return self._batch.env.observations.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        batch = self._batch
        result = batch.step(self._actions)
        done, infos = result.terminated | result.truncated, self._get_infos()
        for info, is_time_limit in zip(infos, result.truncated & ~result.terminated, strict=True):
            info["TimeLimit.truncated"] = bool(is_time_limit)
        indices = np.flatnonzero(done)
        for index, observation in zip(indices, batch.env.observations[indices], strict=True):
            infos[index] |= get_final_info(result, int(index))
            infos[index]["terminal_observation"] = observation
        batch.reset(indices)
        for index, mask in zip(indices, batch.get_sampling_masks()[indices], strict=True):
            self.reset_infos[index] = {"action_mask": mask}
        return batch.env.observations.copy(), result.rewards.astype(np.float32), done, infos

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call `DialogueEnv`'s `reset`, `render`, `advice` or `action_masks` for `indices`."""
        selected = self._batch.env.env_indices[list(self._get_indices(indices))]
        match method_name:
            case "reset":
                return self._reset_selected(selected, *args, **kwargs)
            case "render":
                return [self._batch.render(index) for index in selected]
            case "advice" | "action_masks":
                return list(getattr(self, method_name)(*args, **kwargs)[selected])
        raise AttributeError(
            "method_name must be 'reset', 'render', 'advice' or 'action_masks', "
            f"got {method_name!r}"
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the attribute, which all environments share, once for each of `indices`."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set the attribute, which all environments share."""
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise InputError(
                f"the environments share {attr_name!r}, so indices must be None, got {indices}"
            )
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Do nothing: the environment holds no resources."""

    def _reset_selected(
        self, indices: np.ndarray, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> list[tuple[np.ndarray, dict[str, Any]]]:
        self._batch.truncate_episodes(np.unique(indices))
        self._batch.reset(indices, [seed] * len(indices))
        infos = self._get_infos()
        return [(self._batch.env.observations[index].copy(), infos[index]) for index in indices]

    def _get_infos(self) -> list[dict[str, Any]]:
        return [{"action_mask": mask} for mask in self._batch.get_sampling_masks()]
