"""Tests of a task that selects some of its space's features and actions."""

import numpy as np
import pytest
from helpers import PHONE_GOAL, create_pool, sample_seeds

from convlab_bpl.simulation.base import SINGLE_ENV, NoiseChannel
from convlab_bpl.tasks import open_task


@pytest.mark.parametrize(
    ("space", "features", "actions"),
    [
        ("summary", ("one_match", "focus_hotel"), ("inform_phone", "go_on")),
        (
            "convlab2",
            ("known_restaurant_name", "known_hotel_name"),
            ("Restaurant-Inform-Phone-1", "general-bye-none-none"),
        ),
    ],
)
def test_selected_features_and_actions_keep_their_meaning(space, features, actions):
    task = open_task("multiwoz", space=space)
    task.features, task.actions = features, actions
    simulator = task.create_simulator(NoiseChannel())
    simulator.reset(create_pool(task, PHONE_GOAL), sample_seeds(1))
    observations, action_mask = simulator.get_observations(SINGLE_ENV)
    assert (observations.tolist(), action_mask.tolist()) == ([[1, 0]], [[True, True]])
    assert simulator.space.feature_bounds == (0, 1)
    simulator.step(SINGLE_ENV, np.array([[True, False]]))
    assert ["Inform", "Restaurant", "Phone", "01223323737"] in simulator.get_last_turn(0)[0]
