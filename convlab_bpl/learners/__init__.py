"""Learners, which train a policy from rollouts. Each method has one module or package."""

from convlab_bpl.learners.base import Learner

LEARNERS = {
    "dqn": "convlab_bpl.learners.dqn:DQN",
    "wdqn": "convlab_bpl.learners.wdqn:WDQN",
    "her": "convlab_bpl.learners.her:HER",
    "ddq": "convlab_bpl.learners.ddq.learner:DDQ",
    "hrl": "convlab_bpl.learners.hrl:HRL",
    "sdn": "convlab_bpl.learners.sdn.learner:SDN",
    "ppo": "convlab_bpl.learners.ppo.learner:PPO",
}

__all__ = ["LEARNERS", "Learner"]
