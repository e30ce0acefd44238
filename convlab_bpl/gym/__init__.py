"""Dialogues as Gymnasium environments. Importing this registers `convlab_bpl/Dialogue-v0`."""

import gymnasium

from convlab_bpl.gym.env import DialogueEnv
from convlab_bpl.gym.vector import DialogueVectorEnv
from convlab_bpl.report.external import save_result

gymnasium.register(
    "convlab_bpl/Dialogue-v0",
    f"{__name__}:DialogueEnv",
    vector_entry_point=f"{__name__}:DialogueVectorEnv",
)

__all__ = ["DialogueEnv", "DialogueVectorEnv", "save_result"]
