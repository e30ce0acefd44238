"""Records the episodes of a simulator's batch, and converts them to `Outcomes`."""

import numpy as np

from convlab_bpl.dialogues import Assignments, Outcomes, Transitions
from convlab_bpl.goals.pool import GoalPool, count_slots
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.base import Simulator


class TrajectoryBuffer:
    """Stores the current episode of each environment. Episodes may start at different times.

    Args:
        achieved_slots_only: Store no observations, action masks or actions. The transitions then
            have zero columns for them.
        counts_informs: Also store what `count_needless_informs` needs.
    """

    def __init__(
        self,
        simulator: Simulator,
        reward: Reward,
        num_envs: int,
        achieved_slots_only: bool = False,
        counts_informs: bool = False,
    ) -> None:
        self._simulator, self._reward = simulator, reward
        self._achieved_slots_only, self._counts_informs = achieved_slots_only, counts_informs
        self.episode_lengths = np.zeros(num_envs, int)
        # Row `timestep * num_envs + env_index` of a table is the state after `timestep` steps.
        self._tables: dict[str, np.ndarray] = {}

    def record_reset(self, env_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Record the first state of new episodes. Return their observations and action masks."""
        self.episode_lengths[env_indices] = 0
        return self._record_state(env_indices)

    def record_step(
        self, env_indices: np.ndarray, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Record the simulator's last step. Return the new observations and action masks."""
        self.episode_lengths[env_indices] += 1
        achieved_slots = self._simulator.get_achieved_slots(env_indices)
        return self._record_state(env_indices, actions=actions, achieved_slots=achieved_slots)

    def get_outcomes(
        self,
        env_indices: np.ndarray,
        assignments: Assignments,
        full_goals: GoalPool,
        success: np.ndarray,
        done: bool = True,
    ) -> Outcomes:
        """Return the episodes of `env_indices`, with the base reward (BPL, equation 2).

        Args:
            assignments: Like `full_goals` and `success`, it has a row for each of `env_indices`.
            done: Whether each episode's last step is terminal, and so has the terminal reward.
        """
        lengths, reward = self.episode_lengths[env_indices], self._reward
        is_recorded = np.arange(lengths.max())[:, None] < lengths
        timesteps, episodes = np.divmod(np.flatnonzero(is_recorded), len(lengths))
        rows = timesteps * len(self.episode_lengths) + env_indices[episodes]
        next_rows = rows + len(self.episode_lengths)
        is_terminal = (timesteps + 1 == lengths[episodes]) & done
        success_rewards = reward.compute_success_rewards(
            count_slots(assignments.slots), full_goals.slot_counts
        )
        terminal_rewards = np.where(success, success_rewards, reward.failure)
        transitions = Transitions(
            episodes,
            timesteps,
            self._read_rows("observations", rows),
            self._read_rows("action_masks", rows),
            self._read_rows("actions", next_rows),
            np.where(is_terminal, terminal_rewards[episodes], reward.turn).astype(np.float32),
            self._read_rows("observations", next_rows),
            self._read_rows("action_masks", next_rows),
            is_terminal,
        )
        return Outcomes(
            assignments,
            full_goals.requests & assignments.slots,
            success,
            reward.compute_returns(success, lengths, success_rewards),
            success_rewards,
            self._read_rows("achieved_slots", next_rows) & assignments.slots[episodes],
            transitions,
        )

    def count_needless_informs(self, transitions: Transitions) -> np.ndarray:
        """Return the number of new needless informs in each transition of the whole batch."""
        num_envs = len(self.episode_lengths)
        rows = transitions.step * num_envs + transitions.dialogue
        counts = self._tables["needless_informs"]
        return counts[rows + num_envs] - counts[rows]

    def _record_state(
        self, env_indices: np.ndarray, **columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        observations, action_masks = self._simulator.get_observations(env_indices)
        columns.update(observations=observations, action_masks=action_masks)
        if self._counts_informs:
            counts = self._simulator.count_needless_informs(env_indices)
            columns["needless_informs"] = counts.astype(np.float32)
        num_envs = len(self.episode_lengths)
        rows = self.episode_lengths[env_indices] * num_envs + env_indices
        last_row = rows.max()
        for name, values in columns.items():
            if self._achieved_slots_only and name != "achieved_slots":
                continue
            if (table := self._tables.get(name)) is None:
                # The OS commits zeroed memory on the first write, so unused rows cost nothing.
                row_count = (self._reward.max_turns // 2 + 2) * num_envs
                table = np.zeros((row_count, *values.shape[1:]), values.dtype)
            if last_row >= len(table):  # A custom simulator may exceed max_turns.
                table = np.concatenate([table, np.zeros_like(table)])
            table[rows], self._tables[name] = values, table
        return observations, action_masks

    def _read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        table = self._tables.get(name)
        return np.empty((len(rows), 0)) if table is None else table.take(rows, axis=0)
