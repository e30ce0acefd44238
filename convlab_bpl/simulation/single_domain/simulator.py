"""The single-domain simulator, a reimplementation of the Microsoft Dialogue Challenge platform."""

from typing import Protocol

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool, Ontology
from convlab_bpl.policies.scales import parse_scaled_name
from convlab_bpl.simulation.base import Channel, NoiseChannel, Simulator
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.episode_result import EPISODE_RESULT
from convlab_bpl.simulation.records import Record, allocate_records
from convlab_bpl.simulation.single_domain import kernels
from convlab_bpl.simulation.single_domain.database import Database
from convlab_bpl.simulation.single_domain.noise import REPLACE_PROBABILITIES
from convlab_bpl.simulation.single_domain.schema import AVAILABLE, INTENTS, Schema


class TaskData(Protocol):
    """The data that a single-domain task provides to its simulators."""

    schema: Schema
    ontology: Ontology
    rules: np.ndarray
    features: tuple[str, ...]
    confusion_table: tuple[np.ndarray, np.ndarray]
    """The `values` and `offsets` of `noise.corrupt_turn`."""

    @property
    def database(self) -> Database: ...


class SingleDomainSimulator(Simulator):
    """The simulator of a single-domain task, with the platform's user, features and actions."""

    tracks_final_turn = False

    def __init__(self, task_data: TaskData, channel: Channel) -> None:
        super().__init__(
            kernels.SYSTEM_STATE, kernels.USER_STATE, len(task_data.schema.actions), channel
        )
        self.task_data, self._rules = task_data, task_data.rules
        self._db = task_data.database.copy_with_scratch()
        self._expert_actions = task_data.schema.expert_actions

    def load_goals(self, env_indices: np.ndarray, goals: GoalPool, seeds: np.ndarray) -> None:
        # The task rebuilds its database after a goal file adds values to the vocabulary.
        if (database := self.task_data.database).lowercase_codes is not self._db.lowercase_codes:
            self._db = database.copy_with_scratch()
        kernels.load_goals(self.user_state, env_indices, self._rules, goals.values, seeds)

    def apply_system_actions(self, env_indices: np.ndarray, actions: np.ndarray) -> None:
        if (selected_count := np.count_nonzero(actions)) != len(env_indices):
            raise InputError(
                f"actions must select one action per row, got {selected_count} actions "
                f"in {len(env_indices)} rows"
            )
        kernels.apply_system_actions(
            self.system_state, env_indices, self._rules, self._db, actions.argmax(axis=1)
        )

    def step_user(self, env_indices: np.ndarray) -> np.ndarray:
        done = np.empty(len(env_indices), bool)
        kernels.step_user(
            self.system_state, self.user_state, env_indices, self._rules, self._db, done
        )
        if self.channel.confirms_transactions:
            self._record_read_backs(env_indices)
        return done

    def _record_read_backs(self, env_indices: np.ndarray) -> None:
        """A `taskcomplete` that reports a booking is its read-back, which the user may deny."""
        turns, slot = self.system_state["tracker"]["turn"], self._rules["task_complete"][0]
        is_read_back = (turns["informed_slots"][env_indices] >> slot & 1 == 1) & (
            turns["values"][env_indices, slot] == AVAILABLE
        )
        is_booked = self.user_state["user"]["booked"][env_indices]
        self.channel_state["accepted_domains"][env_indices] = is_read_back & is_booked
        self.channel_state["rejected_domains"][env_indices] = is_read_back & ~is_booked

    def apply_noise(self, env_indices: np.ndarray, noise: NoiseChannel) -> None:
        rates = (
            float(noise.slot_error),
            REPLACE_PROBABILITIES[noise.mode],
            float(noise.intent_error),
        )
        kernels.apply_noise(
            self.system_state, self.user_state, env_indices, rates, *self.task_data.confusion_table
        )

    def update_belief_state(self, env_indices: np.ndarray) -> None:
        kernels.update_belief_state(self.system_state, env_indices, self._db)

    def get_observations(self, env_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        observations = np.zeros((len(env_indices), len(self.task_data.features)), np.float32)
        kernels.write_observations(
            self.system_state, env_indices, self._rules, self._db, observations
        )
        if count_shift := parse_scaled_name(self.task_data.features[-1])[1]:
            observations[:, -1 - len(self.task_data.schema.slots) :] /= 2**count_shift
        return observations, np.ones((len(env_indices), self._action_count), bool)

    def get_expert_actions(self, env_indices: np.ndarray) -> np.ndarray:
        return self._expert_actions.take(self.get_step_counts(env_indices), 0, mode="clip")

    def get_achieved_slots(self, env_indices: np.ndarray) -> np.ndarray:
        achieved = np.empty((len(env_indices), 1, len(self.task_data.schema.slots)), bool)
        kernels.mark_achieved_slots(
            self.system_state, self.user_state, env_indices, self._rules, achieved
        )
        return achieved

    def evaluate_episodes(self, env_indices: np.ndarray, strict_only: bool = False) -> np.ndarray:
        results = allocate_records(len(env_indices), EPISODE_RESULT)
        kernels.evaluate_episodes(
            self.system_state, self.user_state, env_indices, self._rules, results
        )
        return results

    def get_last_turn(self, env_index: int) -> tuple[list[Act], list[Act]]:
        state = self.system_state[env_index]
        system_acts = self._decode_acts(state["tracker"]["turn"]) if state["steps"] else []
        return system_acts, self._decode_acts(state["user_turn"])

    def _decode_acts(self, turn: Record) -> list[Act]:
        """Decode a TURN. The first act has its intent, with the slot `none` if necessary."""
        ontology, domain = self.task_data.ontology, self.task_data.schema.name
        intent, id_to_value = INTENTS[turn["intent"]], ontology.vocabulary.id_to_value
        informs = [
            ["inform", domain, ontology.slots[slot], id_to_value[turn["values"][slot]]]
            for slot in list_bits(turn["informed_slots"])
        ]
        requests = [
            ["request", domain, ontology.slots[slot], "?"]
            for slot in list_bits(turn["requested_slots"])
        ]
        acts = requests + informs if intent == "request" else informs + requests
        return acts if acts and acts[0][0] == intent else [[intent, domain, "none", "none"], *acts]
