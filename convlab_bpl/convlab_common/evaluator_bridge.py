"""Synchronizes a simulator's records with a dialogue that ConvLab's user runs.

ConvLab's evaluator computes the scores. The records add strict success, the failure cause and the
achieved slots.
"""

import math
from typing import Any

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.simulation.multi_domain.acts import BOOK, INFORM, CodedAct, write_coded_acts
from convlab_bpl.simulation.multi_domain.evaluator import SOLVED, WRONG_ANSWER
from convlab_bpl.simulation.multi_domain.fuzzy_match import QUOTED_ANSWERS
from convlab_bpl.simulation.multi_domain.schema import NO_SLOT, NO_VALUE, REFERENCE, UNKNOWN
from convlab_bpl.simulation.multi_domain.simulator import MultiDomainSimulator
from convlab_bpl.simulation.records import Record
from convlab_bpl.tasks.multiwoz.act_codec import encode_user_acts
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, SLOTS
from convlab_bpl.tasks.multiwoz.values import ValueEncoder


class EvaluatorBridge:
    """Connects ConvLab's evaluator to one dialogue of a simulator's batch.

    Args:
        goal: The user's mutable copy of the goal, into which it writes the system's answers.
    """

    def __init__(
        self,
        simulator: MultiDomainSimulator,
        values: ValueEncoder,
        index: int,
        goal: dict[str, Any],
        evaluator: Any,
    ) -> None:
        self._simulator, self._values, self._index, self._goal = simulator, values, index, goal
        self.evaluator = evaluator
        self.evaluator.add_goal(goal)

    def add_external_system_turn(self, acts: list[Act]) -> list[CodedAct]:
        """Add an external policy's turn, and return it encoded. The evaluator decides bookings."""
        previous_bookings = dict(self.evaluator.booked)
        self.evaluator.add_sys_da(acts)
        # ConvLab's user and evaluator accept a database value of "?" or "none" as an answer.
        normalized_acts = ([*head, "unknown" if value == "?" else value] for *head, value in acts)
        coded_acts = encode_user_acts(normalized_acts, self._values, none_is_value=True)
        coded_acts = [act for act in coded_acts if act[0] != BOOK and act[2] != REFERENCE]
        for name, row in self.evaluator.booked.items():
            if isinstance(row, dict) and not previous_bookings[name]:
                # A booking applies to the most recently mentioned domain.
                domain = DOMAINS.index(name)
                coded_acts += [
                    (INFORM, domain, NO_SLOT, NO_VALUE),
                    (BOOK, domain, REFERENCE, int(row["Ref"])),
                ]
        write_coded_acts(self._simulator.system_state[self._index]["system_turn"], coded_acts)
        self._simulator.track_system_turn(np.array([self._index]))
        return coded_acts

    def add_user_turn(self, acts: list[Act]) -> None:
        """Add a user turn, and copy the answers and bookings that the user has accepted."""
        self.evaluator.add_usr_da(acts)
        system_state = self._simulator.system_state[self._index]
        user_state = self._simulator.user_state[self._index]
        write_coded_acts(
            system_state["user_turn"], encode_user_acts(acts, self._values, none_is_value=True)
        )
        max_turns = self._simulator.task_data.database.schema["max_turns"]
        user_state["out_of_turns"] = 2 * system_state["steps"] >= max_turns
        goal_status = user_state["goal_status"]
        for name, blocks in self._goal.items():
            domain, unanswered = DOMAINS.index(name), 0
            for slot_name, answer in blocks.get("reqt", {}).items():
                slot = SLOTS.index(slot_name)
                unanswered |= (answer in QUOTED_ANSWERS) << slot
                goal_status["answers"][domain, slot] = (
                    ABSENT if answer == "?" else self._encode_answer(domain, slot, answer)
                )
            goal_status["unanswered"][domain] = unanswered
            if blocks.get("booked") == "yes":
                goal_status["unbooked"] &= ~(1 << domain)

    def _encode_answer(self, domain: int, slot: int, answer: str) -> int:
        # The user quotes answers such as "no", to distinguish them from a missing answer.
        code = self._values.encode_value(domain, slot, str(answer).strip('"'))
        return UNKNOWN if code == REQUESTED else code

    def write_scores(self, result: Record) -> None:
        """Write ConvLab's scores to `result`, the dialogue's `EPISODE_RESULT` record."""
        evaluator = self.evaluator
        names = ("inform_precision", "inform_recall", "inform_f1", "book_rate")
        for name, score in zip(names, (*evaluator.inform_F1(), evaluator.book_rate()), strict=True):
            result[name] = math.nan if score is None else score
        result["success"] = evaluator.task_success()
        if not result["success"] and result["cause"] == SOLVED:
            result["cause"] = WRONG_ANSWER
            result["cause_domain"] = DOMAINS.index(next(iter(self._goal)))
        result["strict_success"] = result["cause"] == SOLVED
