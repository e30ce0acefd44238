"""A random number generator for compiled code."""

from convlab_bpl.core.jit import jit
from convlab_bpl.simulation.records import Record

RNG_MODULUS = 2**31 - 1


@jit
def sample_uniform(rng_state: Record) -> float:
    """Sample from (0, 1) and advance `rng_state.seed`, which is in [1, RNG_MODULUS).

    This is Park and Miller's generator. Each episode has separate streams, so its trajectory
    does not depend on its batch.
    """
    rng_state.seed = rng_state.seed * 48271 % RNG_MODULUS
    return float(rng_state.seed / RNG_MODULUS)
