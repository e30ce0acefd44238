"""The report's tables for a study."""

import json

import pytest

from convlab_bpl.report.study_tables import build_study_tables
from convlab_bpl.study.storage import StudyFile

WIN, DRAW, LOSE = ({"quality": outcome, "success": "draw"} for outcome in ("win", "draw", "lose"))


def create_study(directory, mode, trials, methods=("ours", "other")):
    """Each trial is a tuple of the goal index, the policy index, `swapped`, and the answer."""
    study = StudyFile(directory / "study.sqlite", {"mode": mode, "methods": list(methods)})
    with study.open_transaction() as db:
        for index, (goal, policy, swapped, answer) in enumerate(trials):
            row = index, index, goal, policy, swapped, json.dumps({"comment": ""} | answer)
            db.execute("INSERT INTO trials VALUES (?, 'one', ?, ?, 1, ?, ?, '{}', ?)", row)
    return study


def build_tables(*arguments):
    return list(build_study_tables(create_study(*arguments), "study"))


def get_texts(table):
    return [[cell.text for cell in row] for row in table.rows]


def get_first_row(table, *columns):
    return [table.rows[0][table.header.index(column)].text for column in columns]


def make_rating(policy, success, score, comment=""):
    return 0, policy, 0, {"success": success, "gave_up": False, "score": score, "comment": comment}


def test_rating_intervals_are_clipped_and_difference_is_reported(tmp_path):
    trials = [make_rating(0, False, score) for score in (1, 2)]
    trials += [make_rating(1, True, score, "fine") for score in (4, 5) * 8]
    ratings, comments = build_tables(tmp_path, "talk", trials)
    assert [(row[0], row[-1]) for row in get_texts(ratings)] == [
        ("other", "4.50 ± 0.28"),
        ("ours", "1.50 (1.00 to 5.00)"),
    ]
    assert ratings.note.startswith("1 participant. ")
    # Fisher's p is 1 / C(18, 2). Welch's test is not significant with two dialogues.
    assert ratings.finding.endswith("At p < 0.05, other is above ours on success.")
    assert get_texts(comments)[0] == ["other", "success", "4 of 5", "fine"]


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([make_rating(0, True, 5), make_rating(1, True, 1)] * 5, "ours is above other on score."),
        ([make_rating(0, True, 5)], "No test: fewer than 2 methods have answers."),
    ],
)
def test_rating_finding_for_degenerate_samples(tmp_path, trials, expected):
    [ratings] = build_tables(tmp_path, "talk", trials)
    assert ratings.finding.endswith(expected)


def test_only_fully_judged_pairs_are_tested_and_comments_name_both_methods(tmp_path):
    trials = [(goal, 1, 0, LOSE) for goal in range(6) for _ in range(3)]
    trials += [(6, 1, swapped, LOSE | {"comment": "B is slow"}) for swapped in (0, 1)]
    quality, success, comments = build_tables(tmp_path, "compare", trials)
    assert get_texts(quality)[0][:5] == ["ours against other", "0", "0", "6", "1"]
    assert quality.finding == "At p < 0.05, ours loses to other."
    assert success.finding.startswith("No test against other: no pair has a winner. ")
    assert comments.header[:2] == ["A", "B"]
    assert get_texts(comments) == [
        ["ours", "other", "other", "neither", "B is slow"],
        ["other", "ours", "other", "neither", "B is slow"],
    ]


def test_open_pairs_show_raw_votes_and_no_test(tmp_path):
    trials = [(goal, 1, 0, WIN) for goal in range(20)] + [(0, 1, 0, LOSE)]
    quality, _ = build_tables(tmp_path, "compare", trials)
    columns = "open", "votes: win", "votes: draw", "votes: lose", "p"
    assert get_first_row(quality, *columns) == ["20", "20", "0", "1", "n/a"]
    assert quality.finding == (
        "No test against other: no pair has 3 votes. Votes on ours: 20 win, 0 draw, 1 lose."
    )


def test_comparisons_with_several_methods_use_holm_correction(tmp_path):
    trials = [(goal, policy, 0, WIN) for goal in range(6) for policy in (1, 2) for _ in range(3)]
    quality, _ = build_tables(tmp_path, "compare", trials, ("ours", "a", "b"))
    # Six wins give p = 2 / 2**6 = 0.031 before the correction.
    assert [row[-1].value for row in quality.rows] == pytest.approx([0.0625] * 2)
    assert quality.finding == "At p < 0.05, no difference is shown."


def test_identical_pair_is_draw_and_fourth_vote_is_ignored(tmp_path):
    study = create_study(tmp_path, "compare", [(0, 1, 0, v) for v in (WIN, WIN, DRAW, LOSE)])
    study.add_pairs({(1, 1): [[{"user": "Hi", "system": "Hello"}]] * 2})
    quality, _ = build_study_tables(study, "study")
    assert get_first_row(quality, "win", "draw", "identical", "votes: lose") == ["1", "1", "1", "0"]
