"""Generalized advantage estimation (GAE; Schulman et al. 2016)."""

import numpy as np

from convlab_bpl.dialogues import Transitions


def compute_gae(
    transitions: Transitions,
    values: np.ndarray,
    reward_scale: float,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Compute the advantage of each transition, for the rewards divided by `reward_scale`.

    `values` has shape (transition,), and holds the value of the state before each action.
    """
    indices = transitions.step, transitions.dialogue
    # Shape (timestep, episode), padded with zeros after the end of each episode.
    rewards, padded_values, advantages = np.zeros((3, indices[0].max() + 2, indices[1].max() + 1))
    rewards[indices], padded_values[indices] = transitions.reward / reward_scale, values
    td_errors = rewards[:-1] + discount * padded_values[1:] - padded_values[:-1]
    for step in reversed(range(len(td_errors))):
        advantages[step] = td_errors[step] + discount * gae_lambda * advantages[step + 1]
    return advantages[indices]
