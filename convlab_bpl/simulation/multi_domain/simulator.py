"""The multi-domain simulator: a user, a channel, the tracker, a space and the evaluator."""

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.simulation.base import Channel, NoiseChannel, Simulator
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.episode_result import EPISODE_RESULT
from convlab_bpl.simulation.multi_domain import (
    booking_failures,
    implicit_references,
    kernels,
    links,
)
from convlab_bpl.simulation.multi_domain.acts import BOOKING, read_coded_acts
from convlab_bpl.simulation.multi_domain.database import wrap_database
from convlab_bpl.simulation.multi_domain.dialogue import SYSTEM_STATE, USER_STATE
from convlab_bpl.simulation.multi_domain.evaluator import (
    PREMATURE_BOOKING,
    SOLVED,
    UNREQUESTED_BOOKING,
    WRONG_BOOKING,
)
from convlab_bpl.simulation.multi_domain.fuzzy_match import accepts_answers
from convlab_bpl.simulation.multi_domain.spaces.base import Space
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.multi_domain.users.people import confirmation
from convlab_bpl.simulation.records import Record, allocate_records


class MultiDomainSimulator(Simulator):
    """The built-in simulator of a multi-domain task. It does not share `space` or `user`."""

    tracks_final_turn = True

    def __init__(self, task_data: TaskData, space: Space, user: User, channel: Channel) -> None:
        if isinstance(channel, NoiseChannel) and channel.mode != "value":
            raise InputError(
                f"slot_error_mode must be 'value' in a multi-domain task, got {channel.mode!r}, "
                "which is for single-domain tasks only"
            )
        super().__init__(
            SYSTEM_STATE, USER_STATE, len(space.actions), channel, ("system_turn", "user_turn")
        )
        self.task_data, self.space, self.user = task_data, space, user
        self._db, self._schema = task_data.database, task_data.database.schema
        self._wrapped_db = wrap_database(self._db)
        self._has_links = bool(self._schema.linked_domains)
        self._has_capacity = bool(self._schema.has_capacity)
        self._buffers += [space.memory, *user.memories]

    def load_goals(self, env_indices: np.ndarray, goals: GoalPool, seeds: np.ndarray) -> None:
        kernels.load_goals(self._schema, self.user_state, env_indices, *goals.arrays, seeds)
        self.user.begin(self.user_state, env_indices, seeds[:, 0].copy())
        if self._has_links:
            implicit_references.sample_references(self.user_state, env_indices)
        if self._has_capacity:
            booking_failures.sample_full_domains(self._schema, self.user_state, env_indices)

    def apply_system_actions(self, env_indices: np.ndarray, actions: np.ndarray) -> None:
        self.space.render(self.system_state, env_indices, actions)
        if self.channel.confirms_transactions:
            records = self.user.memory.records, self.system_state, self.channel_state
            confirmation.review_transactions(self._db, *records, env_indices)
        self.track_system_turn(env_indices)

    def track_system_turn(self, env_indices: np.ndarray) -> None:
        """Update the tracker and the evaluator from `system_turn`, which any policy may write."""
        if self._has_capacity:
            booking_failures.refuse_bookings(
                self._db, self.system_state, self.user_state, env_indices
            )
        kernels.track_system_turns(
            self._wrapped_db.schema, self.system_state, self.user_state, env_indices
        )

    def step_user(self, env_indices: np.ndarray) -> np.ndarray:
        done = self.user.reply(self.system_state, self.user_state, env_indices)
        if self._has_links:
            implicit_references.omit_implied_names(
                self._db, self.system_state, self.user_state, env_indices
            )
        if self.channel.confirms_transactions:
            confirmation.insert_refusals(self.system_state, self.channel_state, env_indices)
            self._clear_taxi_faults(env_indices[done])
        return done

    def _clear_taxi_faults(self, env_indices: np.ndarray) -> None:
        """Undo the user's final check of the tracked taxi route, which may never have been ordered.

        The user has checked each order at its read-back.
        """
        faults = self.user_state["goal_status"]["faults"]
        for domain in list_bits(self._schema["is_taxi"]):
            faults[env_indices[faults[env_indices, domain] == WRONG_BOOKING], domain] = SOLVED

    def apply_noise(self, env_indices: np.ndarray, noise: NoiseChannel) -> None:
        error_rates = float(noise.slot_error), float(noise.intent_error)
        records = self._schema, self.system_state, self.user_state
        kernels.apply_noise(*records, env_indices, self.task_data.confusions, *error_rates)

    def update_belief_state(self, env_indices: np.ndarray) -> None:
        if self.channel.confirms_transactions:
            confirmation.drop_refused_transactions(
                self.system_state, self.channel_state, env_indices
            )
        update = links.update_belief_state if self._has_links else kernels.update_belief_state
        update(self._wrapped_db, self.system_state, env_indices)
        self.space.listen(self.system_state, env_indices)

    def get_observations(self, env_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.space.observe(self.system_state, env_indices)

    def get_expert_actions(self, env_indices: np.ndarray) -> np.ndarray:
        return self.space.get_expert_actions(self.system_state, env_indices, self.channel.is_noisy)

    def get_achieved_slots(self, env_indices: np.ndarray) -> np.ndarray:
        achieved = np.zeros((len(env_indices), *self.task_data.ontology.required.shape), bool)
        kernels.mark_achieved_slots(self.system_state, self.user_state, env_indices, achieved)
        return achieved

    def evaluate_episodes(self, env_indices: np.ndarray, strict_only: bool = False) -> np.ndarray:
        results = allocate_records(len(env_indices), EPISODE_RESULT)
        inexact_domains = np.empty(len(env_indices), np.int64)
        kernels.evaluate_episodes(self._db, self.user_state, env_indices, results, inexact_domains)
        results["acts"] = self.get_step_counts(env_indices)
        if strict_only:
            # Fuzzy matching is slow, and an inexact answer is never a strict success.
            return results
        id_to_value = self.task_data.ontology.vocabulary.id_to_value
        for row in np.flatnonzero(results["success"] & (inexact_domains != 0)):
            results["success"][row] = self.task_data.schema.follows_convlab2 and all(
                accepts_answers(self._db, self.user_state[env_indices[row]], domain, id_to_value)
                for domain in list_bits(inexact_domains[row])
            )
        return results

    def count_wrong_bookings(self, env_indices: np.ndarray) -> np.ndarray:
        faults = self.user_state["goal_status"]["faults"][env_indices]
        return np.isin(faults, (WRONG_BOOKING, PREMATURE_BOOKING, UNREQUESTED_BOOKING)).sum(axis=1)

    def count_needless_informs(self, env_indices: np.ndarray) -> np.ndarray:
        goal, evaluator = self.user_state["goal"], self.user_state["evaluator"]
        offer_slots = 1 << self._schema["name"] | self._schema["time_bounds"]
        needed_slots = (
            goal["requests"][env_indices] | goal["constraints"][env_indices] | offer_slots
        )
        return np.bitwise_count(evaluator["informed_slots"][env_indices] & ~needed_slots).sum(
            axis=1
        )

    def get_last_turn(self, env_index: int) -> tuple[list[Act], list[Act]]:
        return self.decode_turn(env_index, "system_turn"), self.decode_turn(env_index, "user_turn")

    def decode_turn(self, env_index: int, field: str) -> list[Act]:
        """Return the acts in `field`, which is `system_turn` or `user_turn`, as strings."""
        return self._decode_acts(self.system_state[env_index][field], field == "system_turn")

    def _decode_acts(self, turn: Record, is_system: bool = False) -> list[Act]:
        coded_acts = read_coded_acts(turn)
        if turn["has_booking_flags"]:
            flagged = zip(coded_acts, turn["booking_flags"].tolist(), strict=False)
            coded_acts = [
                (intent, BOOKING if is_booking else domain, slot, value)
                for (intent, domain, slot, value), is_booking in flagged
            ]
        return [self.task_data.decode_act(act, is_system) for act in coded_acts]
