"""Single-domain task files: dialogues, table formats, validation and the command line."""

import json
import math
import shutil
from pathlib import Path

import pytest
from helpers import (
    BIKES,
    collect_outcomes,
    compute_scores,
    create_pool,
    create_scripted_policy,
    record_transcript,
)

from convlab_bpl.data.tables import reader
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.tasks import open_task

TASK = (
    'table = "huts.csv"\nconstraints = ["valley", "check in"]\nrequests = ["hut"]\n'
    "sampled_goals = 100\n"
)
TABLE = "hut,valley,check in\nAlder,north,09:30\nBirch,north,14:00\nBirch,south,14:00\n"
GOAL = {"huts": {"info": {"valley": "north", "check in": "9:30"}, "reqt": ["hut"]}}


def create_task(directory, text=TABLE, task=TASK, name="huts.csv"):
    (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (directory / "huts.toml").write_text(task.replace("huts.csv", name))
    return open_task(str(directory / "huts.toml"))


def test_expert_dialogue_has_the_expected_acts_and_reward(tmp_path):
    task = create_task(tmp_path)
    turns = record_transcript(task, create_pool(task, GOAL), get_expert_actions)
    assert turns[0][1][0] == ["request", "huts", "hut", "?"]
    assert [[act[2:] for act in acts] for _, acts in turns[1:]] == [
        [["valley", "?"]],
        [["valley", "north"]],
        [["check in", "?"]],
        [["check in", "09:30"]],
        [["hut", "Alder"]],
        [["booking", "?"]],
        [
            ["valley", "north"],
            ["check in", "09:30"],
            ["hut", "Alder"],
            ["taskcomplete", "Ticket Available"],
        ],
        [["none", "none"], ["booking", "?"]],
        [["none", "none"]],
        [["none", "none"], ["booking", "?"]],
    ]
    scores = compute_scores(task, create_pool(task, GOAL), get_expert_actions)
    assert scores["reward"] == 2 * task.max_turns - 4


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (["deny"], "out of turns"),
        (["thanks"], "constraint not heard"),
        (["request_valley", "request_check in", "thanks"], "question not answered"),
        (["request_valley", "request_check in", "inform_hut", "thanks"], "not booked"),
    ],
)
def test_failed_episode_reports_its_cause(tmp_path, actions, cause):
    task = create_task(tmp_path)
    scores = compute_scores(task, create_pool(task, GOAL), create_scripted_policy(task, *actions))
    assert scores["failures"][0]["cause"] == cause


def test_booking_without_every_constraint_is_denied(tmp_path):
    task = create_task(tmp_path)
    policy = create_scripted_policy(task, "inform_taskcomplete", "thanks")
    _, user_acts = record_transcript(task, create_pool(task, GOAL), policy)[2]
    assert user_acts[0][0] == "deny"


def test_system_informs_the_most_common_value_and_counts_matches(tmp_path):
    task = create_task(tmp_path)
    pool = create_pool(task, {"huts": {"info": {"check in": "2 pm"}, "reqt": ["hut"]}})
    _, system_acts = record_transcript(task, pool, create_scripted_policy(task, "inform_hut"))[1]
    assert system_acts[0][3] == "Birch"
    observation = collect_outcomes(task, pool, get_expert_actions).transitions.features[0]
    assert observation[task.features.index("matches_*")] == pytest.approx(2 / 100)


@pytest.mark.parametrize("mode", ["value", "drop", "mixed"])
def test_noise_lowers_the_expert_success_rate(bikes, mode):
    assert compute_scores(bikes, bikes.goals, get_expert_actions)["success"] == 1
    noisy_scores = compute_scores(
        bikes, bikes.goals, get_expert_actions, NoiseChannel(0.2, 0, mode)
    )
    assert 0.2 < noisy_scores["success"] < 0.8


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        "Our huts, by valley\n\n" + TABLE.replace("\nBirch", "\n,,\n\nBirch"),
        TABLE.replace("hut,valley,check in", '"Hut", VALLEY ,Check_In'),
        TABLE.replace("\n", ",,\n").replace(",", ", "),
        TABLE.replace("09:30", "9:30 AM").replace("14:00\nBirch", "14:00:00\nBIRCH"),
        TABLE.replace("\nBirch,south", "\nhut,valley,check in\nBirch,south"),
        "notes," + TABLE.replace("\nA", '\n"a, b\nc",A').replace("\nB", "\n,B"),
        TABLE + "\nAs of May\n",
        TABLE.replace("09:30", "9.30"),
        TABLE.replace("09:30", "9:30 a.m.").replace("14:00", "2 P.M."),
    ],
    ids=range(13),
)
def test_csv_variants_give_the_same_goals(tmp_path, text):
    assert list(create_task(tmp_path, text).goals) == list(create_task(tmp_path).goals)


def get_slot_values(task, slot):
    return {value for _, name, value in task.iter_known_values() if name == slot}


@pytest.mark.parametrize(
    "row",
    ["As of May,,", ",As of May,", "Total,,3", "TOTAL:,2,$ 7.50", "Total huts,3,", "Source,a map,"],
)
def test_note_or_total_is_skipped_and_logged(tmp_path, caplog, row):
    assert list(create_task(tmp_path, f"{TABLE},,\n{row}\n").goals) == list(
        create_task(tmp_path).goals
    )
    assert "Row 6 is a note or total" in caplog.text


@pytest.mark.parametrize("row", ["Total,east,10:00", "Total View,2,3", "Cedar,,10:00", "Fir,-,-"])
def test_entity_that_resembles_a_note_is_kept(tmp_path, row):
    assert get_slot_values(create_task(tmp_path, TABLE + row), "hut") == {
        "Alder",
        "Birch",
        row.split(",")[0],
    }


@pytest.mark.parametrize(
    "cell", ["-", "\u2014", "N/A", "n/a", "#N/A", "NaN", "NA", "NULL", "#REF!"]
)
def test_missing_value_marker_is_an_empty_cell(tmp_path, cell):
    task = create_task(tmp_path, f"{TABLE}Cedar,{cell},2 pm\nFir,south,{cell}\n")
    assert get_slot_values(task, "valley") == {"north", "south"}
    assert get_slot_values(task, "check in") == {"09:30", "14:00"}


def test_values_that_resemble_missing_markers_are_kept(tmp_path):
    task = create_task(tmp_path, "hut,valley,check in\nNan,NA,none\nFir,EU,-3\n")
    values = {value for *_, value in task.iter_known_values()}
    assert values == {"Nan", "NA", "none", "Fir", "EU", "-3"}


def test_json_nan_is_a_missing_value(tmp_path):
    rows = [{"hut": "Fir", "valley": valley, "check in": "9:30"} for valley in ("north", math.nan)]
    assert get_slot_values(create_task(tmp_path, json.dumps(rows), name="huts.json"), "valley") == {
        "north"
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["7:30 AM", "07:30", "7.30", "closed"], {"07:30", "closed"}),
        (["7.30", "12.50"], {"7.30", "12.50"}),
        (["1:30", "730", "late", "early", "never"], {"1:30", "730", "late", "early", "never"}),
    ],
)
def test_only_time_columns_are_normalized(tmp_path, cells, expected):
    text = "hut,valley,check in\n" + "".join(f"Fir,north,{cell}\n" for cell in cells)
    assert get_slot_values(create_task(tmp_path, text), "check in") == expected


@pytest.mark.parametrize(
    ("row_count", "feature", "expected"),
    [(4_096, "matches_*", 40.96), (40_000, "matches_* / 2**4", 25)],
)
def test_match_count_features_are_bounded(tmp_path, row_count, feature, expected):
    task = create_task(tmp_path, "hut,valley,check in\n" + "Alder,north,09:30\n" * row_count)
    outcomes = collect_outcomes(task, create_pool(task, GOAL), get_expert_actions)
    observation = outcomes.transitions.features[0]
    assert observation[task.features.index(feature)] == observation.max() == pytest.approx(expected)


def test_json_table_gives_the_same_goals_as_csv(tmp_path):
    header, *rows = (line.split(",") for line in TABLE.splitlines())
    text = json.dumps([dict(zip(header, row, strict=True)) | {"note": None} for row in rows])
    assert list(create_task(tmp_path, text, name="huts.json").goals) == list(
        create_task(tmp_path).goals
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("valley", "valey"), "unknown column 'valley'. Did you mean 'valey'"),
        (TABLE.replace("Alder", "Alder, the old one"), "row 2, column 4: '09:30' has no header"),
        (TABLE.replace("check in", "check in,Hut"), "row 1 has two columns named 'hut'"),
        (TABLE.replace("Birch,south", '"Birch,south'), "row 4: unexpected end of data"),
        (TABLE.replace("Alder", "Zürich").encode("cp1252"), "row 2 is not UTF-8"),
        ("hut,valley,check in\nAlder,north,\n", "no row has a value in the column 'check in'"),
        (TABLE.replace("Alder,", ""), "row 2 ends after column 2, and the header has 3"),
        ("", "none of the first 50 rows names"),
    ],
    ids=range(8),
)
def test_invalid_table_raises_input_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        create_task(tmp_path, text)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (TASK + "request = []", "Did you mean 'requests'"),
        (TASK + "[details]\nValley = [1]", "two slots are named 'valley'"),
        (TASK + "[details]\nnights = []", "details.nights"),
        (
            TASK + "[details]\n" + "".join(f"d{n} = [1]\n" for n in range(60)),
            "at most 60 slots, got 63",
        ),
        ('table = "huts.csv"', "constraints is missing"),
        (TASK.replace("huts.csv", "other.csv"), "other.csv: No such file"),
    ],
    ids=range(6),
)
def test_invalid_task_file_raises_input_error(tmp_path, task, message):
    with pytest.raises(InputError, match=message):
        create_task(tmp_path, task=task)


def test_too_many_rows_raise_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        create_task(tmp_path)


@pytest.mark.parametrize(
    "goal",
    [GOAL, GOAL["huts"], {"inform_slots": {"Valley": "North"}, "request_slots": {"hut": "UNK"}}],
)
def test_evaluate_accepts_each_goal_file_format(cli, tmp_path, goal):
    create_task(tmp_path)
    Path("goals.json").write_text(json.dumps([goal]))
    _, output, _ = cli("evaluate", "--task", "huts.toml", "--goals", "goals.json", "--json")
    assert (json.loads(output)["dialogues"], json.loads(output)["success"]) == (1, 1)


def test_run_resolves_its_task_from_another_working_directory(cli, monkeypatch):
    shutil.copytree(BIKES.parent, "task")
    cli("train", "--task", "task/bikes.toml", "--dialogues", 8_000, "--out", "run")
    monkeypatch.chdir("run")
    assert json.loads(cli("evaluate", ".", "--json")[1])["success"] > 0.95
