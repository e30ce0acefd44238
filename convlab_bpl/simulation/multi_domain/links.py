"""State tracking for a task with links, where a child's column holds the names of its parent.

A child inherits the parent's current entity as a constraint: appointments are searched for the
doctor who was offered. In reverse, a child's entity implies the parent's: a question about the
doctor concerns the doctor of the offered appointment. An implied entity is not inherited. Both
rules apply when the user next addresses the domain, and a value in that turn takes precedence.
"""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, subroutine, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import find_lowest_bit, has_bit, pop_lowest_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import INFORM, REQUEST
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    get_active_constraints,
    get_cell,
    get_first_item,
    search_after,
)
from convlab_bpl.simulation.multi_domain.entities import clear_slots, select_entity
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE, MAX_SLOTS, UNKNOWN
from convlab_bpl.simulation.multi_domain.tracker import track_user_acts, update_domain_states
from convlab_bpl.simulation.records import Record

# Bounds the cost of one turn that constrains both a parent and its child.
_MAX_JOINED_ROWS = 256


@kernel
def update_belief_state(
    wrapped_db: Database, system_state: np.ndarray, env_indices: np.ndarray
) -> None:
    """Update each tracker from `user_turn`, and follow the links."""
    db = Database(wrapped_db.schema[0], *wrapped_db[1:])
    schema = db.schema
    for env_index in env_indices:
        tracker, turn = system_state[env_index].tracker, system_state[env_index].user_turn
        for position in range(schema.domain_count):
            domain = to_int64(schema.link_order[position])
            state = tracker.domains[domain]
            is_offered = state.matches and has_bit(state.informed_slots, schema.name)
            if is_offered and state.shared_row != state.entity + 1:
                _share_entity(tracker, db, domain)
        constrained_children = _redirect_acts(schema, turn)
        track_user_acts(tracker, db, turn)
        if constrained_children:
            tracker.active_domain = find_lowest_bit(constrained_children)
            tracker.mentioned |= constrained_children
            tracker.visited |= constrained_children
            tracker.response_domains |= constrained_children
        for position in range(schema.domain_count):
            domain = to_int64(schema.link_order[position])
            if has_bit(tracker.response_domains & schema.linked_domains, domain):
                _follow_links(tracker, db, domain)
        update_domain_states(tracker, db)


@jit
def _redirect_acts(schema: Record, turn: Record) -> Any:
    """Move each act on a slot that its domain lacks to a parent that has the slot.

    Returns:
        The bitset of the domains whose informs were moved, which the user is still searching.
    """
    domains = to_int64(0)
    for index in range(turn.length):
        intent, domain, slot = turn.intent[index], turn.domain[index], turn.slot[index]
        slot_sets = schema.user_informable if intent == INFORM else schema.requests
        if intent not in (INFORM, REQUEST) or slot >= MAX_SLOTS or has_bit(slot_sets[domain], slot):
            continue
        # The nearest ancestor is the last one.
        for position in range(schema.domain_count):
            parent = schema.link_order[position]
            if has_bit(schema.parents[domain], parent) and has_bit(slot_sets[parent], slot):
                turn.domain[index] = parent
                domains |= to_bit(domain) * (intent == INFORM)
    return domains


@subroutine
def _share_entity(tracker: Record, db: Database, domain: int) -> None:
    """Notify the children and the parents of `domain` of its current entity."""
    schema, state = db.schema, tracker.domains[domain]
    state.shared_row = state.entity + 1
    if not has_bit(state.inherited_slots, schema.name):
        state.shared_name = get_cell(db, domain, state.entity, schema.name)
        state.implied_name, children = ABSENT, schema.children[domain]
        while children:
            child, children = pop_lowest_bit(children)
            child_state = tracker.domains[child]
            child_state.changed_parents |= 1 << domain
            child_state.latest_parent = domain
    # An entity that was selected before its parent changed implies nothing.
    parents = schema.parents[domain] & ~to_int64(state.changed_parents)
    while parents:
        parent, parents = pop_lowest_bit(parents)
        name = get_first_item(db, domain, state.entity, to_int64(schema.link_slot[domain, parent]))
        tracker.domains[parent].implied_name = name * (name != UNKNOWN)


@jit
def _follow_links(tracker: Record, db: Database, domain: int) -> None:
    """Apply the links to the constraints of `domain`, whose parents are up to date."""
    schema, state, belief = db.schema, tracker.domains[domain], tracker.resolved_belief[domain]
    new_constraints = state.user_informed & schema.searched[domain]
    state.inherited_slots = to_int64(state.inherited_slots) & ~new_constraints
    is_search = new_constraints != 0 or state.requested_alternative != 0
    concerns_booking = state.has_booking and (state.turn_requests or state.wants_cancel)
    if is_search:
        state.implied_name = ABSENT
        if has_bit(state.inherited_slots, schema.name):
            clear_slots(state, belief, to_bit(schema.name))
            state.searched = False
    if state.implied_name and has_bit(tracker.mentioned, domain) and not concerns_booking:
        _select_implied_entity(tracker, db, domain)
    elif is_search or not concerns_booking:
        _inherit_names(tracker, db, domain)
    if not state.searched:
        select_entity(state, db, domain, belief)
    if new_constraints and state.matches:
        if not state.informed_slots:
            _join_children(tracker, db, domain)
        _share_entity(tracker, db, domain)


@jit
def _select_implied_entity(tracker: Record, db: Database, domain: int) -> None:
    """Constrain `domain` by its `implied_name`, and remove the constraints if they conflict."""
    schema, state, belief = db.schema, tracker.domains[domain], tracker.resolved_belief[domain]
    name, state.implied_name = to_int64(state.implied_name), ABSENT
    is_stated = state.matches and has_bit(state.informed_slots, schema.name)
    if not (is_stated and get_cell(db, domain, state.entity, schema.name) == name):
        _inherit_value(state, belief, schema.name, name)
        slots = get_active_constraints(schema, domain, belief)
        if search_after(db, domain, belief, slots, to_int64(NO_ROW)) == NO_ROW:
            clear_slots(state, belief, slots & ~to_bit(schema.name))


@jit
def _inherit_names(tracker: Record, db: Database, domain: int) -> None:
    """Constrain `domain` by its changed parents. Remove older names that conflict with that."""
    schema, state, belief = db.schema, tracker.domains[domain], tracker.resolved_belief[domain]
    link_slots, informed_slots, latest_slots = to_int64(0), to_int64(0), to_int64(0)
    parents = schema.parents[domain]
    while parents:
        parent, parents = pop_lowest_bit(parents)
        slot = to_int64(schema.link_slot[domain, parent])
        if has_bit(state.user_informed, slot):
            informed_slots |= to_bit(slot)
            if belief[slot] > DONT_CARE:
                tracker.domains[parent].implied_name = belief[slot]
        elif has_bit(state.changed_parents, parent):
            _inherit_value(state, belief, slot, to_int64(tracker.domains[parent].shared_name))
            latest_slots |= to_bit(slot) * (parent == state.latest_parent)
        link_slots |= to_bit(slot) * (belief[slot] > DONT_CARE)
    state.changed_parents, new_slots = 0, informed_slots or latest_slots
    old_slots = link_slots & to_int64(state.inherited_slots) & ~new_slots
    if (
        new_slots
        and old_slots
        and search_after(db, domain, belief, link_slots, to_int64(NO_ROW)) == NO_ROW
    ):
        clear_slots(state, belief, old_slots)
        state.searched = False
    # A name from an earlier turn identifies an entity of the previous parent.
    slots = latest_slots | to_bit(schema.name)
    has_old_name = belief[schema.name] > DONT_CARE and not has_bit(state.user_informed, schema.name)
    if (
        latest_slots
        and has_old_name
        and search_after(db, domain, belief, slots, to_int64(NO_ROW)) == NO_ROW
    ):
        clear_slots(state, belief, to_bit(schema.name))
        state.searched = False


@jit
def _inherit_value(state: Record, belief: np.ndarray, slot: int, value: int) -> None:
    if belief[slot] != value:
        belief[slot], state.searched = value, False
        state.filled_slots |= to_bit(slot)
        state.inherited_slots = to_int64(state.inherited_slots) | to_bit(slot)
        state.uncertain_slots &= ~to_bit(slot)
        state.checked &= ~to_bit(slot)
        state.confirmed &= ~to_bit(slot)


@jit
def _join_children(tracker: Record, db: Database, domain: int) -> None:
    """Select an entity of `domain` for which a child in the same turn has a match, if any does."""
    schema, state, belief = db.schema, tracker.domains[domain], tracker.resolved_belief[domain]
    children = schema.children[domain] & tracker.mentioned
    if not children:
        return
    child = find_lowest_bit(children)
    child_belief, slot = tracker.resolved_belief[child], schema.link_slot[child, domain]
    if has_bit(tracker.domains[child].user_informed, slot):
        return
    child_slots = get_active_constraints(schema, child, child_belief) | to_bit(slot)
    slots = get_active_constraints(schema, domain, belief)
    row, child_value = state.entity, child_belief[slot]
    for _ in range(_MAX_JOINED_ROWS):
        child_belief[slot] = get_cell(db, domain, row, schema.name)
        if search_after(db, child, child_belief, child_slots, to_int64(NO_ROW)) != NO_ROW:
            state.entity = state.first_entity = row
            break
        row = search_after(db, domain, belief, slots, row)
        if row == NO_ROW:
            break
    child_belief[slot] = child_value
