"""Episodes of the single-domain simulator, in the output format of `original.py`."""

import numpy as np
import pytest
from challenge import CHECKOUT
from helpers import sample_seeds

from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.simulation.base import NoiseChannel

CHANNELS = {None: NoiseChannel()} | {
    mode: NoiseChannel(0.2, 0.2, mode) for mode in ("value", "mixed", "drop")
}

requires_platform = pytest.mark.skipif(
    not CHECKOUT, reason="needs CHALLENGE, a checkout of the platform, and PYTHON2"
)


def sample_episodes(task, count, channel, seed=0):
    """Run an epsilon-random rule agent. Return the platform's jobs and the simulated episodes."""
    rng = np.random.default_rng(seed)
    goal_indices, seeds = rng.integers(len(task.goals), size=count), sample_seeds(count, seed)
    epsilons, script_steps = rng.choice([0, 0.2, 0.5, 1], count), np.zeros(count, int)
    jobs = [
        {"goal": goal_index, "seeds": episode_seeds, "actions": []}
        for goal_index, episode_seeds in zip(goal_indices.tolist(), seeds.tolist(), strict=True)
    ]

    def select_actions(batch):
        env_indices = batch.dialogues
        uses_expert = rng.random(len(env_indices)) >= epsilons[env_indices]
        expert_actions = task.schema.expert_actions.take(script_steps[env_indices], 0, mode="clip")
        random_actions = rng.integers(len(task.actions), size=len(env_indices))
        actions = np.where(uses_expert, expert_actions.argmax(axis=1), random_actions)
        script_steps[env_indices] += uses_expert
        for env_index, action in zip(env_indices, actions.tolist(), strict=True):
            jobs[env_index]["actions"].append(action)
        return actions

    goals = task.goals.take(goal_indices)
    return jobs, simulate_episodes(task, channel, goals, seeds, select_actions)


def simulate_episodes(task, channel, goals, seeds, select_actions):
    """Return each turn's acts, state (in hundredths) and reward.

    `select_actions` maps an observation batch to action indices.
    """
    states, transcripts = [[] for _ in seeds], [[] for _ in seeds]

    def policy(batch):
        for env_index, observation in zip(batch.dialogues, batch.features, strict=True):
            states[env_index].append(np.rint(observation * 100).tolist())
        return np.eye(len(task.actions), dtype=bool)[select_actions(batch)]

    runner = create_episode_runner(task.create_simulator(channel), policy)
    successes, episodes = runner(goals, seeds, transcripts)["success"], []
    for transcript, episode_states, success in zip(transcripts, states, successes, strict=True):
        first_turn, *turns = (_serialize_turn(acts) for _, acts in transcript)
        terminal_reward = 2 * task.max_turns if success else -task.max_turns
        rewards = [-1] * (len(episode_states) - 1) + [terminal_reward]
        rows = zip(turns[::2], turns[1::2], episode_states, rewards, strict=True)
        keys = ("system", "user", "state", "reward")
        episodes.append(
            [{"user": first_turn}, *(dict(zip(keys, row, strict=True)) for row in rows)]
        )
    return episodes


def _serialize_turn(acts):
    informs = {
        slot: value for intent, _, slot, value in acts if intent == "inform" and slot != "none"
    }
    requests = [slot for intent, _, slot, value in acts if intent == "request" and value == "?"]
    return [acts[0][0], informs, sorted(requests)]
