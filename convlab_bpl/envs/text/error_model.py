"""A compiled stand-in for the text channel, which resamples the errors that its NLU made.

Each true act is replaced by the reading of a random observed act with the same intent, domain and
slot, that was or was not `dontcare` too, and that had the same context. The context is whether the
turn has other acts, and whether the system requested the slot, or else was in the act's domain.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.envs.rollouts import iterate_steps
from convlab_bpl.envs.seeding import RngStream, sample_episode_seeds
from convlab_bpl.envs.text.channel import TextChannel
from convlab_bpl.goals import GoalPool
from convlab_bpl.policies.baselines import RandomPolicy
from convlab_bpl.simulation.base import Channel, LazyObservationBatch, NoiseChannel, Simulator
from convlab_bpl.simulation.bitsets import has_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import REQUEST, USER_ACTS, CodedAct, append_act
from convlab_bpl.simulation.multi_domain.dialogue_state import get_active_domain
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE, GENERAL
from convlab_bpl.simulation.multi_domain.simulator import MultiDomainSimulator
from convlab_bpl.simulation.records import Record, allocate_records
from convlab_bpl.simulation.rng import sample_uniform
from convlab_bpl.simulation.single_domain import act_list

# The fraction of random actions while observing, which elicit turns that the rule policy does not.
_EXPLORATION_PROBABILITY = 0.25
# In a reading: the true act's value, and the tracker's active domain.
_TRUE_VALUE = _ACTIVE_DOMAIN = -1
# The intent that stands for a turn without acts, which an NLU can misread too.
_NO_ACT = 31
_SLOT_COUNT, _CONTEXT_COUNT = 64, 6
_KEY_COUNT = (_NO_ACT + 1) * (GENERAL + 1) * _SLOT_COUNT * 2 * _CONTEXT_COUNT
# A context with fewer readings of an act uses those of all contexts.
_MIN_READING_COUNT = 5


class Focus(NamedTuple):
    """What the system's last turn was about."""

    domain: int
    requested_slots: int
    """A bitset of that domain's slots."""


class ObservedTurn(NamedTuple):
    """A user turn before and after the text channel."""

    true_acts: list[CodedAct]
    understood_acts: list[CodedAct]
    focus: Focus


class ErrorTable(NamedTuple):
    """The readings of each key, in compressed sparse row format."""

    key_offsets: np.ndarray
    """Key `i` has the readings from `key_offsets[i]` to `key_offsets[i + 1]`."""
    reading_offsets: np.ndarray
    """Likewise, each reading's rows of `acts`."""
    acts: np.ndarray
    """Shape (act, 4)."""


@dataclass(frozen=True)
class ErrorModelChannel(Channel):
    """Corrupts each act independently. An act that was never observed is unchanged."""

    table: ErrorTable
    error_rate: float = 0.0
    """The probability of a random slot error, and of a random intent error, before the model's."""

    confirms_transactions = True

    def add_noise(self, error_rate: float) -> Channel:
        return ErrorModelChannel(self.table, error_rate)

    def transmit_turns(self, simulator: Simulator, env_indices: np.ndarray) -> None:
        if self.error_rate:
            simulator.apply_noise(env_indices, NoiseChannel(self.error_rate, self.error_rate))
        corrupt = _corrupt_act_lists if _is_multi_domain(simulator) else _corrupt_turns
        scratch = allocate_records(2, USER_ACTS)
        corrupt(self.table, simulator.system_state, simulator.user_state, env_indices, scratch)


def _is_multi_domain(simulator: Simulator) -> bool:
    return isinstance(simulator, MultiDomainSimulator)


@dataclass(frozen=True)
class _ObservingChannel(Channel):
    """A text channel that appends each turn to `turns`."""

    channel: TextChannel
    turns: list[ObservedTurn] = field(default_factory=list)

    confirms_transactions = True

    def transmit_turns(self, simulator: Simulator, env_indices: np.ndarray) -> None:
        states = [simulator.system_state[index] for index in env_indices]
        true_turns = [self.channel.codec.read_user_turn(state) for state in states]
        self.channel.transmit_turns(simulator, env_indices)
        get_focus = (
            _get_multi_domain_focus if _is_multi_domain(simulator) else _get_single_domain_focus
        )
        for state, true_acts in zip(states, true_turns, strict=True):
            understood_acts = self.channel.codec.read_user_turn(state)
            self.turns.append(ObservedTurn(true_acts, understood_acts, get_focus(state)))


def fit_error_model(
    channel: TextChannel,
    create_simulator: Callable[[Channel], Simulator],
    batches: Iterable[GoalPool],
) -> ErrorModelChannel:
    """Observe `channel` in one episode of the rule policy for each goal, with a fixed seed."""
    observer, rng = _ObservingChannel(channel), RngStream.ERROR_MODEL.create_rng(0)
    simulator = create_simulator(observer)
    for goals in batches:
        seeds = sample_episode_seeds(rng, len(goals))
        random_policy = RandomPolicy(seeds[:, 1])

        def select_actions(view: LazyObservationBatch, explore: Any = random_policy) -> np.ndarray:
            is_random = rng.random((len(view.dialogues), 1)) < _EXPLORATION_PROBABILITY
            return np.where(is_random, explore(view), view.advice())

        simulator.reset(goals, seeds)
        for _ in iterate_steps(simulator, select_actions, len(goals)):
            pass
    return ErrorModelChannel(fit_error_table(observer.turns))


def fit_error_table(turns: Iterable[ObservedTurn]) -> ErrorTable:
    """Attribute each understood act to the most similar true act, and group the readings by key."""
    readings_by_key = defaultdict[int, list[list[CodedAct]]](list)
    for true_acts, understood_acts, focus in turns:
        true_acts = true_acts or [(_NO_ACT, GENERAL, 0, 0)]
        readings: list[list[CodedAct]] = [[] for _ in true_acts]
        for intent, domain, slot, value in understood_acts:
            index = _find_source((intent, domain, slot, value), true_acts)
            _, true_domain, _, true_value = true_acts[index]
            domain = _ACTIVE_DOMAIN if GENERAL != focus.domain == domain != true_domain else domain
            readings[index].append(
                (intent, domain, slot, _TRUE_VALUE if value == true_value else value)
            )
        for act, reading in zip(true_acts, readings, strict=True):
            readings_by_key[_get_key(*act, focus, len(true_acts))].append(reading)
    for act_index in {key // _CONTEXT_COUNT for key in readings_by_key}:
        act_keys = range(act_index * _CONTEXT_COUNT, (act_index + 1) * _CONTEXT_COUNT)
        pooled_readings = [reading for key in act_keys for reading in readings_by_key[key]]
        for key in act_keys:
            if len(readings_by_key[key]) < _MIN_READING_COUNT:
                readings_by_key[key] = pooled_readings
    keys = sorted(readings_by_key)
    counts = np.zeros(_KEY_COUNT + 1, np.int64)
    counts[[key + 1 for key in keys]] = [len(readings_by_key[key]) for key in keys]
    readings = [reading for key in keys for reading in readings_by_key[key]]
    return ErrorTable(
        counts.cumsum(),
        np.cumsum([0, *map(len, readings)]),
        np.array([act for reading in readings for act in reading], np.int64).reshape(-1, 4),
    )


def _find_source(act: CodedAct, true_acts: Sequence[CodedAct]) -> int:
    """Return the index of the true act that shares most with `act`: its slot, value, or domain."""
    similarities = [
        4 * (act[2] == slot) + 3 * (act[3] == value) + 2 * (act[1] == domain) + (act[0] == intent)
        for intent, domain, slot, value in true_acts
    ]
    return similarities.index(max(similarities))


@jit
def _get_key(intent: int, domain: int, slot: int, value: int, focus: Focus, length: int) -> int:
    # Both simulators have the same code for `dontcare`.
    act_index = 2 * ((intent * (GENERAL + 1) + domain) * _SLOT_COUNT + slot) + (value == DONT_CARE)
    relevance = (domain == focus.domain) * (1 + has_bit(focus.requested_slots, slot))
    return act_index * _CONTEXT_COUNT + 2 * relevance + (length == 1)


@jit
def _get_multi_domain_focus(state: Record) -> Focus:
    turn, domain, slots = state.system_turn, to_int64(get_active_domain(state.tracker)), to_int64(0)
    for index in range(turn.length):
        if turn.intent[index] == REQUEST and turn.domain[index] == domain:
            slots |= to_bit(turn.slot[index])
    return Focus(domain, slots)


@jit
def _get_single_domain_focus(state: Record) -> Focus:
    return Focus(to_int64(0), state.tracker.turn.requested_slots)


@jit
def _append_readings(
    table: ErrorTable, acts: Record, focus: Focus, rng_state: Record, readings: Record
) -> None:
    """Write a sampled reading of each of `acts` to the act list `readings`."""
    readings.length = 0
    if not acts.length:
        append_act(acts, _NO_ACT, GENERAL, 0, 0)
    for index in range(acts.length):
        intent, domain = to_int64(acts.intent[index]), to_int64(acts.domain[index])
        slot, value = to_int64(acts.slot[index]), to_int64(acts.value[index])
        key = _get_key(intent, domain, slot, value, focus, acts.length)
        first, stop = table.key_offsets[key], table.key_offsets[key + 1]
        if first == stop:
            if intent != _NO_ACT:
                append_act(readings, intent, domain, slot, value)
            continue
        reading = first + int(sample_uniform(rng_state) * (stop - first))
        for row in range(table.reading_offsets[reading], table.reading_offsets[reading + 1]):
            read_domain, read_value = table.acts[row, 1], table.acts[row, 3]
            if read_domain == _ACTIVE_DOMAIN:
                read_domain = domain if focus.domain == GENERAL else focus.domain
            read_value = value if read_value == _TRUE_VALUE else read_value
            append_act(readings, table.acts[row, 0], read_domain, table.acts[row, 2], read_value)


@kernel
def _corrupt_act_lists(
    table: ErrorTable,
    system_state: np.ndarray,
    user_state: np.ndarray,
    env_indices: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Corrupt each `user_turn` of the multi-domain simulator. `scratch` holds two act lists."""
    for env_index in env_indices:
        state = system_state[env_index]
        scratch[0] = state.user_turn
        focus = _get_multi_domain_focus(state)
        _append_readings(table, scratch[0], focus, user_state[env_index], state.user_turn)


@kernel
def _corrupt_turns(
    table: ErrorTable,
    system_state: np.ndarray,
    user_state: np.ndarray,
    env_indices: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Like `_corrupt_act_lists`, for the single-domain simulator."""
    for env_index in env_indices:
        turn = system_state[env_index].user_turn
        focus = _get_single_domain_focus(system_state[env_index])
        act_list.read_turn(turn, scratch[0])
        _append_readings(table, scratch[0], focus, user_state[env_index], scratch[1])
        act_list.write_turn(scratch[1], turn)
