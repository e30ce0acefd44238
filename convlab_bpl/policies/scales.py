"""Power-of-two feature scales, which are part of a feature's name, as in `matches_* / 2**4`.

Such scaling is exact in floating point, so converting the weights changes no score.
"""

from collections.abc import Sequence

import numpy as np

from convlab_bpl.policies.base import BasePolicy

_SEPARATOR = " / 2**"


def format_scaled_name(name: str, exponent: int) -> str:
    """Return the name of the feature `name` divided by `2**exponent`."""
    return f"{name}{_SEPARATOR}{exponent}" if exponent else name


def parse_scaled_name(name: str) -> tuple[str, int]:
    """Return the arguments of `format_scaled_name` that produce `name`."""
    base_name, separator, exponent = name.rpartition(_SEPARATOR)
    return (base_name, int(exponent)) if separator and exponent.isdecimal() else (name, 0)


def remove_scales(names: Sequence[str]) -> list[str]:
    """Return `names` without their scales."""
    return [parse_scaled_name(name)[0] for name in names]


def rescale_policy(policy: BasePolicy, features: Sequence[str]) -> BasePolicy:
    """Return an equivalent policy whose inputs have the scales in `features`."""
    if list(policy.features) == list(features):
        return policy
    pairs = zip(features, policy.features, strict=True)
    exponents = [parse_scaled_name(new)[1] - parse_scaled_name(old)[1] for new, old in pairs]
    return policy.rescale_features(features, 2.0 ** np.array(exponents))
