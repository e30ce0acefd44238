"""Upgrades a summary-space policy of format 1, which has fewer features and actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# The names that the summary space has gained since 0.1.0. A policy may lack these, and no others.
_ADDED_ACTIONS = ("offer_other", "cancel", "narrow", "describe", "ask_again")
_ADDED_NAMES = frozenset(
    (
        *_ADDED_ACTIONS,
        *(f"last_{action}" for action in _ADDED_ACTIONS),
        *("user_named_no_domain", "user_was_vague", "user_affirmed", "user_negated"),
        *("user_says_yes_or_no", "several_domains"),
        *("booking_wanted", "other_wanted", "cancelling_wanted"),
        *("constraints_unchecked", "constraints_unconfirmed"),
        *("details_unchecked", "details_unconfirmed"),
    )
)
_DISABLED_ACTION_BIAS = -1e9


def has_v1_names(saved: Sequence[str], current: Sequence[str]) -> bool:
    """Return whether `saved` is `current` without the names that were added after format 1."""
    return len(saved) < len(current) and sorted(saved) == sorted(set(current) - _ADDED_NAMES)


def upgrade_policy(policy: Any, features: Sequence[str], actions: Sequence[str]) -> dict[str, Any]:
    """Return the fields to replace in `policy`, so that it has these features and actions.

    The new features get zero weights, and the new actions are never taken.
    """
    rows, networks = [features.index(name) for name in policy.features], {}
    for name, ((weight, bias), *later_layers) in policy.get_networks().items():
        # The inputs of every network start with the features.
        padded = np.zeros((len(features), weight.shape[1]), weight.dtype)
        padded[rows] = weight[: len(rows)]
        networks[name] = [(np.vstack([padded, weight[len(rows) :]]), bias), *later_layers]
    weight, bias = networks["layers"][-1]
    columns = [actions.index(name) for name in policy.actions]
    padded = np.zeros((len(weight), len(actions)), weight.dtype)
    padded_bias = np.full(len(actions), _DISABLED_ACTION_BIAS, bias.dtype)
    padded[:, columns], padded_bias[columns] = weight, bias
    networks["layers"][-1] = padded, padded_bias
    return {"features": tuple(features), "actions": tuple(actions), **networks}
