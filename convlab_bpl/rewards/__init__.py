"""Reward functions, which give the learner a reward for each system turn."""

from convlab_bpl.rewards.base import Reward

REWARDS = {
    "paper": "convlab_bpl.rewards.base:Reward",
    "progress": "convlab_bpl.rewards.progress:Progress",
    "hindsight": "convlab_bpl.rewards.hindsight:Hindsight",
    "convlab2": "convlab_bpl.rewards.convlab2:ConvLab2",
}

__all__ = ["REWARDS", "Reward"]
