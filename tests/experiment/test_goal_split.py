"""The split of goals into training, validation and test partitions."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import BIKES, PHONE_GOAL, PIZZA, TABLE, TOWN, create_trainer, get_published_path
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.curricula import Curriculum
from convlab_bpl.envs.goal_sets import GoalSets
from convlab_bpl.envs.goal_split import GoalSplit, Partition, get_role_masks
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.goals import GoalPool
from convlab_bpl.goals.subgoals import are_valid_subgoals, make_playable

STORED_RUNS = Path(__file__).parents[1] / "data"
BOOKING_GOALS = [
    {"restaurant": {"info": PIZZA, "book": TABLE | {"people": str(people), "day": day}}}
    for people in range(1, 9)
    for day in ("monday", "tuesday", "friday", "saturday", "sunday")
]


def create_goal_sets(task, **settings):
    return GoalSets(task, EnvironmentSettings(**settings))


def write_goals(path, goals):
    path.write_text(json.dumps(goals))
    return path


def get_contents(pool):
    """Return the goals as a set, without their domain order and `fail_info`."""
    return {values.tobytes() for values in pool.values}


def train_tiny_run(output_directory, **overrides):
    sizes = {"dialogues": 8, "evaluations": 1, "validation_goals": 4, "test_goals": 4}
    return train(Config.load(**sizes | overrides), output_directory)


def get_held_out(policy, **options):
    return compare(policy, 4, **options)[0]["held_out"]


@pytest.mark.parametrize(
    ("task_name", "domains"),
    [("multiwoz", "1"), ("multiwoz", "all"), ("multiwoz", "7"), ("town", "1")],
)
def test_sampled_partitions_are_disjoint_and_training_has_every_role(request, task_name, domains):
    goals = create_goal_sets(request.getfixturevalue(task_name), domains=domains)
    test = next(goals.iterate_test_goals(1_000, seed=0))
    validation = next(goals.iterate_validation_goals(1_000))
    assert len(test) == len(validation) == 1_000
    assert not get_contents(test) & get_contents(validation)
    for seed, goal_count in enumerate((2_000, 2_000, 100)):
        training = goals.get_training_goals(goal_count, seed)
        assert len(training) == goal_count
        assert not get_contents(training) & (get_contents(test) | get_contents(validation))
        assert (get_role_masks(training).any(axis=0) >= get_role_masks(test).any(axis=0)).all()


def test_police_postcode_is_requested_in_training_and_in_test(multiwoz):
    goals = create_goal_sets(multiwoz, domains=1)
    for pool in (goals.get_training_goals(2_000, 0), next(goals.iterate_test_goals(1_000, 0))):
        assert any("postcode" in goal.to_dict().get("police", {}).get("reqt", ()) for goal in pool)


@given(seed=st.integers(0, 2**32), goal_count=st.integers(1, 60))
def test_any_list_keeps_the_roles_of_its_test_goals_in_training(multiwoz, seed, goal_count):
    pool = multiwoz.sample(goal_count, None, None, np.random.default_rng(seed))
    split, reversed_split = GoalSplit(pool.ontology), GoalSplit(pool.ontology)
    split.fit_overrides(pool)
    reversed_split.fit_overrides(pool.take(slice(None, None, -1)))
    roles = get_role_masks(pool)
    assert split.overrides == reversed_split.overrides
    assert (roles[split.get_mask(pool, Partition.TRAINING)].any(axis=0) == roles.any(axis=0)).all()


def test_list_is_split_by_content_not_by_position(multiwoz, tmp_path):
    lists = BOOKING_GOALS, BOOKING_GOALS[::-1] * 2
    first, second = (
        create_goal_sets(
            multiwoz, goals=write_goals(tmp_path / f"{index}.json", goals)
        ).listed_goals
        for index, goals in enumerate(lists)
    )
    assert all(first) and sum(map(len, first)) == len(set().union(*first)) == 40
    assert list(map(set, first)) == list(map(set, second))


def test_only_goal_with_a_role_is_a_training_goal(multiwoz, tmp_path):
    hotel_goals = [
        {"hotel": {"info": {"area": "north"}, "reqt": [slot]}}
        for slot in ("phone", "address", "postcode", "stars", "parking", "internet", "type")
    ]
    path = write_goals(tmp_path / "goals.json", BOOKING_GOALS + hotel_goals)
    training = create_goal_sets(multiwoz, goals=path).listed_goals.training
    assert sum(goal.domains == ("hotel",) for goal in training) == 7


def test_published_list_has_separate_validation_goals():
    goals = TaskEnvironment(
        EnvironmentSettings(task="movie", data=get_published_path("movie"))
    ).goals
    partitions = (
        goals.get_training_goals(1, 0),
        next(goals.iterate_validation_goals(500)),
        next(goals.iterate_test_goals(500, 0)),
    )
    contents = list(map(get_contents, partitions))
    assert all(contents) and sum(map(len, contents)) == len(set.union(*contents))


def test_table_edit_moves_no_goal(town, tmp_path):
    directory = shutil.copytree(TOWN.parent, tmp_path / "town")
    header, *rows = (directory / "restaurants.csv").read_text().splitlines()
    (directory / "restaurants.csv").write_text("\n".join([header, *rows[::-1]]))
    edited = TaskEnvironment(EnvironmentSettings(task=directory / TOWN.name))
    test_goals = list(next(create_goal_sets(town).iterate_test_goals(300, 0)))
    pool = GoalPool.from_goals(edited.task.ontology, test_goals)
    assert edited.goals.split.get_mask(pool, Partition.TEST).all()


@given(seed=st.integers(0, 2**32))
def test_extended_subgoals_are_valid_supersets_and_never_test_goals(multiwoz, seed):
    goals, rng = create_goal_sets(multiwoz), np.random.default_rng(seed)
    pool = goals.sample_goals(50, Partition.TRAINING, rng)
    slots = make_playable(pool, rng.random(pool.values.shape) < 0.5, rng)
    was_test = goals.split.get_mask(multiwoz.make_subgoals(pool, slots), Partition.TEST)
    extended = goals.extend_test_subgoals(pool, slots, rng)
    assert are_valid_subgoals(pool, extended) and (extended >= slots).all()
    assert ((extended != slots).any(axis=(1, 2)) == was_test).all()
    assert not goals.split.get_mask(multiwoz.make_subgoals(pool, extended), Partition.TEST).any()


@pytest.mark.parametrize(("split_version", "expected_overlap"), [(1, True), (2, False)])
def test_bpl_subgoals_exclude_test_goals(monkeypatch, split_version, expected_overlap):
    trainer = create_trainer("bpl-ppo", domains=1, dialogues=4_000, split_version=split_version)
    trained_goals, reset_envs = set(), trainer.simulator.reset_envs

    def record_and_reset(env_indices, goals, seeds):
        trained_goals.update(get_contents(goals))
        reset_envs(env_indices, goals, seeds)

    monkeypatch.setattr(trainer.simulator, "reset_envs", record_and_reset)
    trainer.run_until(4_000)
    test_goals = next(GoalSets(trainer.task, trainer.config).iterate_test_goals(1_000, 0))
    assert bool(trained_goals & get_contents(test_goals)) == expected_overlap


def test_held_out_follows_the_weights(empty_directory):
    clean = train_tiny_run("clean")
    unsplit = train_tiny_run("unsplit", hold_out=False)
    from_clean = train_tiny_run("from-clean", initial_policy="clean")
    from_unsplit = train_tiny_run("from-unsplit", initial_policy="unsplit")
    runs = clean, unsplit, from_clean, from_unsplit
    expected = [True, False, True, False]
    assert [run.read("summary.json")["held_out"] for run in runs] == expected
    assert [get_held_out(run.path, hold_out=True) for run in runs] == expected
    shutil.copy("unsplit/policy.safetensors", "clean/best.safetensors")
    assert get_held_out("clean/best.safetensors") is False
    assert get_held_out("clean", domains=3, seed=7) is True
    assert get_held_out("clean", hold_out=False) is False
    assert get_held_out("clean", split_version=1) is False
    assert get_held_out("clean", goals=write_goals(Path("goals.json"), [PHONE_GOAL])) is False


def test_held_out_is_unknown_for_a_function():
    [result] = compare(lambda features, masks: masks, 4)
    assert (result["held_out"], result["hold_out"]) == (None, True)


def test_too_few_goals_are_not_called_held_out(empty_directory, caplog):
    run = train_tiny_run("run", goals=write_goals(Path("goals.json"), BOOKING_GOALS[:2]))
    assert run.read("summary.json")["held_out"] is False and "too few" in caplog.text


def test_run_on_a_list_stays_held_out_after_the_list_is_reordered(empty_directory):
    train_tiny_run("run", goals=write_goals(Path("goals.json"), BOOKING_GOALS))
    write_goals(Path("goals.json"), BOOKING_GOALS[::-1])
    assert get_held_out("run") is True


def test_goal_moved_to_training_is_not_held_out_from_that_policy(multiwoz):
    # Hash 8 is in a test bucket.
    moved = GoalSplit(multiwoz.ontology, [(8, Partition.TRAINING)])
    assert not moved.contains_test_goals_of(GoalSplit(multiwoz.ontology))
    assert GoalSplit(multiwoz.ontology).contains_test_goals_of(moved)


def test_stored_run_keeps_split_version_1():
    [result] = compare(STORED_RUNS / "format-2/finished", 4)
    # The run used BPL, and split version 1 did not check subgoals.
    assert (result["split_version"], result["held_out"]) == (1, None)


def test_split_version_1_is_unknown_after_its_list_changes(empty_directory):
    goals = [{"info": {"kind": name}} for name in ("city", "road", "cargo", "electric", "mountain")]
    path = write_goals(Path("goals.json"), goals)
    run = train_tiny_run("run", task=BIKES, goals=path, split_version=1, curriculum="none")
    test_goals = TaskEnvironment(run.read_config()).goals.listed_goals.test
    assert [goal.to_dict()["bikes"]["info"] for goal in test_goals] == [{"kind": "mountain"}]
    assert get_held_out("run") is True
    write_goals(path, goals[::-1])
    assert get_held_out("run") is None


class NoHotels(Curriculum):
    def assign(self, count):
        has_hotel = self.pool.slots[:, self.pool.ontology.domains.index("hotel")].any(axis=1)
        return self.entire(self.draw(count, np.flatnonzero(~has_hotel)))


def test_train_domains_lists_only_assigned_domains(empty_directory):
    run = train_tiny_run("run", curriculum=f"{__name__}:NoHotels", domains=3, dialogues=64)
    assert run.read("summary.json")["train_domains"] == ["attraction", "restaurant", "taxi"]


def test_baseline_is_named_with_its_space(cli):
    output = cli("evaluate", "rule", "--space", "convlab2", "--dialogues", 2)[1]
    assert "rule (convlab2 space)" in output
