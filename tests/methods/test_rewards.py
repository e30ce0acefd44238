"""Built-in and custom rewards."""

import numpy as np
import pytest
from helpers import PHONE_GOAL, collect_outcomes, create_pool
from method_helpers import create_trainer

from convlab_bpl.dialogues import Outcomes, Transitions
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.rewards import Reward
from convlab_bpl.rewards.progress import Progress


class PerEpisode(Reward):
    def pay(self, outcomes):
        return outcomes.returns


def test_base_reward_returns_match_reference_values():
    reward = Reward(40)
    success_rewards = reward.compute_success_rewards(np.array([1, 1]), np.array([4, 4]))
    returns = reward.compute_returns(np.array([True, False]), np.array([3, 5]), success_rewards)
    assert returns.tolist() == [18, -44]
    assert reward.compute_returns(np.array([True]), np.array([3])).tolist() == [78]


def test_progress_rewards_each_slot_once_in_each_episode():
    # Episode 0 achieves a slot, loses it, and achieves it again with another. Episode 1 gets both.
    achieved = np.array([[1, 0], [0, 0], [0, 0], [1, 1], [1, 1]], bool)[:, None]
    transitions = Transitions(*[None] * len(Transitions._fields))._replace(
        dialogue=np.array([0, 1, 0, 1, 0]),
        step=np.array([0, 0, 1, 1, 2]),
        reward=np.array([-1, -1, -1, 80, -40]),
    )
    outcomes = Outcomes(*[None] * len(Outcomes._fields))._replace(
        met=achieved, transitions=transitions
    )
    assert Progress(40).pay(outcomes).tolist() == [4, -1, -1, 90, -35]


def test_shaping_subtracts_act_cost_and_adds_curiosity_bonus(multiwoz):
    outcomes = collect_outcomes(multiwoz, create_pool(multiwoz, PHONE_GOAL), get_expert_actions)
    outcomes = outcomes._replace(surprise=np.array([0.5, 0.25]))
    shaped = Reward(40, act_cost=3, curiosity=4).apply_shaping(outcomes)
    assert shaped.transitions.reward.tolist() == [-1 - 3 + 2, 80 - 3 + 1]


def test_learner_gets_selected_reward_and_curriculum_gets_base_reward(monkeypatch):
    trainer, calls = create_trainer("dqn", reward="progress", demonstrations=5), []
    for component in (trainer.curriculum, trainer.learner):
        monkeypatch.setattr(component, "warm_start", calls.append)
    trainer.run_epoch()
    base, shaped = (np.bincount(o.transitions.dialogue, o.transitions.reward) for o in calls)
    assert base.tolist() == calls[0].returns.tolist() == calls[1].returns.tolist()
    sizes, success = calls[0].assignments.slots.sum(axis=(1, 2)), calls[0].success
    assert success.any() and (shaped - base)[success].tolist() == (5 * sizes[success]).tolist()


@pytest.mark.parametrize(("reward", "bonus"), [("paper", 0), ("progress", 5)])
def test_ddq_clips_values_at_highest_return(reward, bonus):
    trainer = create_trainer("ddq", reward=reward)
    assert trainer.learner.q.max_q_value == 80 + bonus * trainer.curriculum.slot_counts.max()


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("progres", "progress"),
        ("pathlib:Path", "is not a subclass of Reward"),
        (f"{__name__}:PerEpisode", "must return a finite reward for each transition"),
    ],
)
def test_invalid_reward_raises_input_error(cli, reward, message):
    status, _, errors = cli("train", "--config", "dqn", "--set", f"reward={reward}")
    assert status == 2 and message in errors
