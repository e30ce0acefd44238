"""The two records of an episode. A space receives only SYSTEM_STATE, so it cannot read the goal."""

import numpy as np

from convlab_bpl.simulation.multi_domain.acts import SYSTEM_ACTS, USER_ACTS
from convlab_bpl.simulation.multi_domain.dialogue_state import TRACKER
from convlab_bpl.simulation.multi_domain.evaluator import EVALUATOR_STATE
from convlab_bpl.simulation.multi_domain.goal import GOAL, GOAL_STATUS
from convlab_bpl.simulation.multi_domain.implicit_references import REFERENCE_STATE
from convlab_bpl.simulation.records import define_record

SYSTEM_STATE = define_record(
    steps=np.int64, tracker=TRACKER, system_turn=SYSTEM_ACTS, user_turn=USER_ACTS
)
USER_STATE = define_record(
    seed=np.int64,  # the state of the channel's random stream
    out_of_turns=np.bool_,
    full_domains=np.int64,  # the bitset of the domains in which the first booking fails
    references=REFERENCE_STATE,
    goal=GOAL,
    goal_status=GOAL_STATUS,
    evaluator=EVALUATOR_STATE,
)
