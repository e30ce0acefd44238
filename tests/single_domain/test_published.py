"""The published movie, restaurant and taxi tasks, and their parity with the platform."""

import shutil
from functools import cache
from pathlib import Path

import pytest
from challenge import CHECKOUT, run_platform
from helpers import collect_outcomes, compute_scores, get_published_path
from platform_dialogues import CHANNELS, requires_platform, sample_episodes

from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.tasks import open_task

TASKS = ("movie", "restaurant", "taxi")


def get_data_directory(name):
    if not CHECKOUT and name != "movie":
        pytest.skip("needs CHALLENGE, a checkout of xiul-msr/e2e_dialog_challenge")
    return Path(CHECKOUT) if CHECKOUT else get_published_path("movie")


@cache
def load_task(name):
    return open_task(name, get_data_directory(name))


@pytest.mark.parametrize(
    ("name", "sizes", "success", "ceiling"),
    [
        ("movie", (128, 43, 272), 0.57, 0.922),
        ("restaurant", (3525, 54, 276), 0.38, 0.981),
        ("taxi", (2830, 41, 213), 0.30, 0.999),
    ],
)
def test_task_sizes_and_rule_agent_success(name, sizes, success, ceiling):
    task = load_task(name)
    assert (len(task.goals), len(task.actions), len(set(task.features))) == sizes
    result = compute_scores(task, task.goals, get_expert_actions)
    assert result["success"] == pytest.approx(success, abs=0.01)
    assert result["ceiling"] == pytest.approx(ceiling, abs=0.0005)


@requires_platform
@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("mode", CHANNELS)
def test_acts_observations_and_rewards_match_platform(name, mode, request):
    task, count = load_task(name), request.config.getoption("--dialogues") // (10 if mode else 1)
    jobs, actual = sample_episodes(task, count, CHANNELS[mode])
    expected = run_platform(task, CHANNELS[mode], dialogues=jobs, sorted_ties=True)
    mismatches = [pair for pair in zip(actual, expected, strict=True) if pair[0] != pair[1]]
    print(f"{name}, noise {mode}: {len(mismatches)} of {count} differ")
    for actual_turns, expected_turns in mismatches:
        assert actual_turns == expected_turns


def test_rollouts_do_not_mutate_goals():
    task = load_task("movie")
    before = list(task.goals)
    collect_outcomes(task, task.goals, get_expert_actions)
    assert list(task.goals) == before and all("ticket" in str(goal) for goal in before)


def test_goals_are_held_out_unless_no_hold_out_is_set(cli):
    command = ("evaluate", "--task", "movie", "--data", get_data_directory("movie"))
    assert "held-out goals" in cli(*command)[1]
    assert " 0.922" in cli(*command, "--no-hold-out")[1]


@pytest.fixture
def movie_files(tmp_path):
    directory = tmp_path / "files"
    source = get_data_directory("movie")
    source = source / "system/src/deep_dialog/data_movie" if CHECKOUT else source
    directory.mkdir()
    for name in DATASETS["movie"].files:
        shutil.copyfile(source / name, directory / name)
    return directory


def test_pickles_with_crlf_line_endings_load_identically(movie_files):
    for path in movie_files.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert list(open_task("movie", movie_files).goals) == list(load_task("movie").goals)


def test_goals_option_accepts_published_goal_file(cli, movie_files):
    goals = next(movie_files.glob("user_goals*"))
    _, stdout, stderr = cli("evaluate", "--task", "movie", "--data", movie_files, "--goals", goals)
    assert " 125" in stdout and stderr.count("cannot be played") == 3
