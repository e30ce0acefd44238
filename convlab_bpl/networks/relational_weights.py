"""The relational network's weights as a flat vector: the embeddings, then the output weights."""

from typing import cast

import numpy as np

from convlab_bpl.errors import InputError
from convlab_bpl.policies import BasePolicy
from convlab_bpl.policies.relational import RelationalPolicy, RelationalWeights
from convlab_bpl.policies.relations import Relations

_INITIAL_STD = 0.25


def init_vector(
    relations: Relations, hidden: int, initial_score: float, rng: np.random.Generator
) -> np.ndarray:
    """Sample weights with which every act scores about `initial_score`."""
    vector = np.concatenate([x.ravel() for x in RelationalWeights.create_zeros(relations, hidden)])
    embeddings, output_weights = split_vector(vector, relations, hidden)
    # The embedding of a slot's name starts at zero, so a slot that training lacks acts as its type.
    is_shared = np.array([relation[0] != "slot" for relation in relations.relations])
    embeddings[is_shared, :hidden] = rng.normal(0, _INITIAL_STD, (is_shared.sum(), hidden))
    embeddings[relations.relations.index(("bias",)), hidden:] = initial_score
    output_weights[:] = rng.normal(0, _INITIAL_STD / np.sqrt(hidden), output_weights.shape)
    return vector


def split_vector(vector: np.ndarray, relations: Relations, hidden: int) -> RelationalWeights:
    """Return the weights as views of `vector`."""
    class_count = len(relations.act_classes)
    embeddings, output_weights = np.split(vector, [-class_count * hidden])
    return RelationalWeights(
        embeddings.reshape(-1, hidden + class_count), output_weights.reshape(-1, hidden)
    )


def get_policy_weights(policy: BasePolicy, hidden: int) -> RelationalWeights:
    """Return the weights of a relational `initial_policy`, which must have `hidden` units."""
    weights = cast(RelationalPolicy, policy).weights
    if (actual := weights.output_weights.shape[1]) != hidden:
        raise InputError(f"initial_policy needs learner.slot_hidden = {actual}, not {hidden}")
    return weights
