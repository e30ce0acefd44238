"""A port of ConvLab-2's agenda-based user simulator."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    count_bits,
    find_lowest_bit,
    find_nth_bit,
    has_bit,
    to_bit,
    to_bitset,
)
from convlab_bpl.simulation.multi_domain.acts import (
    BOOKED,
    BOOKING,
    INFORM,
    NO_BOOK,
    NO_OFFER,
    OFFER_BOOK,
    RECOMMEND,
    REQUEST,
    SELECT,
)
from convlab_bpl.simulation.multi_domain.database import Database, ValueTables, matches_constraint
from convlab_bpl.simulation.multi_domain.goal import infer_taxi_endpoint, is_complete
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.schema import (
    CHOICE,
    DONT_CARE,
    GENERAL,
    MAX_SLOTS,
    NO_SLOT,
    NO_VALUE,
    NOT_BOOKING,
    UNKNOWN,
)
from convlab_bpl.simulation.multi_domain.users.agenda_groups import ACT_GROUPS, NO_INDEX, group_acts
from convlab_bpl.simulation.multi_domain.users.agenda_stack import (
    AGENDA,
    close_agenda,
    get_pending_slots,
    pop_turn,
    push_act,
    remove_act,
)
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.records import Record, allocate_records, define_record, wrap_record
from convlab_bpl.simulation.rng import sample_uniform

_INFORM_INTENTS = to_bitset(INFORM, RECOMMEND, OFFER_BOOK, BOOKED)
_REFUSAL_INTENTS = to_bitset(NO_OFFER, NO_BOOK)

AGENDA_USER_STATE = define_record(
    domains=np.int64,  # bitset of the goal's domains
    fail_info_domains=np.int64,  # those in which `fail_info` still replaces the constraints
    agenda=AGENDA,
)


class AgendaUser(User):
    """Emit up to four acts of one domain per turn, and all booking slots in one turn."""

    memory_type = AGENDA_USER_STATE

    def __init__(self, settings: Any, database: Database, confusions: ConfusionTable) -> None:
        super().__init__(settings, database, confusions)
        self._schema, self._groups = wrap_record(database.schema), allocate_records(1, ACT_GROUPS)

    def begin(self, user_states: np.ndarray, env_indices: np.ndarray, seeds: np.ndarray) -> None:
        _reset_users(self.database.schema, self.memory.records, user_states, env_indices, seeds)

    def reply(
        self, system_states: np.ndarray, user_states: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        done = np.empty(len(env_indices), bool)
        _step_users(
            self._schema,
            self.database.value_tables,
            self.memory.records,
            self._groups,
            system_states,
            user_states,
            env_indices,
            done,
        )
        return done


@kernel
def _reset_users(
    schema: Record,
    users: np.ndarray,
    user_states: np.ndarray,
    env_indices: np.ndarray,
    seeds: np.ndarray,
) -> None:
    """Push each domain's opening act and constraints, with the first domain on top."""
    for index in range(len(env_indices)):
        user, goal = users[env_indices[index]], user_states[env_indices[index]].goal
        user.agenda.seed, user.agenda.current_domain = seeds[index], GENERAL
        close_agenda(user.agenda)
        for position in range(goal.length - 1, -1, -1):
            domain = goal.order[position]
            user.domains |= to_bit(domain)
            user.fail_info_domains |= to_bit(domain) * (goal.fail_info[domain] != 0)
            _push_shuffled_constraints(user, schema, goal, domain)
            _push_inform(user, schema, domain, to_int64(NO_SLOT), to_int64(NO_VALUE))


@kernel
def _step_users(
    schemas: np.ndarray,
    value_tables: ValueTables,
    users: np.ndarray,
    groups: np.ndarray,
    system_states: np.ndarray,
    user_states: np.ndarray,
    env_indices: np.ndarray,
    done: np.ndarray,
) -> None:
    schema = schemas[0]
    for index in range(len(env_indices)):
        user, system_state, user_state = (
            users[env_indices[index]],
            system_states[env_indices[index]],
            user_states[env_indices[index]],
        )
        user.agenda.push_count = 0
        user_state.out_of_turns = 2 * system_state.steps >= schema.max_turns
        continues = not user_state.out_of_turns and _process_system_turn(
            user, schema, value_tables, user_state, system_state.system_turn, groups[0]
        )
        if continues and not is_complete(user_state.goal_status, user_state.goal):
            _push_next_acts(user, schema, user_state)
        else:
            close_agenda(user.agenda)
        pop_turn(user.agenda, schema, system_state.user_turn)
        done[index] = user.agenda.length == 0


@jit
def _push_shuffled_constraints(user: Record, schema: Record, goal: Record, domain: int) -> None:
    # One sample determines the permutation: each selection leaves a uniform remainder for the next.
    slots, uniform = goal.fail_info[domain] or goal.constraints[domain], sample_uniform(user.agenda)
    for count in range(count_bits(slots), 0, -1):
        rank = int(uniform * count)
        uniform = uniform * count - rank
        slot = find_nth_bit(slots, rank)
        slots &= ~to_bit(slot)
        _push_inform(user, schema, domain, slot, _get_goal_value(user, goal, domain, slot))


@jit
def _process_system_turn(
    user: Record,
    schema: Record,
    value_tables: ValueTables,
    user_state: Record,
    turn: Record,
    groups: Record,
) -> bool:
    """Process the system's acts, refusals first. Return False if the user terminates."""
    goal, intents = user_state.goal, 0
    group_acts(groups, schema, turn)
    for group in range(groups.count):
        domain = groups.domain[group]
        intents |= to_bit(groups.intent[group])
        if groups.first_index[group] != NO_INDEX and has_bit(user.domains, domain):
            user.agenda.current_domain = domain
    current_domain = user.agenda.current_domain
    for group in range(groups.count if intents & _REFUSAL_INTENTS else 0):
        intent, domain = groups.intent[group], groups.domain[group]
        if groups.first_index[group] == NO_INDEX:
            continue
        if intent == NO_BOOK and has_bit(schema.has_capacity, domain):
            # If no other entity matches, the goal no longer has the booking.
            user.domains &= ~(to_bit(domain) * (not goal.booking_slots[domain]))
        elif intent == NO_BOOK and current_domain != GENERAL and goal.booking_slots[current_domain]:
            return False
        is_refused = intent == NO_OFFER and has_bit(user.domains, domain)
        if is_refused and has_bit(schema.linked_domains, domain):
            is_refused = not _correct_linked_names(user, schema, goal, turn, groups, group)
        if is_refused and not _process_no_offer(user, schema, goal, domain):
            return False
    offered_domains = 0
    for group in range(groups.count):
        offered_domains |= _process_act_group(
            user, schema, value_tables, user_state, turn, groups, group
        )
    # ConvLab-2 does the next two steps per group, with the same result.
    while offered_domains:
        remove_act(
            user.agenda, to_int64(INFORM), find_lowest_bit(offered_domains), to_int64(CHOICE)
        )
        offered_domains = clear_lowest_bit(offered_domains)
    if current_domain != GENERAL and not goal.booking_slots[current_domain]:
        for group in range(groups.count):
            if groups.domain[group] == BOOKING:
                _push_inform(
                    user, schema, current_domain, to_int64(NOT_BOOKING), to_int64(NO_VALUE)
                )
    return True


@jit
def _process_act_group(
    user: Record,
    schema: Record,
    value_tables: ValueTables,
    user_state: Record,
    turn: Record,
    groups: Record,
    group: int,
) -> Any:
    """Process one act group. Return its domain's bit if it offers a name, and 0 otherwise."""
    intent, index = groups.intent[group], groups.first_index[group]
    is_booking = groups.domain[group] == BOOKING
    domain = user.agenda.current_domain if is_booking else groups.domain[group]
    if index == NO_INDEX or not has_bit(user.domains, domain):
        return to_int64(0)
    if intent == SELECT:
        _process_select(user, schema, user_state, turn, groups, group)
    if not has_bit(_INFORM_INTENTS | to_bit(REQUEST), intent):
        return to_int64(0)
    is_correct, slots = True, 0
    while index != NO_INDEX:
        slot, value = to_int64(turn.slot[index]), to_int64(turn.value[index])
        index, slots = groups.next_index[index], slots | to_bit(slot)
        if slot == schema.time and not has_bit(schema.booking_slots[domain], slot):
            slot = schema.duration
            if not has_bit(schema.requests[domain], slot):
                continue
        if intent == REQUEST:
            answer = _answer_request(user, schema, user_state.goal, domain, slot)
        else:
            answer = _process_inform(user, schema, value_tables, user_state, domain, slot, value)
        if answer != ABSENT:
            _push_inform(user, schema, domain, slot, answer)
            is_correct &= slot == CHOICE
    if intent == BOOKED and is_correct:
        user_state.goal_status.unbooked &= ~to_bit(domain)
    is_offer = intent in (INFORM, RECOMMEND) and not is_booking and schema.name != NO_SLOT
    return to_bit(domain) * (is_offer and has_bit(slots, schema.name))


@jit
def _process_inform(
    user: Record,
    schema: Record,
    value_tables: ValueTables,
    user_state: Record,
    domain: int,
    slot: int,
    value: int,
) -> Any:
    """Record an answer to a request. Return the value to inform in reply, or `ABSENT`."""
    if slot >= MAX_SLOTS:
        return to_int64(NO_VALUE if slot == CHOICE and value != 1 else ABSENT)
    if value == NO_VALUE and has_bit(schema.amenities, slot):
        value = schema.yes
    if has_bit(user_state.goal.requests[domain], slot):
        # An answer counts only after the user has informed all of the domain's constraints.
        if not _has_pending_constraints(user, schema, domain):
            _record_answer(user, user_state, domain, slot, UNKNOWN if value == REQUESTED else value)
        return to_int64(ABSENT)
    expected = _get_goal_value(user, user_state.goal, domain, slot)
    uses_fail_info = has_bit(user.fail_info_domains, domain)
    is_satisfied = (
        value == expected
        if uses_fail_info
        else matches_constraint(schema, value_tables, slot, expected, value)
    )
    return to_int64(ABSENT) if is_satisfied else expected


@jit
def _record_answer(user: Record, user_state: Record, domain: int, slot: int, value: int) -> None:
    remove_act(user.agenda, to_int64(REQUEST), domain, slot)
    user_state.goal_status.answers[domain, slot] = value
    user_state.goal_status.unanswered[domain] &= ~to_bit(slot)


@jit
def _answer_request(user: Record, schema: Record, goal: Record, domain: int, slot: int) -> Any:
    """Return the value to inform for `slot`, or `ABSENT` if the goal itself requests that slot."""
    if has_bit(goal.requests[domain], slot):
        return to_int64(ABSENT)
    value = _get_goal_value(user, goal, domain, slot) if slot < MAX_SLOTS else to_int64(ABSENT)
    if value == ABSENT and has_bit(schema.is_taxi, domain) and has_bit(schema.route, slot):
        value = infer_taxi_endpoint(schema, goal.values, goal.order[: goal.length], domain, slot)
    return value or to_int64(DONT_CARE)


@jit
def _process_select(
    user: Record, schema: Record, user_state: Record, turn: Record, groups: Record, group: int
) -> None:
    """Inform the goal's value for the first offered slot, or else a random offered value."""
    domain, index = groups.domain[group], groups.first_index[group]
    slot = to_int64(turn.slot[index])
    value = (
        _get_goal_value(user, user_state.goal, domain, slot)
        if slot < MAX_SLOTS
        else to_int64(ABSENT)
    )
    if value <= REQUESTED:
        if _has_pending_constraints(user, schema, domain):
            return
        count, cursor = 0, index
        while cursor != NO_INDEX:
            count, cursor = count + 1, groups.next_index[cursor]
        for _ in range(int(sample_uniform(user.agenda) * count) if count > 1 else 0):
            index = groups.next_index[index]
        slot, value = to_int64(turn.slot[index]), to_int64(turn.value[index])
        if has_bit(user_state.goal.requests[domain], slot):
            _record_answer(user, user_state, domain, slot, value)
            user_state.goal_status.unanswered[domain] |= to_bit(slot) * (value == NO_VALUE)
    _push_inform(user, schema, domain, slot, value)


@jit
def _has_pending_constraints(user: Record, schema: Record, domain: int) -> bool:
    """Return whether the agenda has inform acts of `domain` other than booking slots."""
    return bool(
        get_pending_slots(user.agenda, INFORM, domain) & ~schema.agenda_booking_slots[domain]
    )


@jit
def _correct_linked_names(
    user: Record, schema: Record, goal: Record, turn: Record, groups: Record, group: int
) -> bool:
    """Correct the names in a refusal that the system took from a link. Return whether any did."""
    domain, index, push_count = (
        groups.domain[group],
        groups.first_index[group],
        user.agenda.push_count,
    )
    slots = to_bit(schema.name)
    for parent in range(schema.domain_count):
        slots |= to_bit(schema.link_slot[domain, parent]) * has_bit(schema.parents[domain], parent)
    while index != NO_INDEX:
        slot = to_int64(turn.slot[index])
        if has_bit(slots, slot):
            value = max(_get_goal_value(user, goal, domain, slot), DONT_CARE)
            if value != turn.value[index]:
                _push_inform(user, schema, domain, slot, value)
        index = groups.next_index[index]
    return bool(user.agenda.push_count > push_count)


@jit
def _process_no_offer(user: Record, schema: Record, goal: Record, domain: int) -> bool:
    """Replace `fail_info` with the real constraints.

    Return False if the real constraints were refused and the domain has requests.
    """
    if not has_bit(user.fail_info_domains, domain):
        return not goal.requests[domain]
    user.fail_info_domains &= ~to_bit(domain)
    slots = goal.constraints[domain]
    while slots:
        slot, slots = find_lowest_bit(slots), clear_lowest_bit(slots)
        if goal.values[domain, slot] != goal.fail_info_values[domain, slot]:
            _push_inform(user, schema, domain, slot, _get_goal_value(user, goal, domain, slot))
    return True


@jit
def _push_next_acts(user: Record, schema: Record, user_state: Record) -> None:
    """Push the first unfinished domain's requests, then its booking, after its constraints."""
    goal, goal_status = user_state.goal, user_state.goal_status
    for domain in goal.order[: goal.length]:
        if goal_status.unanswered[domain] or has_bit(goal_status.unbooked, domain):
            break
    requests = goal_status.unanswered[domain]
    if requests and not (
        _has_pending_constraints(user, schema, domain)
        or get_pending_slots(user.agenda, REQUEST, domain)
    ):
        requests = requests & to_bit(schema.name) or requests
        while requests:
            slot, requests = find_lowest_bit(requests), clear_lowest_bit(requests)
            push_act(user.agenda, schema, to_int64(REQUEST), domain, slot, to_int64(REQUESTED))
    elif not (requests or get_pending_slots(user.agenda, INFORM, domain)):
        booking_slots = goal.booking_slots[domain]
        while booking_slots:
            slot, booking_slots = find_lowest_bit(booking_slots), clear_lowest_bit(booking_slots)
            _push_inform(user, schema, domain, slot, _get_goal_value(user, goal, domain, slot))


@jit
def _get_goal_value(user: Record, goal: Record, domain: int, slot: int) -> Any:
    """Return the user's current value for `slot`, which may be from `fail_info`, or `ABSENT`."""
    if has_bit(user.fail_info_domains, domain) and not has_bit(goal.booking_slots[domain], slot):
        return to_int64(goal.fail_info_values[domain, slot])
    return to_int64(goal.values[domain, slot])


@jit
def _push_inform(user: Record, schema: Record, domain: int, slot: int, value: int) -> None:
    push_act(user.agenda, schema, to_int64(INFORM), domain, slot, value)
