"""Tracks one dialogue of `BPLUserPolicy` on a curriculum's goal."""

from typing import Any

from convlab_bpl.convlab_common.evaluator_bridge import EvaluatorBridge
from convlab_bpl.dialogues import Act
from convlab_bpl.envs.goal_provider import Episode
from convlab_bpl.simulation.base import SINGLE_ENV, NoiseChannel
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multiwoz.task import MultiWOZ


class CurriculumDialogue:
    """Mirrors ConvLab's acts in a built-in simulator, whose states `episode` records."""

    def __init__(
        self, task: Task, episode: Episode, user_goal: dict[str, Any], evaluator: Any
    ) -> None:
        assert isinstance(task, MultiWOZ)
        simulator = task.create_simulator(NoiseChannel())
        simulator.allocate_batch(1)
        simulator.load_goals(SINGLE_ENV, episode.subgoal, episode.seeds)
        self._simulator, self.episode = simulator, episode
        self._bridge = EvaluatorBridge(simulator, task.values, 0, user_goal, evaluator)
        self._has_started = self._done = self.final_reward_unread = False

    def read_reward(self) -> float:
        """Return the reward of the last step, and mark it as read."""
        self.final_reward_unread = False
        return self.episode.reward

    def record_turn(self, system_acts: list[Act], user_acts: list[Act], done: bool) -> None:
        """Record a system turn and the user's reply. The first call has no system turn."""
        if self._done:
            return
        simulator, bridge, self._done = self._simulator, self._bridge, done
        coded_acts = bridge.add_external_system_turn(system_acts) if self._has_started else []
        bridge.add_user_turn(user_acts)
        simulator.update_belief_state(SINGLE_ENV)
        if not self._has_started:
            self.episode.record_reset(simulator)
            self._has_started = True
            return
        self.episode.record_step(simulator.space.find_nearest_actions(coded_acts))
        if done:
            results = simulator.get_results(strict_only=True)
            bridge.write_scores(results[0])
            self.episode.finish_episode(results["strict_success"][0])
            self.final_reward_unread = True
