"""Generation of the stochastic user's next turn."""

from typing import Any

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    count_bits,
    find_lowest_bit,
    has_bit,
    sample_bit,
    to_bit,
)
from convlab_bpl.simulation.multi_domain.acts import (
    AFFIRM,
    CANCEL,
    INFORM,
    NEGATE,
    REQUEST,
    REQUEST_ALTERNATIVE,
    THANK,
    append_act,
)
from convlab_bpl.simulation.multi_domain.database import NO_ROW, Database
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    NO_SLOT,
    NO_VALUE,
    NOT_BOOKING,
    OTHER,
    REFERENCE,
)
from convlab_bpl.simulation.multi_domain.users.people import behaviors
from convlab_bpl.simulation.multi_domain.users.people.state import (
    activate_behavior,
    get_unanswered_requests,
    is_domain_finished,
    restore_goal_values,
)
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.rng import sample_uniform

_MAX_CONSTRAINTS_PER_TURN = 3
_POST_OFFER_BEHAVIORS = 1 << behaviors.CHANGES_MIND | 1 << behaviors.ALTERNATIVE


@jit
def generate_user_turn(user: Record, db: Database, user_state: Record, turn: Record) -> bool:
    """Write the user's acts to `turn`. Return False if all domains are finished."""
    order = user_state.goal.order[: user_state.goal.length]
    unfinished = _find_unfinished_domains(user, user_state)
    confirmed = wrongly_confirmed = prompted = 0
    for domain in order:
        state = user.domain_goals[domain]
        confirmed, wrongly_confirmed = (
            confirmed | state.system_confirmed,
            wrongly_confirmed | state.wrongly_confirmed,
        )
        prompted |= (
            state.system_confirmed
            | state.system_requested
            | state.violated_slots
            | state.is_refused
        )
    if confirmed:
        append_act(turn, NEGATE if wrongly_confirmed else AFFIRM, GENERAL, NO_SLOT, NO_VALUE)
    if not unfinished or (not prompted and _try_filler_turn(user, user_state, unfinished, turn)):
        return unfinished != 0
    domain_count, can_start_domain, dependent_domains = 0, True, to_int64(0)
    for domain in order:
        state = user.domain_goals[domain]
        if not has_bit(unfinished, domain):
            continue
        if domain_count and not (
            domain_count == 1
            and not has_bit(dependent_domains, domain)
            and (can_start_domain or state.is_started)
            and activate_behavior(user, behaviors.TWO_DOMAINS)
        ):
            break
        _append_domain_acts(user, db, user_state, domain, turn)
        domain_count, can_start_domain = (
            domain_count + 1,
            state.open_requests != 0 or state.booking_requested,
        )
        # Another parent entity would replace this one, and a child needs this one to be final.
        is_final = state.entity != NO_ROW and not state.planned_behaviors & _POST_OFFER_BEHAVIORS
        dependent_domains = db.schema.parents[domain] | db.schema.children[domain] * (not is_final)
    return True


@jit
def _find_unfinished_domains(user: Record, user_state: Record) -> Any:
    """Return the bitset of unfinished domains. If there is none, resume a deferred request."""
    order = user_state.goal.order[: user_state.goal.length]
    unfinished = to_int64(0)
    for domain in order:
        unfinished |= to_bit(domain) * (
            not is_domain_finished(user.domain_goals[domain], user_state, domain)
        )
    for domain in order:
        if (
            not unfinished
            and user.domain_goals[domain].deferred_request
            & user_state.goal_status.unanswered[domain]
        ):
            user.domain_goals[domain].deferred_request = 0
            unfinished = to_bit(domain) * activate_behavior(user, behaviors.GOES_BACK)
    return unfinished


@jit
def _try_filler_turn(user: Record, user_state: Record, unfinished: int, turn: Record) -> bool:
    """Return whether the turn is only thanks for a finished domain, or no act after an offer."""
    for domain in user_state.goal.order[: user_state.goal.length]:
        state = user.domain_goals[domain]
        behavior = to_int64(behaviors.NO_ACT if has_bit(unfinished, domain) else behaviors.THANKS)
        if has_bit(state.planned_behaviors, behavior) and (
            behavior == behaviors.THANKS or state.entity != NO_ROW
        ):
            state.planned_behaviors &= ~to_bit(behavior)
            if behavior == behaviors.THANKS:
                append_act(turn, THANK, GENERAL, NO_SLOT, NO_VALUE)
            user.has_progress = True
            return activate_behavior(user, behavior)
    return False


@jit
def _append_domain_acts(
    user: Record, db: Database, user_state: Record, domain: int, turn: Record
) -> None:
    schema, state = db.schema, user.domain_goals[domain]
    if not state.is_started:
        state.is_started = user.has_progress = True
        if not state.pending_slots or activate_behavior(user, behaviors.BARE_DOMAIN):
            append_act(turn, INFORM, domain, NO_SLOT, NO_VALUE)
            return
    if state.wrongly_confirmed and not activate_behavior(user, behaviors.CORRECTS):
        return
    if state.system_requested & schema.booking_slots[domain] and not state.booking_slots:
        append_act(turn, INFORM, domain, NOT_BOOKING, NO_VALUE)
    informs, requests = _select_prompted_slots(user, schema, domain), to_int64(0)
    if not (informs or state.pending_slots):
        informs, requests = _advance_domain_goal(user, db, user_state, domain, turn)
    informs = informs or _select_unprompted_slots(user, schema, domain)
    if clear_lowest_bit(informs) and activate_behavior(user, behaviors.ONE_FACT):
        state.pending_slots |= informs
        candidates = informs & ~state.informed_slots or informs & ~state.confirmed_slots or informs
        informs = to_bit(sample_bit(candidates, sample_uniform(user)))
    # Don't-care answers are not progress, or a policy could stall by requesting irrelevant slots.
    user.has_progress |= (
        informs & ~state.informed_slots & ~_get_dont_care_slots(state, informs) != 0
    )
    state.informed_slots |= informs
    state.pending_slots, state.withheld_slots = (
        state.pending_slots & ~informs,
        state.withheld_slots & ~informs,
    )
    if informs:
        requests |= _select_extra_requests(user, schema, user_state, domain)
    user.has_progress |= requests & ~state.requested_slots != 0
    state.open_requests, state.requested_slots = (
        state.open_requests | requests,
        state.requested_slots | requests,
    )
    while informs:
        slot, informs = find_lowest_bit(informs), clear_lowest_bit(informs)
        append_act(turn, INFORM, domain, slot, to_int64(state.values[slot]))
    while requests:
        slot, requests = find_lowest_bit(requests), clear_lowest_bit(requests)
        append_act(turn, REQUEST, domain, slot, REQUESTED)


@jit
def _select_prompted_slots(user: Record, schema: Record, domain: int) -> Any:
    """Return the slots to correct or answer. Booking slots require a pending booking request."""
    state = user.domain_goals[domain]
    answerable = schema.constraints[domain] | state.booking_slots * (
        state.booking_requested > state.booked
    )
    requested, corrections = (
        state.system_requested & answerable,
        state.wrongly_confirmed | state.violated_slots,
    )
    dont_care = _get_dont_care_slots(state, requested | corrections)
    informs = corrections | (requested & ~dont_care or requested)
    can_skip = requested & dont_care != 0 and clear_lowest_bit(requested) != 0
    if can_skip and activate_behavior(user, behaviors.SAYS_DONT_CARE):
        informs = corrections | to_bit(sample_bit(requested & dont_care, sample_uniform(user)))
    remaining = informs & dont_care
    while remaining:
        state.values[find_lowest_bit(remaining)], remaining = (
            DONT_CARE,
            clear_lowest_bit(remaining),
        )
    return informs


@jit
def _get_dont_care_slots(state: Record, slots: int) -> Any:
    dont_care = to_int64(0)
    while slots:
        slot, slots = find_lowest_bit(slots), clear_lowest_bit(slots)
        dont_care |= to_bit(slot) * (state.values[slot] in (ABSENT, DONT_CARE))
    return dont_care


@jit
def _select_unprompted_slots(user: Record, schema: Record, domain: int) -> Any:
    """Return a random subset of the pending constraints, or else the pending booking slots."""
    state = user.domain_goals[domain]
    informs = state.pending_slots & schema.constraints[domain]
    max_count = 1 + int(_MAX_CONSTRAINTS_PER_TURN * sample_uniform(user))
    if has_bit(state.planned_behaviors, behaviors.ASKS_EARLY):
        max_count = max(1, min(max_count, count_bits(informs) - 1))
    while count_bits(informs) > max_count:
        informs &= ~to_bit(sample_bit(informs, sample_uniform(user)))
    return informs or state.pending_slots


@jit
def _select_extra_requests(user: Record, schema: Record, user_state: Record, domain: int) -> Any:
    """Return the slots to request in a turn that also informs."""
    state = user.domain_goals[domain]
    requests = get_unanswered_requests(state, user_state, domain)
    if state.pending_slots & schema.constraints[domain]:
        is_early = requests != 0 and _activate_if_planned(user, state, behaviors.ASKS_EARLY)
        state.planned_behaviors &= ~to_bit(behaviors.ASKS_EARLY)
        return to_bit(find_lowest_bit(requests)) if is_early else to_int64(0)
    if state.booking_requested and has_bit(state.planned_behaviors, behaviors.ASKS_REFERENCE):
        requests |= to_bit(REFERENCE)
    requests &= ~state.open_requests
    if (
        requests
        and not state.planned_behaviors & _POST_OFFER_BEHAVIORS
        and activate_behavior(user, behaviors.INFORMS_AND_ASKS)
    ):
        user.activated_behaviors |= to_bit(behaviors.ASKS_REFERENCE) * has_bit(requests, REFERENCE)
        return requests
    return to_int64(0)


@jit
def _advance_domain_goal(
    user: Record, db: Database, user_state: Record, domain: int, turn: Record
) -> tuple[Any, Any]:
    """Take the next step once no slot is pending. Return the slots to repeat and to request."""
    schema, state, empty = db.schema, user.domain_goals[domain], to_int64(0)
    requests, wants_booking = (
        get_unanswered_requests(state, user_state, domain),
        state.booking_slots != 0 and not state.booked,
    )
    needs_offer = state.planned_behaviors & _POST_OFFER_BEHAVIORS or (
        wants_booking and not requests
    )
    if state.uses_fail_info or (needs_offer and state.entity == NO_ROW):
        if not state.informed_slots:
            append_act(turn, INFORM, domain, NO_SLOT, NO_VALUE)
        return state.informed_slots & schema.constraints[domain], empty
    changed_slots = empty
    if _activate_if_planned(user, state, behaviors.CHANGES_MIND):
        state.planned_behaviors, changed_slots = (
            state.planned_behaviors & ~to_bit(behaviors.CHANGES_MIND),
            schema.constraints[domain],
        )
    elif _activate_if_planned(user, state, behaviors.ALTERNATIVE):
        if not state.requested_alternative:
            option_count = 3 if has_bit(schema.searched[domain], schema.start) else 1
            state.requested_alternative, user.has_progress = (
                OTHER + int(option_count * sample_uniform(user)),
                True,
            )
        append_act(turn, REQUEST_ALTERNATIVE, domain, state.requested_alternative, NO_VALUE)
    elif requests and not (
        wants_booking
        and state.entity != NO_ROW
        and has_bit(user.behaviors, behaviors.INFORMS_AND_ASKS)
    ):
        return empty, requests
    elif wants_booking and state.booking_requested:
        # After affirming the booking slots, wait for the booking.
        return state.informed_slots & state.booking_slots * (not state.system_confirmed), requests
    elif wants_booking:
        state.booking_requested, state.pending_slots = True, state.booking_slots
        if clear_lowest_bit(state.booking_slots) and activate_behavior(
            user, behaviors.PARTIAL_DETAILS
        ):
            for _ in range(count_bits(state.booking_slots) - 1):
                state.pending_slots &= ~to_bit(
                    sample_bit(state.booking_slots, sample_uniform(user))
                )
    elif _activate_if_planned(user, state, behaviors.ASKS_REFERENCE):
        return empty, to_bit(REFERENCE)
    elif _activate_if_planned(user, state, behaviors.CHANGES_BOOKING):
        state.planned_behaviors, changed_slots = (
            state.planned_behaviors & ~to_bit(behaviors.CHANGES_BOOKING),
            state.booking_slots,
        )
        state.booked = False
    elif activate_behavior(user, behaviors.CANCELS):
        user.has_progress |= not has_bit(state.requested_slots, NOT_BOOKING)
        state.requested_slots |= to_bit(NOT_BOOKING)
        append_act(turn, CANCEL, domain, NO_SLOT, NO_VALUE)
    restore_goal_values(state, db, user_state, domain, changed_slots)
    return empty, empty


@jit
def _activate_if_planned(user: Record, state: Record, behavior: int) -> bool:
    return has_bit(state.planned_behaviors, behavior) and activate_behavior(user, behavior)
