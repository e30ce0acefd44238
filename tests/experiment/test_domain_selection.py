"""Selecting goals by domain name, and excluding domains from training."""

import json

import pytest

from convlab_bpl.envs.goal_sets import GoalSets
from convlab_bpl.envs.goal_split import Partition
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.errors import InputError


def create_goal_sets(task, **settings):
    return GoalSets(task, EnvironmentSettings.parse(settings))


def get_domain_sets(pool):
    return {frozenset(goal.domains) for goal in pool}


@pytest.mark.parametrize("names", ["Hotel", "train + hotel", "police,hospital", "taxi"])
def test_named_domains_are_those_of_every_goal(multiwoz, names):
    goals = create_goal_sets(multiwoz, domains=names)
    expected = {frozenset(names.lower().replace(" + ", ",").split(","))}
    for pool in goals.get_training_goals(50, 0), next(goals.iterate_test_goals(50, 0)):
        assert get_domain_sets(pool) == expected
        assert not multiwoz.find_goal_errors(pool)


@pytest.mark.parametrize(("domains", "expected_counts"), [("1", {1}), ("3", {3}), ("7", {6})])
def test_excluded_domain_is_only_in_test_goals(multiwoz, domains, expected_counts):
    goals = create_goal_sets(multiwoz, domains=domains, exclude_domains=["Hotel"])
    training = goals.get_training_goals(200, 0)
    assert goals.split.get_mask(training, Partition.TRAINING).all()
    for pool in training, next(goals.iterate_validation_goals(200)):
        assert set(map(len, get_domain_sets(pool))) == expected_counts
        assert "hotel" not in frozenset.union(*get_domain_sets(pool))
    assert "hotel" in frozenset.union(*get_domain_sets(next(goals.iterate_test_goals(200, 0))))


def test_goal_file_is_filtered_by_domain(multiwoz, tmp_path):
    path = tmp_path / "goals.json"
    pool = create_goal_sets(multiwoz, domains="1-2").get_training_goals(300, 0)
    path.write_text(json.dumps([goal.to_dict() for goal in pool]))
    named = create_goal_sets(multiwoz, goals=path, domains="hotel,train")
    assert get_domain_sets(named.file_goals.pool) == {frozenset(("hotel", "train"))}
    excluded = create_goal_sets(multiwoz, goals=path, exclude_domains=["train"])
    assert "train" not in frozenset.union(*get_domain_sets(excluded.get_training_goals(1, 0)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude_domains": ["hotle"]}, "hotle.*hotel"),
        ({"domains": "hotel,tram"}, "tram.*train"),
        ({"domains": "hotle"}, "names from.*hotel.*hotle"),
        ({"domains": "hotel", "exclude_domains": ["hotel"]}, "leaves no training"),
    ],
)
def test_invalid_domain_selection_raises_input_error(multiwoz, settings, message):
    with pytest.raises(InputError, match=message):
        create_goal_sets(multiwoz, **settings).get_training_goals(10, 0)
