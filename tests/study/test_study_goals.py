"""Selection and decoding of a study's goals."""

import numpy as np
import pytest
from helpers import BIKES, PHONE_GOAL, TOWN
from study_client import read_study, start_study, write_goals

from convlab_bpl.errors import InputError
from convlab_bpl.experiment.comparison import open_environment
from convlab_bpl.study.goals import decode_goals, select_goals

# The database has no entrance fee for this attraction, and no phone number for this restaurant.
UNANSWERABLE_GOALS = [
    {"attraction": {"info": {"name": "adc theatre"}, "reqt": ["entrance fee", "phone"]}},
    {"restaurant": {"info": {"name": "ugly duckling"}, "reqt": ["phone"]}},
]


def test_goal_that_requests_a_missing_value_is_excluded(tmp_path):
    start_study(tmp_path, goals=write_goals(tmp_path, [*UNANSWERABLE_GOALS, PHONE_GOAL]))
    assert read_study(tmp_path).design["goals"] == [
        PHONE_GOAL | {"domain_ordering": ["restaurant"]}
    ]


def test_goal_that_requests_a_blank_cell_of_a_task_file_is_excluded(tmp_path):
    (tmp_path / "shops.csv").write_text("name,area,phone\nAlpha,north,0123\nBeta,south,\n")
    (task := tmp_path / "task.toml").write_text(
        '[domains.shop]\ntable = "shops.csv"\nconstraints = ["area"]\nrequests = ["phone"]\n'
    )
    goals = [{"shop": {"info": {"area": area}, "reqt": ["phone"]}} for area in ("south", "north")]
    start_study(tmp_path, task=task, goals=write_goals(tmp_path, goals))
    assert read_study(tmp_path).design["goals"] == [goals[1] | {"domain_ordering": ["shop"]}]


def test_study_without_an_achievable_goal_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs an achievable goal, got none among 2"):
        start_study(tmp_path, goals=write_goals(tmp_path, UNANSWERABLE_GOALS))


@pytest.mark.parametrize("task", ["multiwoz", TOWN, BIKES], ids=["multiwoz", "town", "bikes"])
def test_stored_goals_decode_to_the_selected_ones(task):
    goals = select_goals(open_environment([], task=task), use_whole_file=False)
    stored = [goal.to_dict() for goal in goals]
    decoded = decode_goals(open_environment([], task=task).task.ontology, stored)
    assert list(decoded) == list(goals) and np.array_equal(decoded.values, goals.values)
    assert len(goals) == 100 or task == BIKES
