"""User goals: immutable `Goal` values, and `GoalPool` batches of them as integer arrays."""

from convlab_bpl.goals.goal import Goal, Slot, SlotRole
from convlab_bpl.goals.ontology import ABSENT, REQUESTED, Ontology, Vocabulary
from convlab_bpl.goals.pool import GoalPool

__all__ = ["ABSENT", "REQUESTED", "Goal", "GoalPool", "Ontology", "Slot", "SlotRole", "Vocabulary"]
