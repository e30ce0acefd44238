"""Evaluates a participant's final bookings and answers with the simulator's evaluator."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

import numpy as np

from convlab_bpl.assistant.proposals import find_rows, get_entity
from convlab_bpl.dialogues import Act
from convlab_bpl.goals import ABSENT, REQUESTED, GoalPool
from convlab_bpl.language.booking import Booking
from convlab_bpl.simulation.episode_result import EPISODE_RESULT
from convlab_bpl.simulation.multi_domain import evaluator, kernels
from convlab_bpl.simulation.multi_domain.database import NO_ROW
from convlab_bpl.simulation.multi_domain.dialogue import USER_STATE
from convlab_bpl.simulation.multi_domain.dialogue_state import TRACKER
from convlab_bpl.simulation.multi_domain.goal import init_goal_status, load_goal
from convlab_bpl.simulation.records import allocate_records
from convlab_bpl.simulation.single_domain.schema import SPECIAL_VALUES
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain

_INFORMING_INTENTS = ("inform", "recommend", "offerbook", "book")


class Verdict(StrEnum):
    """The outcome of a dialogue: success, or the cause of its failure. The values are stored."""

    SERVED = "served"
    NOT_BOOKED = "not booked"
    WRONG_ENTITY = "booked the wrong entity"
    WRONG_BOOKING_SLOTS = "booked without the right details"
    UNREQUESTED_BOOKING = "booked unasked"
    UNANSWERED = "question not answered"
    WRONG_ANSWER = "wrong answer"


# The verdict for each cause of the evaluator, from best to worst.
_VERDICTS = {
    evaluator.SOLVED: Verdict.SERVED,
    evaluator.WRONG_ANSWER: Verdict.WRONG_ANSWER,
    evaluator.USER_TERMINATED: Verdict.UNANSWERED,
    evaluator.PREMATURE_BOOKING: Verdict.WRONG_BOOKING_SLOTS,
}


def evaluate_dialogue(
    task: Task, goal: GoalPool, system_turns: Sequence[Sequence[Act]], bookings: Sequence[Booking]
) -> Verdict:
    """Return the first failure in the order of the goal's domains, or `SERVED`.

    Args:
        goal: A pool of one goal.
        system_turns: The acts of each system turn, with the task's slot names.
        bookings: The bookings that stand at the end of the dialogue.
    """
    if not isinstance(task, MultiDomain):
        return _evaluate_single_domain(task, goal, system_turns, bookings)
    verdicts = _FinalState(task, goal, system_turns, bookings).iterate_verdicts()
    return next((verdict for verdict in verdicts if verdict != Verdict.SERVED), Verdict.SERVED)


def _get_informed_values(turns: Sequence[Sequence[Act]], domain: str) -> list[dict[str, str]]:
    """Return the slot values of `domain` that each turn states."""
    return [
        {act[2]: act[3] for act in acts if act[0] in _INFORMING_INTENTS and act[1] == domain}
        for acts in turns
    ]


def _evaluate_single_domain(
    task: Task, goal: GoalPool, system_turns: Sequence[Sequence[Act]], bookings: Sequence[Booking]
) -> Verdict:
    """Check the booking against the table, since the single-domain evaluator accepts any answer."""
    if not bookings:
        return Verdict.NOT_BOOKED
    if len(bookings) > 1:
        return Verdict.UNREQUESTED_BOOKING
    [booking], ontology, codes = bookings, task.ontology, goal.values.copy()
    answers = {
        slot: value
        for values in _get_informed_values(system_turns, booking.domain)
        for slot, value in values.items()
        if value not in SPECIAL_VALUES
    } | booking.slots
    for index in np.flatnonzero((codes[0, 0] != ABSENT) & ~ontology.required[0]):
        slot, code = ontology.slots[index], codes[0, 0, index]
        if code != REQUESTED:
            if booking.slots.get(slot, "").lower() != ontology.vocabulary.id_to_value[code].lower():
                return Verdict.WRONG_BOOKING_SLOTS
        elif answer := answers.get(slot):
            codes[0, 0, index] = ontology.vocabulary.get(answer, REQUESTED)
        else:
            return Verdict.UNANSWERED
    return Verdict.WRONG_ANSWER if task.get_unmatched_mask(codes).any() else Verdict.SERVED


class _FinalState:
    """The end of a multi-domain dialogue, as input for the evaluator.

    The evaluator checks entities, booking slots and answers. It leaves missing or unrequested
    bookings and the taxi's route to the simulated user, so this class checks those.
    """

    def __init__(
        self,
        task: MultiDomain,
        goal: GoalPool,
        system_turns: Sequence[Sequence[Act]],
        bookings: Sequence[Booking],
    ) -> None:
        self._task, self._schema, self._system_turns = task, task.task_data.schema, system_turns
        self._goal, self._goal_dict = goal, goal[0].to_dict()
        self._bookings = {booking.domain: booking for booking in bookings}
        self._has_second_booking = len(self._bookings) < len(bookings)
        self._vocabulary, cells = task.ontology.vocabulary, task.database.cells
        # A request-only column has one code per exact spelling, but answers ignore letter case.
        codes = [
            self._vocabulary.get(value, code)
            for code, value in enumerate(self._vocabulary.id_to_value)
        ]
        self._database = task.database._replace(cells=np.array(codes, cells.dtype)[cells])

    def iterate_verdicts(self) -> Iterator[Verdict]:
        """Yield the verdicts of the goal's domains, and then that of any other booking."""
        if self._has_second_booking:
            yield Verdict.UNREQUESTED_BOOKING
        venues: list[str] = []
        for name in self._goal[0].domains:
            domain = self._schema.domains[self._schema.domain_names.index(name)]
            if (name in self._bookings) != (domain.is_taxi or "book" in self._goal_dict[name]):
                yield Verdict.UNREQUESTED_BOOKING if name in self._bookings else Verdict.NOT_BOOKED
            elif domain.is_taxi and not self._matches_taxi_goal(self._bookings[name], venues):
                yield Verdict.WRONG_BOOKING_SLOTS
            else:
                yield self._evaluate_domain(name, self._get_answers(name))
            venues += [name] * domain.is_venue
        if self._bookings.keys() - self._goal[0].domains:
            yield Verdict.UNREQUESTED_BOOKING

    def _get_answers(self, domain: str) -> dict[str, str]:
        """Return the last answer to each request, and the entity's name if the last turn had it."""
        answers, name_slot = dict[str, str](), self._schema.name
        requests, name_answer = self._goal_dict[domain].get("reqt", ()), {}
        for values in _get_informed_values(self._system_turns, domain):
            if turn_answers := {slot: values[slot] for slot in requests if slot in values}:
                answers |= turn_answers
                name_answer = {name_slot: values[name_slot]} if name_slot in values else {}
        return answers | name_answer

    def _evaluate_domain(self, domain: str, answers: Mapping[str, str]) -> Verdict:
        """Return the best verdict over the rows that the booking of `domain` can refer to."""
        rows = [NO_ROW]
        if "book" in self._goal_dict[domain]:
            entity = get_entity(self._task, self._bookings[domain])
            rows = find_rows(self._task.task_data, domain, entity)
            # The read-back of a booking also answers requests for the entity's slots.
            answers = {**entity, **answers}
        causes = {self._run_evaluator(domain, answers, row) for row in rows}
        return next(
            (_VERDICTS[cause] for cause in _VERDICTS if cause in causes), Verdict.WRONG_ENTITY
        )

    def _run_evaluator(self, domain_name: str, answers: Mapping[str, str], row: int) -> int:
        """Return the cause for one domain in which `answers` were given and `row` was booked."""
        schema, domain = self._database.schema, self._schema.domain_names.index(domain_name)
        states, [tracker], results = (
            allocate_records(1, dtype) for dtype in (USER_STATE, TRACKER, EPISODE_RESULT)
        )
        state, goal, status = states[0], states[0].goal, states[0].goal_status
        load_goal(schema, goal, self._goal.values[0], self._goal.fail_info[0], np.array([domain]))
        init_goal_status(status, goal)
        answered_slots = self._encode_values(answers, status.answers[domain])
        # A name that came with the answers must also be true of the row.
        goal.requests[domain] |= answered_slots
        status.unanswered[domain] &= ~answered_slots
        state.evaluator.informed_slots[domain] = answered_slots
        if row != NO_ROW:
            self._encode_values(self._bookings[domain_name].slots, tracker.resolved_belief[domain])
            evaluator.record_booking(schema, tracker, state, domain, row)
        kernels.evaluate_episodes(self._database, states, np.arange(1), results, np.zeros(1, int))
        return int(results[0].cause)

    def _encode_values(self, values: Mapping[str, str], codes: np.ndarray) -> int:
        """Write `values` to `codes`, shape (MAX_SLOTS,). Return the bitset of their slots."""
        indices = [self._schema.slots.index(slot) for slot in values]
        codes[indices] = [self._vocabulary.get(value, REQUESTED) for value in values.values()]
        return sum(1 << index for index in indices)

    def _matches_taxi_goal(self, booking: Booking, earlier_venues: Sequence[str]) -> bool:
        """Check the time and the route, which by default joins the last two `earlier_venues`."""
        constraints = self._goal_dict[booking.domain]["info"]
        endpoint_slots = self._schema.destination, self._schema.origin
        return all(
            self._canonicalize_name(booking.slots.get(slot, "")) == self._canonicalize_name(value)
            for slot, value in constraints.items()
        ) and all(
            slot in constraints or self._is_venue_name(booking.slots.get(slot, ""), venue)
            for slot, venue in zip(endpoint_slots, reversed(earlier_venues), strict=False)
        )

    def _is_venue_name(self, value: str, domain: str) -> bool:
        """Return whether `value` is "the <domain>", or names an entity that serves `domain`."""
        name, name_slot = self._canonicalize_name(value), self._schema.name
        answers = {name_slot: name} | self._get_answers(domain)
        return name == f"the {domain}" or (
            name == self._canonicalize_name(answers[name_slot])
            and self._evaluate_domain(domain, answers) == Verdict.SERVED
        )

    def _canonicalize_name(self, value: str) -> str:
        """Return the table's spelling of `value`, such as "ask restaurant" for "ask"."""
        code, names = self._vocabulary.get(value, REQUESTED), self._database.canonical_names
        return self._vocabulary.id_to_value[names[code] if code < len(names) else code]
