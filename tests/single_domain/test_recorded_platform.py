"""Parity with the platform on the example task. Recorded episodes make it testable offline.

With CHALLENGE and PYTHON2 set, `pytest tests/single_domain -k recorded --record` rewrites them.
"""

import csv
import json

import numpy as np
import pytest
from challenge import run_platform
from helpers import BIKES, ROOT, create_pool
from platform_dialogues import CHANNELS, requires_platform, sample_episodes, simulate_episodes

RECORDING_PATH = ROOT / "tests/data/platform_dialogues.jsonl"
EPISODES_PER_MODE = 12


def load_recorded_episodes():
    return [json.loads(line) for line in RECORDING_PATH.read_text().splitlines()]


def compress_states(turns):
    """Replace each state, which is mostly zero, with `index:value` pairs."""

    def format_nonzero(state):
        return " ".join(f"{index}:{value:.0f}" for index, value in enumerate(state) if value)

    return [turns[0], *(turn | {"state": format_nonzero(turn["state"])} for turn in turns[1:])]


def record_platform_episodes(bikes, mode, count, seed):
    """Run the platform on the example's CSV file, read independently of the package."""
    rows = list(csv.DictReader(BIKES.with_suffix(".csv").read_text().splitlines()))
    values = {column: sorted({row[column] for row in rows}) for column in rows[0]}
    goals = [goal.to_dict()["bikes"] for goal in bikes.goals]
    custom_task = {
        "rows": rows,
        "values": values | {"days": ["1", "2", "3", "7"]},
        "slots": bikes.ontology.slots,
        "goals": [
            {"inform_slots": goal["info"], "request_slots": dict.fromkeys(goal["reqt"], "UNK")}
            for goal in goals
        ],
    }
    jobs, _ = sample_episodes(bikes, count, CHANNELS[mode], seed)
    episodes = run_platform(
        bikes, CHANNELS[mode], custom_task=custom_task, dialogues=jobs, sorted_ties=True
    )
    for turn in (turn for turns in episodes for turn in turns):
        turn["user"][2].sort()  # the platform sorted the requests under its name for `booking`
    return [
        job
        | {
            "goal": goals[job["goal"]],
            "actions": [bikes.actions[index] for index in job["actions"]],
        }
        | {"noise": mode, "turns": compress_states(turns)}
        for job, turns in zip(jobs, episodes, strict=True)
    ]


def assert_reproduces(bikes, episode):
    [turns] = simulate_episodes(
        bikes,
        CHANNELS[episode["noise"]],
        create_pool(bikes, {"bikes": episode["goal"]}),
        np.array([episode["seeds"]]),
        lambda batch: [bikes.actions.index(episode["actions"][batch.step])],
    )
    assert compress_states(turns) == episode["turns"]


@requires_platform
def test_recorded_episodes_match_platform(bikes, request):
    episodes = [
        episode
        for seed, mode in enumerate(CHANNELS, 100)
        for episode in record_platform_episodes(bikes, mode, EPISODES_PER_MODE, seed)
    ]
    if request.config.getoption("--record"):
        RECORDING_PATH.write_text(
            "".join(json.dumps(episode, separators=(",", ":")) + "\n" for episode in episodes)
        )
    assert episodes == load_recorded_episodes()


@pytest.mark.parametrize("mode", CHANNELS)
def test_simulator_reproduces_recorded_episodes(bikes, mode):
    episodes = [episode for episode in load_recorded_episodes() if episode["noise"] == mode]
    assert len(episodes) == EPISODES_PER_MODE
    for episode in episodes:
        assert_reproduces(bikes, episode)


def test_recording_covers_all_actions_and_both_outcomes(bikes):
    episodes = load_recorded_episodes()
    assert {action for episode in episodes for action in episode["actions"]} == set(bikes.actions)
    assert {episode["turns"][-1]["reward"] for episode in episodes} == {
        2 * bikes.max_turns,
        -bikes.max_turns,
    }


@requires_platform
@pytest.mark.parametrize("mode", CHANNELS)
def test_sampled_episodes_match_platform(bikes, mode, request):
    for episode in record_platform_episodes(
        bikes, mode, request.config.getoption("--dialogues"), 200
    ):
        assert_reproduces(bikes, episode)
