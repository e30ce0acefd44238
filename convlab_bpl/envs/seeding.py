"""The random number streams of a run, all derived from its seed."""

from enum import IntEnum

import numpy as np

from convlab_bpl.simulation.rng import RNG_MODULUS

# Every run is validated and tested on the goals of this seed, regardless of its seed.
EVALUATION_SEED = 0


class RngStream(IntEnum):
    """Independent streams, so that sampling from one does not affect the others."""

    TRAINING_GOALS = 0
    VALIDATION_GOALS = 1
    TEST_GOALS = 2
    TRAINING_USERS = 3
    EVALUATION_USERS = 4
    CURRICULUM = 5
    LEARNER = 6
    SPLIT = 7
    ERROR_MODEL = 8

    def create_rng(self, seed: int) -> np.random.Generator:
        """Create this stream's generator for a run's `seed`."""
        return np.random.default_rng([seed, self.value])


def sample_episode_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """Sample each episode's user seed and channel seed, shape (count, 2)."""
    return rng.integers(1, RNG_MODULUS, (count, 2))
