"""`compare` with an external agent that has state."""

import numpy as np
import pytest
from helpers import TOWN

from convlab_bpl import compare
from convlab_bpl.errors import InputError


class ActsOnlyAgent:
    """Ignores the observations, and tracks each episode's acts with a separate `LiveAgent`.

    A constraint is informed once, so success requires all earlier turns of the same episode.
    """

    needs_acts = True

    def __init__(self, task, is_state_by_row=False):
        self.task, self.is_state_by_row = task, is_state_by_row
        self.trackers, self.actions, self.reset_ids = {}, [], []

    def reset_episodes(self, episode_ids):
        self.reset_ids += episode_ids.tolist()
        self.trackers = {i: self.task.agent(self.record_expert) for i in episode_ids}

    def select_actions(self, episode_ids, observations, action_masks, turns):
        keys, self.actions = self.trackers if self.is_state_by_row else episode_ids, []
        for key, (_, user_acts) in zip(keys, turns, strict=False):
            self.trackers[key].reply(user_acts)
        return np.concatenate(self.actions)

    def record_expert(self, view):
        self.actions.append(view.advice())
        return self.actions[-1]


def test_agent_succeeds_only_with_the_state_of_its_episode(town, monkeypatch):
    monkeypatch.setattr("convlab_bpl.envs.goal_sets.BATCH_SIZE", 16)
    agents = [ActsOnlyAgent(town), ActsOnlyAgent(town, is_state_by_row=True)]
    by_episode, by_row, rule = compare([*agents, "rule"], 40, task=TOWN, user="people")
    assert by_episode["policy"] == "ActsOnlyAgent"
    assert (by_episode["strict_success"], by_episode["turns"]) == (1, rule["turns"])
    assert by_row["strict_success"] < 1 and by_row["turns"] > rule["turns"]
    assert agents[0].reset_ids == list(range(40))


def test_agent_receives_no_acts_by_default():
    class SilentAgent:
        def reset_episodes(self, episode_ids):
            pass

        def select_actions(self, episode_ids, observations, action_masks):
            return np.zeros_like(action_masks)

    class IncompleteAgent:
        def reset_episodes(self, episode_ids):
            pass

    assert compare(SilentAgent(), 5, task=TOWN)[0]["strict_success"] == 0
    with pytest.raises(InputError, match="reset_episodes and select_actions, got IncompleteAgent"):
        compare(IncompleteAgent())
