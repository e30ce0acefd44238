"""Parity with recorded ConvLab-2 dialogues. Re-record with `make test-convlab2 ARGS=--record`."""

import json

import numpy as np
import pytest
from helpers import create_pool, create_scripted_policy
from recording import RECORDED, RECORDED_IN_SPACE, record_builtin_dialogue

from convlab_bpl.tasks import open_task

DIALOGUES = [json.loads(line) for line in RECORDED.read_text().splitlines()]


@pytest.mark.parametrize("recorded", DIALOGUES, ids=range(len(DIALOGUES)))
def test_summary_space_reproduces_recorded_convlab2_dialogue(multiwoz, recorded):
    policy = create_scripted_policy(
        multiwoz, *("+".join(turn["actions"]) or "go_on" for turn in recorded["turns"][1:])
    )
    actual = record_builtin_dialogue(
        multiwoz, create_pool(multiwoz, recorded["goal"]), recorded["seed"], policy
    )
    for turn in actual["turns"] + recorded["turns"]:
        del turn["actions"]
    assert actual == recorded


def test_convlab2_space_reproduces_recorded_features_and_acts():
    task = open_task("multiwoz", space="convlab2")
    for recorded in map(json.loads, RECORDED_IN_SPACE.read_text().splitlines()):
        actions = iter(
            [np.isin(task.actions, turn["actions"])[None] for turn in recorded["turns"][1:]]
        )
        goal = create_pool(task, recorded["goal"])
        actual = record_builtin_dialogue(
            task, goal, recorded["seed"], lambda _, actions=actions: next(actions)
        )
        assert actual == recorded
