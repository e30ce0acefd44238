"""Pair assignment and vote counting in `compare` mode."""

import json

import pytest
from helpers import BOOKING_GOAL, PHONE_GOAL, read_table_cells
from study_client import post_to_trial, read_study, request_trial, start_study, write_goals

from convlab_bpl.study import protocol


def start_comparison(directory, other_policy, goals):
    goal_file = write_goals(directory, goals)
    return start_study(directory, ["rule", other_policy], "compare", goals=goal_file)


def submit_vote(app, directory, trial, result):
    """Submit `result` for the first policy, on whichever side `trial` shows it."""
    with read_study(directory).open_transaction() as db:
        query = "SELECT content, swapped FROM trials WHERE id = ?"
        content, swapped = db.execute(query, [trial["id"]]).fetchone()
    assert trial["dialogues"][swapped] == json.loads(content)["turns"][0]
    side = "draw" if result == "draw" else ("left", "right")[swapped ^ (result == "lose")]
    assert post_to_trial(app, trial, "answer", quality=side, success="draw").status_code == 200


def get_counts(cli, directory):
    """Return the report's wins, draws and losses on quality."""
    assert cli("report", directory)[0] == 0
    cells = read_table_cells(directory)
    return [
        next(int(text) for _, column, text in cells if column == name)
        for name in ("win", "draw", "lose")
    ]


def test_sides_are_random_and_votes_go_to_the_displayed_method(tmp_path, cli):
    goals = [
        {"restaurant": BOOKING_GOAL["restaurant"] | {"book": {"people": count} | booking}}
        for booking in ({"day": day, "time": "12:00"} for day in ("monday", "friday"))
        for count in "12345"
    ]
    app = start_comparison(tmp_path, "random", goals)
    for _ in goals:
        for voter, result in enumerate(("win", "win", "lose")):
            submit_vote(app, tmp_path, request_trial(app, voter).json, result)
    assert {answer["swapped"] for answer in read_study(tmp_path).get_answers()} == {0, 1}
    assert get_counts(cli, tmp_path) == [10, 0, 0]


def test_identical_pair_is_a_draw_and_is_not_shown(tmp_path, cli):
    app = start_comparison(tmp_path, "three-rules", [PHONE_GOAL])
    assert request_trial(app, 1).json == {"mode": "done"}
    assert get_counts(cli, tmp_path) == [0, 1, 0]


def test_only_the_first_three_votes_count_after_a_timeout(tmp_path, cli, monkeypatch):
    app = start_comparison(tmp_path, "random", [BOOKING_GOAL])
    late_trial = request_trial(app, 0).json
    monkeypatch.setattr(protocol, "INACTIVITY_TIMEOUT_SECONDS", 0)
    for voter, result in enumerate(("win", "win", "lose"), 1):
        submit_vote(app, tmp_path, request_trial(app, voter).json, result)
    submit_vote(app, tmp_path, late_trial, "lose")
    assert [answer["counted"] for answer in read_study(tmp_path).get_answers()] == [
        True,
        True,
        True,
        False,
    ]
    assert get_counts(cli, tmp_path) == [1, 0, 0]


def test_voters_of_a_stochastic_policy_read_the_same_dialogues_after_a_restart(tmp_path):
    app = start_comparison(tmp_path, "random", [BOOKING_GOAL])
    trials = [request_trial(app, 1).json, request_trial(app, 2).json]
    trials.append(request_trial(start_comparison(tmp_path, "random", [BOOKING_GOAL]), 3).json)
    assert len({str(sorted(trial["dialogues"])) for trial in trials}) == 1


@pytest.fixture
def run_study(cli, monkeypatch):
    monkeypatch.setattr("convlab_bpl.server.http.run_server", lambda *server: None)
    return lambda arguments: cli("study", *arguments.split())


def test_user_option_changes_the_dialogues_and_must_match_on_restart(run_study, tmp_path):
    command = "rule three-rules --mode compare --domains 1"
    assert "pairs are identical" in run_study(f"{command} --out agenda")[1]
    assert run_study(f"{command} --out people --user people")[0] == 0
    agenda, people = (read_study(tmp_path / name) for name in ("agenda", "people"))
    assert len(people.get_identical_pairs()) < len(agenda.get_identical_pairs())
    status, _, errors = run_study(f"{command} --out people")
    assert status == 2 and "user.name = agenda" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--user people", "requires --mode compare"), ("--mode compare --user peple", "'people'")],
)
def test_invalid_user_is_refused_before_the_study_is_stored(
    run_study, tmp_path, arguments, message
):
    status, _, errors = run_study(f"rule random --out out {arguments}")
    assert status == 2 and message in errors and not (tmp_path / "out").exists()
