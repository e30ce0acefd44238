"""A space restricted to a selection of another space's features and actions."""

from collections.abc import Sequence

import numpy as np

from convlab_bpl.simulation.multi_domain.acts import CodedAct
from convlab_bpl.simulation.multi_domain.spaces.base import Space


class SubsetSpace(Space):
    """Expose only `features` and `actions` of `space`, in the specified order."""

    def __init__(self, space: Space, features: Sequence[str], actions: Sequence[str]) -> None:
        self._space, self.memory, self.feature_bounds = space, space.memory, space.feature_bounds
        self.features, self.actions = tuple(features), tuple(actions)
        self._feature_indices = [space.features.index(name) for name in features]
        self._action_indices = [space.actions.index(name) for name in actions]

    def listen(self, system_states: np.ndarray, env_indices: np.ndarray) -> None:
        self._space.listen(system_states, env_indices)

    def observe(
        self, system_states: np.ndarray, env_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        observations, action_mask = self._space.observe(system_states, env_indices)
        return (
            observations.take(self._feature_indices, axis=1),
            action_mask.take(self._action_indices, axis=1),
        )

    def render(
        self, system_states: np.ndarray, env_indices: np.ndarray, actions: np.ndarray
    ) -> None:
        full_actions = np.zeros((len(env_indices), len(self._space.actions)), bool)
        full_actions[:, self._action_indices] = actions
        self._space.render(system_states, env_indices, full_actions)

    def get_expert_actions(
        self, system_states: np.ndarray, env_indices: np.ndarray, is_noisy: bool
    ) -> np.ndarray:
        # The expert's error recovery may need any action, so it requires the full action set.
        is_noisy &= len(self.actions) == len(self._space.actions)
        actions = self._space.get_expert_actions(system_states, env_indices, is_noisy)
        return actions.take(self._action_indices, axis=1)

    def find_nearest_actions(self, turn: Sequence[CodedAct]) -> np.ndarray:
        return self._space.find_nearest_actions(turn)[self._action_indices]

    def get_domain_features(self, domain: str) -> tuple[str, ...]:
        return self._space.get_domain_features(domain)
