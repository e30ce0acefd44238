"""The record in which a simulator returns the evaluation of an episode."""

import numpy as np

from convlab_bpl.core.jit import jit
from convlab_bpl.simulation.records import Record, define_record

EPISODE_RESULT = define_record(
    success=np.bool_,
    strict_success=np.bool_,
    complete=np.bool_,  # whether the user considers its goal achieved
    cause=np.int8,  # of a strict failure, as an index into `Task.causes`
    cause_domain=np.int8,
    acts=np.int16,  # the number of system turns
    # Bitsets:
    domains=np.int32,  # the goal's domains
    solved_domains=np.int32,
    behaviors=np.int32,  # the behaviors that the user exhibited
    # NaN if the goal has no request, or no booking:
    inform_precision=np.float64,
    inform_recall=np.float64,
    inform_f1=np.float64,
    book_rate=np.float64,
)


@jit
def write_inform_scores(result: Record, requested: int, answered: int, unrequested: int) -> None:
    """Write inform recall, precision and F1 to `result`.

    Args:
        result: An EPISODE_RESULT record.
        requested: The number of slots that the goal requests.
        answered: The number of requested slots that the system informed (true positives).
        unrequested: The number of other slots that the system informed (false positives).
    """
    result.inform_recall = answered / requested if requested else np.nan
    result.inform_precision = answered / max(answered + unrequested, 1) if requested else np.nan
    result.inform_f1 = 2 * answered / (requested + answered + unrequested) if requested else np.nan
