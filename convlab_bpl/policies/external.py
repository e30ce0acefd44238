"""Adapts the actions and policies of other reinforcement learning libraries."""

from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from convlab_bpl.dialogues import Actor
from convlab_bpl.errors import InputError

# Maps observations of shape (episode, feature) and a mask of shape (episode, action) to actions.
ExternalPolicy: TypeAlias = Callable[[np.ndarray, np.ndarray], ArrayLike]


@runtime_checkable
class Agent(Protocol):
    """An external policy with state, which it keeps for each episode id. No base class is needed.

    If it has `needs_acts = True`, `select_actions` receives a fourth argument: for each episode,
    a pair of the system's last acts and the user's reply, as the tracker observed it.
    """

    def reset_episodes(self, episode_ids: np.ndarray) -> None:
        """Start these episodes. All earlier ones have ended, and their ids are not used again."""

    def select_actions(
        self, episode_ids: np.ndarray, observations: np.ndarray, action_masks: np.ndarray
    ) -> ArrayLike:
        """Return the actions of the unfinished episodes, in a form that `convert_actions` takes."""


def convert_actions(
    actions: ArrayLike, action_mask: np.ndarray, is_multi_binary: bool
) -> np.ndarray:
    """Convert `actions` to a mask of shape (episode, action), without the masked actions.

    Args:
        actions: 0s and 1s with the shape of `action_mask` if `is_multi_binary`. Otherwise, an
            action index for each episode.
    """
    array, (episode_count, action_count) = np.asarray(actions), action_mask.shape
    if is_multi_binary:
        if array.shape == action_mask.shape and (
            array.dtype == bool or np.count_nonzero(array) == np.count_nonzero(array == 1)
        ):
            return action_mask & (array != 0)
        expected = f"0s and 1s of shape {action_mask.shape}"
    else:
        is_index_array = array.shape == (episode_count,) and array.dtype.kind in "iu"
        if is_index_array and ((array >= 0) & (array < action_count)).all():
            return action_mask & np.equal(array[:, None], np.arange(action_count))
        expected = f"{episode_count} integers from 0 to {action_count - 1}"
    raise InputError(
        f"the actions should be {expected}: got shape {array.shape}, "
        f"with values such as {array.ravel()[:4].tolist()}"
    )


def as_actor(policy: ExternalPolicy, is_multi_binary: bool) -> Actor:
    """Wrap `policy` as an `Actor`. It receives only the observations and a copy of the mask."""
    return lambda view: convert_actions(
        policy(view.features, view.allowed.copy()), view.allowed, is_multi_binary
    )
