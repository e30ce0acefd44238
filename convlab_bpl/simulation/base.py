"""The interfaces of a batched dialogue simulator and of its user-to-tracker channel."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.lib.recfunctions import require_fields

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.simulation.records import BatchBuffer, Record, define_record

# The `env_indices` of a batch of size 1.
SINGLE_ENV = np.arange(1)
# The speaker and the acts. A user's message in words also has its `text` and `true_acts`.
Turn: TypeAlias = tuple[str, list[Act]] | tuple[str, list[Act], dict[str, Any]]

# An episode's state in a channel that confirms transactions.
CHANNEL_STATE = define_record(
    # Bitsets of the domains whose transaction the last system turn read back:
    accepted_domains=np.int64,
    rejected_domains=np.int64,
    cancelled_domains=np.int64,  # the transaction is a cancellation
    last_domain=np.int64,  # the bit of the domain that the user mentioned last
    misread_domains=np.int64,  # a bitset, over all turns
    # Counts:
    user_turns=np.int64,  # that the tracker got
    misread_turns=np.int64,
    messages=np.int64,  # the user turns and their restatements
    corpus_messages=np.int64,  # with a corpus sentence
    clarifications=np.int64,
    transactions=np.int64,  # approved
    rejected_transactions=np.int64,
    wrong_bookings=np.int64,
    extra_turns=np.int64,  # the system turns that the policy did not take
)


class Channel(ABC):
    """Maps the user's true acts to the acts that the tracker observes.

    Simulators in several threads may share a channel, so it holds no episode state.
    """

    confirms_transactions: ClassVar[bool] = False
    """Whether a transaction is read back first, and executed only if the user accepts it."""

    @property
    def is_noisy(self) -> bool:
        """Whether observed acts can differ from true acts. If not, the channel is never called."""
        return True

    def add_noise(self, error_rate: float) -> "Channel":
        """Return the channel for training. Only a fitted error model adds random errors."""
        return self

    @abstractmethod
    def transmit_turns(self, simulator: "Simulator", env_indices: np.ndarray) -> None:
        """Overwrite `simulator.system_state["user_turn"]` with the observed acts at `env_indices`.

        The field holds the true acts on entry, and `simulator.get_true_user_acts` decodes them.
        `sample_uniform(simulator.user_state[env_index])` samples from a random stream that is
        reserved for the channel, so an episode does not depend on its batch.
        """


@dataclass(frozen=True)
class NoiseChannel(Channel):
    """Corrupts coded acts at random. `slot_error` and `intent_error` are probabilities."""

    slot_error: float = 0.0
    intent_error: float = 0.0
    mode: str = "value"
    """The effect of a slot error: replace the `value`, `drop` the slot, or either (`mixed`)."""

    @property
    def is_noisy(self) -> bool:
        return bool(self.slot_error or self.intent_error)

    def transmit_turns(self, simulator: "Simulator", env_indices: np.ndarray) -> None:
        simulator.apply_noise(env_indices, self)


class Simulator(ABC):
    """Simulates a batch of episodes. Use one simulator per thread.

    Each environment has two records: `system_state` holds what the system may observe, and
    `user_state` holds the goal and the state of the user and the evaluator. `env_indices` is an
    array of indices into the batch, and `n` in a shape is its length.

    Args:
        system_dtype: The dtype of `system_state`, with the fields `steps` and `user_turn`.
        user_dtype: The dtype of `user_state`, with the fields `seed` and `out_of_turns`.
        action_count: The size of the action space.
        channel: The channel from the user to the tracker.
        list_fields: The variable-length fields of `system_dtype`; see `BatchBuffer`.
    """

    tracks_final_turn: ClassVar[bool]
    """Whether a user turn that ends the episode is also transmitted and tracked."""

    def __init__(
        self,
        system_dtype: np.dtype[Any],
        user_dtype: np.dtype[Any],
        action_count: int,
        channel: Channel,
        list_fields: Sequence[str] = (),
    ) -> None:
        self.channel, self._action_count = channel, action_count
        self._buffers = [BatchBuffer(system_dtype, list_fields), BatchBuffer(user_dtype)]
        if channel.is_noisy:
            self._true_user_turns = BatchBuffer(system_dtype["user_turn"])
            self._buffers.append(self._true_user_turns)
        if channel.confirms_transactions:
            self._channel_state = BatchBuffer(CHANNEL_STATE)
            self._buffers.append(self._channel_state)
        self.recorded_turns: defaultdict[int, list[Turn]] | None = None
        """If set, a channel with exchanges of its own appends all turns, by environment index."""

    @property
    def system_state(self) -> np.ndarray:
        return self._buffers[0].records

    @property
    def user_state(self) -> np.ndarray:
        return self._buffers[1].records

    @property
    def channel_state(self) -> np.ndarray:
        """The CHANNEL_STATE records, if `channel.confirms_transactions`."""
        return self._channel_state.records

    def allocate_batch(self, batch_size: int) -> None:
        """Replace the batch with `batch_size` zeroed environments, which have no goal."""
        for buffer in self._buffers:
            buffer.allocate_batch(batch_size)

    def reset(self, goals: GoalPool, seeds: np.ndarray) -> None:
        """Start a new batch with one episode per goal, up to and including the first user turn.

        Args:
            goals: The goal of each episode.
            seeds: The seeds of the user and of the channel, shape (len(goals), 2).
        """
        self.allocate_batch(len(goals))
        self._start_episodes(np.arange(len(goals)), goals, seeds)

    def reset_envs(self, env_indices: np.ndarray, goals: GoalPool, seeds: np.ndarray) -> None:
        """Start new episodes at `env_indices`, as `reset` does. The others are unchanged."""
        for buffer in self._buffers:
            buffer.clear_records(env_indices)
        self._start_episodes(env_indices, goals, seeds)

    def _start_episodes(self, env_indices: np.ndarray, goals: GoalPool, seeds: np.ndarray) -> None:
        self.load_goals(env_indices, goals, seeds)
        self.process_user_turn(env_indices)

    def step(self, env_indices: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Apply `actions`, shape (n, action_count), and the user's reply. Return the done mask."""
        if actions.shape != (expected_shape := (len(env_indices), self._action_count)):
            raise InputError(f"actions must have shape {expected_shape}, got {actions.shape}")
        self.apply_system_actions(env_indices, actions)
        return self.process_user_turn(env_indices)

    def process_user_turn(self, env_indices: np.ndarray) -> np.ndarray:
        """Run the user, the channel and the tracker. Return the done mask, shape (n,)."""
        done = self.step_user(env_indices)
        tracked_indices = env_indices if self.tracks_final_turn else env_indices[~done]
        if self.channel.confirms_transactions:
            self._count_transactions(env_indices)
        if self.channel.is_noisy:
            # Copying records as raw bytes is about four times faster than field by field.
            turns = self.system_state["user_turn"].view(
                f"V{self._true_user_turns.records.itemsize}"
            )
            self._true_user_turns.records.view(turns.dtype)[env_indices] = turns[env_indices]
            self.channel.transmit_turns(self, tracked_indices)
        self.update_belief_state(tracked_indices)
        return done

    def _count_transactions(self, env_indices: np.ndarray) -> None:
        state = self.channel_state
        accepted_counts = np.bitwise_count(state["accepted_domains"][env_indices])
        state["transactions"][env_indices] += accepted_counts
        state["extra_turns"][env_indices] += accepted_counts
        state["rejected_transactions"][env_indices] += np.bitwise_count(
            state["rejected_domains"][env_indices]
        )

    def get_true_user_acts(self, env_index: int) -> list[Act]:
        """Return the user's last acts as they were before the channel."""
        if self.channel.is_noisy:
            return self._decode_acts(self._true_user_turns.records[env_index])
        return self.get_last_turn(env_index)[1]

    def get_step_counts(self, env_indices: np.ndarray) -> np.ndarray:
        """Return the number of system turns in each episode, shape (n,)."""
        return self.system_state["steps"][env_indices]

    def get_truncated(self, env_indices: np.ndarray) -> np.ndarray:
        """Return the mask of the episodes that reached `max_turns`, shape (n,)."""
        return self.user_state["out_of_turns"][env_indices]

    def get_results(
        self, env_indices: np.ndarray | None = None, strict_only: bool = False
    ) -> np.ndarray:
        """Call `evaluate_episodes`. `env_indices` defaults to the whole batch.

        If the channel confirms transactions, each result also has CHANNEL_STATE's fields.
        """
        env_indices = np.arange(len(self.system_state)) if env_indices is None else env_indices
        results = self.evaluate_episodes(env_indices, strict_only)
        if not self.channel.confirms_transactions:
            return results
        state = self.channel_state[env_indices]
        fields = {
            name: dtype[name]
            for dtype in (results.dtype, state.dtype)
            for name in dtype.names or ()
        }
        results = require_fields(results, define_record(**fields))
        results[list(state.dtype.names or ())] = state
        results["acts"] += state["extra_turns"].astype(np.int16)
        results["wrong_bookings"] += self.count_wrong_bookings(env_indices)
        results["strict_success"] &= results["wrong_bookings"] == 0
        return results

    def count_wrong_bookings(self, env_indices: np.ndarray) -> np.ndarray:
        """Count the executed transactions that the user found wrong afterwards, shape (n,)."""
        return np.zeros(len(env_indices), int)

    def get_strict_success(self, env_indices: np.ndarray | None = None) -> np.ndarray:
        """Return `strict_success`, shape (n,): the only field of a result that training reads."""
        return self.get_results(env_indices, strict_only=True)["strict_success"]

    def count_needless_informs(self, env_indices: np.ndarray) -> np.ndarray:
        """Count the slots that the system has informed and the goal lacks, shape (n,)."""
        raise InputError(
            f"inform_cost must be 0 outside a multi-domain task, got a {type(self).__name__}"
        )

    @abstractmethod
    def load_goals(self, env_indices: np.ndarray, goals: GoalPool, seeds: np.ndarray) -> None:
        """Write the goals and seeds to zeroed environments, before the first user turn."""

    @abstractmethod
    def apply_system_actions(self, env_indices: np.ndarray, actions: np.ndarray) -> None:
        """Convert `actions`, shape (n, action_count), to system turns, and track them."""

    @abstractmethod
    def step_user(self, env_indices: np.ndarray) -> np.ndarray:
        """Write the user's true acts to `user_turn`. Return the done mask, shape (n,)."""

    @abstractmethod
    def apply_noise(self, env_indices: np.ndarray, noise: NoiseChannel) -> None:
        """Corrupt `user_turn` in place, with this simulator's error model."""

    @abstractmethod
    def update_belief_state(self, env_indices: np.ndarray) -> None:
        """Update the tracker from `user_turn`."""

    @abstractmethod
    def get_observations(self, env_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the observations, (n, feature_count), and the action mask, (n, action_count)."""

    @abstractmethod
    def get_expert_actions(self, env_indices: np.ndarray) -> np.ndarray:
        """Return the actions of the rule-based expert, shape (n, action_count)."""

    @abstractmethod
    def get_achieved_slots(self, env_indices: np.ndarray) -> np.ndarray:
        """Return the mask of the achieved goal slots, shape (n, domain_count, slot_count)."""

    @abstractmethod
    def evaluate_episodes(self, env_indices: np.ndarray, strict_only: bool = False) -> np.ndarray:
        """Return EPISODE_RESULT records, shape (n,).

        With `strict_only`, work that affects only the field `success` may be skipped.
        """

    @abstractmethod
    def get_last_turn(self, env_index: int) -> tuple[list[Act], list[Act]]:
        """Return the last system acts, and the user's reply as the tracker observed it."""

    @abstractmethod
    def _decode_acts(self, turn: Record) -> list[Act]:
        """Decode a record with the dtype of `user_turn`."""


@dataclass
class LazyObservationBatch:
    """A `View` that computes the observations only if the policy reads them."""

    _simulator: Simulator
    dialogues: np.ndarray
    step: int

    @cached_property
    def observation(self) -> tuple[np.ndarray, np.ndarray]:
        """The observations and the action mask. A caller that has computed them may set this."""
        return self._simulator.get_observations(self.dialogues)

    @property
    def features(self) -> np.ndarray:
        return self.observation[0]

    @property
    def allowed(self) -> np.ndarray:
        return self.observation[1]

    def advice(self) -> np.ndarray:
        return self._simulator.get_expert_actions(self.dialogues)
