"""Adapts a trained policy to the `Policy` interface of both ConvLab versions."""

from pathlib import Path
from typing import Any, ClassVar, Self

from convlab_bpl.dialogues import Act
from convlab_bpl.policies.files import load_policy, read_training_settings
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.tasks.multiwoz.agent import MultiWOZAgent
from convlab_bpl.tasks.multiwoz.task import MultiWOZ


class TrainedPolicy:
    """A mixin that precedes ConvLab's `Policy` in the list of base classes."""

    checkout: ClassVar[Path]
    agent_class: ClassVar[type[MultiWOZAgent]] = MultiWOZAgent

    def __init__(self, agent: MultiWOZAgent) -> None:
        self.agent = agent

    @classmethod
    def from_pretrained(
        cls, path: str | Path, data: str | Path | None = None, network: NamedNetworks = None
    ) -> Self:
        """Load a run directory or a policy file. `data` defaults to ConvLab's databases.

        `network` names the policy's custom network, as `--network` does.
        """
        task = MultiWOZ(Path(data or cls.checkout).expanduser(), **read_training_settings(path))
        policy = load_policy(path, task.features, task.actions, network)
        return cls(cls.agent_class(task, task.values, policy))

    def init_session(self) -> None:
        """Reset the dialogue state."""
        self.agent.reset()

    def predict(self, state: dict[str, Any]) -> list[Act]:
        """Return the system acts for a tracker's `state`."""
        if not isinstance(state, dict):
            raise TypeError(f"state must be a tracker's state dict, got {type(state).__name__}")
        # As ConvLab's policies do: ConvLab-2's `Environment` does not record the system's acts.
        state["system_action"] = acts = self.agent.respond(state)
        return acts
