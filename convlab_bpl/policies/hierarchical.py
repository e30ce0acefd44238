"""A two-level policy: the top level selects an option, and the low level acts until it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.policies.base import best
from convlab_bpl.policies.mlp import Layer, Policy, forward

# A stateful function of (episode indices, their next observations). It returns whether each
# episode's option has terminated, and the index of the option that each observation belongs to.
TerminationFn: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(eq=False, kw_only=True)
class OptionPolicy(Policy):
    """A policy whose `layers` take the features and the one-hot option, which is its state."""

    top: Sequence[Layer]
    """The network that scores the options."""
    ending: Sequence[Layer]
    """The layers of the termination function."""
    kind: Literal["subtasks", "segments"]
    """Whether an option ends when the subtask changes (HRL) or at a predicted boundary (SDN)."""
    threshold: float = 0.0
    """The termination probability at which a segment ends."""

    def compute_scores(self, view: View) -> np.ndarray:
        options, _ = self.select_options(view, best)
        return self.scores(np.hstack([view.features, options]))

    def select_options(
        self, view: View, select_fn: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each episode's one-hot option, and whether it starts at this step.

        `select_fn` maps scores and a mask to one-hot rows, as `best` does.
        """
        scores = forward(self.top, view.features)
        if view.step == 0:
            self._termination_fn = self.create_termination_fn(len(scores))
            self._options = np.zeros(scores.shape, bool)
        starts, _ = self._termination_fn(view.dialogues, view.features)
        self._options[view.dialogues[starts]] = select_fn(scores[starts], np.array(True))
        return self._options[view.dialogues], starts

    def create_termination_fn(self, episode_count: int) -> TerminationFn:
        """Create the termination function of a new batch. It is true for every first state."""
        if self.kind == "subtasks":
            return _create_subtask_termination(self.ending, episode_count)
        return _create_segment_termination(self.ending, self.threshold, episode_count)

    def get_networks(self) -> dict[str, Sequence[Layer]]:
        return {"layers": self.layers, "top": self.top, "ending": self.ending}

    def get_metadata(self) -> dict[str, Any]:
        return super().get_metadata() | {"kind": self.kind, "threshold": self.threshold}


def _create_subtask_termination(layers: Sequence[Layer], episode_count: int) -> TerminationFn:
    """The current subtask is the last with a positive output of `layers`, or else the first."""
    subtasks = np.full(episode_count, -1)

    def check_termination(
        episodes: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        is_active, previous = forward(layers, features) > 0, subtasks[episodes]
        subtasks[episodes] = current = (is_active * np.arange(is_active.shape[1])).max(axis=1)
        return current != previous, current

    return check_termination


def _create_segment_termination(
    layers: Sequence[Layer], threshold: float, episode_count: int
) -> TerminationFn:
    """Run the subgoal discovery network on one state at a time."""
    embedding, history, coding, codes, segment, stopping = layers
    history_state, segment_state = np.zeros((2, 2, episode_count, len(embedding[1])), np.float32)
    is_first = np.ones(episode_count, bool)

    def check_termination(
        episodes: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.tanh(forward([embedding], features))
        history_state[:, episodes] = _step_lstm(history, inputs, history_state[:, episodes])
        logits = forward([coding], history_state[0, episodes])
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        code = forward([codes], weights / weights.sum(axis=1, keepdims=True))
        continued = _step_lstm(segment, inputs, segment_state[:, episodes])
        restarted = _step_lstm(segment, inputs, _step_lstm(segment, code, np.zeros_like(continued)))
        stop_probs = _apply_sigmoid(forward([stopping], continued[0]))[:, 0]
        stops, is_first[episodes] = (stop_probs >= threshold) | is_first[episodes], False
        segment_state[:, episodes] = np.where(stops[:, None], restarted, continued)
        return stops, logits.argmax(axis=1)

    return check_termination


def _step_lstm(layer: Layer, inputs: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Return the next `state`, which stacks the hidden and cell states. Gates are as in torch."""
    gates = forward([layer], np.hstack([inputs, state[0]])).reshape(len(inputs), 4, -1)
    input_gate, forget_gate, _, output_gate = _apply_sigmoid(gates).transpose(1, 0, 2)
    cells = forget_gate * state[1] + input_gate * np.tanh(gates[:, 2])
    return np.stack([output_gate * np.tanh(cells), cells])


def _apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
