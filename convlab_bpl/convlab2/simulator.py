"""ConvLab-2's user, tracker and evaluator behind the built-in simulator's interface."""

import numpy as np

from convlab_bpl.convlab2 import upstream
from convlab_bpl.convlab_common.evaluator_bridge import EvaluatorBridge
from convlab_bpl.convlab_common.randomness import SeededRandom
from convlab_bpl.convlab_common.upstream import copy_prototype
from convlab_bpl.dialogues import Act
from convlab_bpl.goals import Goal, GoalPool
from convlab_bpl.simulation.base import Channel
from convlab_bpl.simulation.multi_domain.acts import write_coded_acts
from convlab_bpl.simulation.multi_domain.simulator import MultiDomainSimulator
from convlab_bpl.tasks.multiwoz.act_codec import encode_user_acts
from convlab_bpl.tasks.multiwoz.state import StateDiffer, read_state
from convlab_bpl.tasks.multiwoz.task import MultiWOZ


class UpstreamDialogue:
    """The ConvLab-2 objects of one dialogue."""

    def __init__(self, simulator: "ConvLab2Simulator", index: int, goal: Goal, seed: int) -> None:
        self.user, self.tracker = copy_prototype(upstream.User), copy_prototype(upstream.Tracker)
        self.user.max_turn = int(simulator.task_data.database.schema["max_turns"])
        self.user.start_dialogue(goal, SeededRandom(seed))
        self.tracker.init_session()
        user_goal, evaluator = self.user.get_goal(), copy_prototype(upstream.Evaluator)
        self.bridge = EvaluatorBridge(simulator, simulator.values, index, user_goal, evaluator)
        self.state_differ = StateDiffer(simulator.values)
        self.system_acts: list[Act] = []
        self.user_acts: list[Act] = []


class ConvLab2Simulator(MultiDomainSimulator):
    """Runs ConvLab-2's classes. Equal goals and seeds give the built-in simulator's dialogues."""

    def __init__(self, task: MultiWOZ, channel: Channel) -> None:
        super().__init__(*task.create_components(), channel)
        self.values = task.values

    def allocate_batch(self, batch_size: int) -> None:
        super().allocate_batch(batch_size)
        self.upstream_dialogues: dict[int, UpstreamDialogue] = {}

    def load_goals(self, env_indices: np.ndarray, goals: GoalPool, seeds: np.ndarray) -> None:
        super().load_goals(env_indices, goals, seeds)
        for index, goal, seed in zip(env_indices.tolist(), goals, seeds[:, 0], strict=True):
            self.upstream_dialogues[index] = UpstreamDialogue(self, index, goal, seed)

    def apply_system_actions(self, env_indices: np.ndarray, actions: np.ndarray) -> None:
        super().apply_system_actions(env_indices, actions)
        for index in env_indices:
            dialogue = self.upstream_dialogues[index]
            dialogue.system_acts = self.decode_turn(index, "system_turn")
            dialogue.bridge.evaluator.add_sys_da(dialogue.system_acts)

    def step_with_acts(self, env_index: int, acts: list[Act]) -> bool:
        """Step one environment with an external policy's `acts`. Return whether it is done."""
        dialogue = self.upstream_dialogues[env_index]
        dialogue.system_acts = acts
        dialogue.bridge.add_external_system_turn(acts)
        return bool(self.process_user_turn(np.array([env_index]))[0])

    def step_user(self, env_indices: np.ndarray) -> np.ndarray:
        dialogues = [self.upstream_dialogues[index] for index in env_indices]
        for dialogue in dialogues:
            dialogue.user_acts = dialogue.user.predict(dialogue.system_acts)
            dialogue.bridge.add_user_turn(dialogue.user_acts)
        return np.array([dialogue.user.is_terminated() for dialogue in dialogues], bool)

    def update_belief_state(self, env_indices: np.ndarray) -> None:
        for index in env_indices:
            dialogue = self.upstream_dialogues[index]
            if self.channel.is_noisy:
                dialogue.user_acts = self.decode_turn(index, "user_turn")
            dialogue.tracker.state["user_action"] = dialogue.user_acts
            state = read_state(dialogue.tracker.update(dialogue.user_acts))
            new_acts = dialogue.state_differ.diff_state(state)
            write_coded_acts(
                self.system_state[index]["user_turn"],
                encode_user_acts(new_acts, self.values, none_is_value=True),
            )
        super().update_belief_state(env_indices)

    def evaluate_episodes(self, env_indices: np.ndarray, strict_only: bool = False) -> np.ndarray:
        # ConvLab's evaluator sets `success`, and strict success depends on it.
        results = super().evaluate_episodes(env_indices, strict_only=True)
        for index, result in zip(env_indices, results, strict=True):
            self.upstream_dialogues[index].bridge.write_scores(result)
        return results

    def get_last_turn(self, env_index: int) -> tuple[list[Act], list[Act]]:
        dialogue = self.upstream_dialogues[env_index]
        return dialogue.system_acts, dialogue.user_acts
