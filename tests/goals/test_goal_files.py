"""Goal files: supported layouts, normalization, validation and size limits."""

import json
import shutil
import sys
import zipfile

import pytest
from helpers import (
    BOOKING_GOAL,
    PHONE_GOAL,
    PIZZA,
    TABLE,
    create_pool,
    get_published_path,
    run_python,
)

from convlab_bpl.data.goal_files import parse_goal, read_goals
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError

GOALS = [PHONE_GOAL, BOOKING_GOAL]
CORPUS = {f"D{n}.json": {"goal": goal, "log": [{"text": "hi"}]} for n, goal in enumerate(GOALS)}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(GOALS),
        "\ufeff" + json.dumps(GOALS, indent=2).replace("\n", "\r\n"),
        "\n\n".join(map(json.dumps, GOALS)) + "\n",
        json.dumps(CORPUS),
        json.dumps({"goals": GOALS}),
        json.dumps(dict(zip("ab", GOALS, strict=True))),
    ],
)
def test_every_file_layout_gives_the_same_goals(tmp_path, text):
    (tmp_path / "goals.json").write_text(text, "utf-8")
    assert read_goals(tmp_path / "goals.json") == [parse_goal(goal) for goal in GOALS]


@pytest.mark.parametrize("name", ["goal", "log", "message", "topic", "info", "book", "goals"])
@pytest.mark.parametrize("domain", [None, "restaurant"])
def test_goal_name_may_be_a_reserved_key(tmp_path, name, domain):
    goal = PHONE_GOAL[domain] if domain else PHONE_GOAL
    goals_by_name = dict.fromkeys([name, "goal", "third"], goal)
    (tmp_path / "goals.json").write_text(json.dumps(goals_by_name))
    goals = read_goals(tmp_path / "goals.json", domain)
    assert {goal.name: goal for goal in goals} == dict.fromkeys(
        goals_by_name, parse_goal(PHONE_GOAL)
    )


def test_dialogue_with_new_goal_field_gives_one_goal(tmp_path):
    dialogue = {"goal": PHONE_GOAL, "new_goal": BOOKING_GOAL, "log": [{"text": "hi"}]}
    (tmp_path / "goals.json").write_text(json.dumps(dialogue))
    assert read_goals(tmp_path / "goals.json") == [parse_goal(PHONE_GOAL)]


@pytest.mark.parametrize(
    "requests",
    [{"phone": True, "postcode": False}, {"phone": 1, "postcode": 0}, {"phone": 0}, "phone"],
)
def test_false_request_flags_are_ignored(requests):
    assert parse_goal({"hotel": {"reqt": requests}}).to_dict()["hotel"]["reqt"] == ["phone"]


def test_utf16_file_raises_input_error(tmp_path):
    (tmp_path / "goals.json").write_text(json.dumps(GOALS), "utf-16")
    with pytest.raises(InputError, match=r"line 1 is not UTF-8\. Save the file as UTF-8"):
        read_goals(tmp_path / "goals.json")


def test_only_the_dialogue_file_of_a_corpus_zip_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        archive.writestr("MultiWOZ_2.1/data.json", json.dumps(CORPUS))
        archive.writestr("MultiWOZ_2.1/hotel_db.json", "[1]")
        archive.writestr("__MACOSX/._data.json", "\0")
    assert [goal.name for goal in read_goals(tmp_path / "corpus.zip")] == ["D0.json", "D1.json"]


@pytest.mark.parametrize(
    "extra",
    [
        {"fail_info": {}},
        {"fail_book": {}},
        {"fail_book": {"time": "13:00"}},
        {"reqt": []},
        {"book": TABLE | {"invalid": True, "pre_invalid": False}},
    ],
)
def test_empty_blocks_and_flags_are_ignored(extra):
    goal = {"restaurant": BOOKING_GOAL["restaurant"] | extra, "taxi": {}, "topic": {"taxi": False}}
    assert parse_goal(goal) == parse_goal(BOOKING_GOAL)


@pytest.mark.parametrize("time", ["9:30", "09:30:00", "9.30", "9:30 AM", "9:30 a.m."])
def test_slot_names_and_values_are_normalized(multiwoz, time):
    raw_goal = {"Train": {"Info": {"Leave At": time, "DAY": " Monday"}, "book": {"people": 2}}}
    normalized_goal = {
        "train": {"info": {"leaveAt": "09:30", "day": "monday"}, "book": {"people": "2"}}
    }
    assert create_pool(multiwoz, raw_goal)[0] == create_pool(multiwoz, normalized_goal)[0]


def test_corpus_instructions_determine_the_domain_order():
    goal = PHONE_GOAL | {"hotel": {"reqt": ["phone"]}}
    message = ["You are looking for a place to stay", "You also want a place to dine"]
    assert parse_goal(goal | {"message": message}).domains == ("hotel", "restaurant")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"spa": {"reqt": ["phone"]}}]', "goal 1: unknown domain 'spa'"),
        ('{"g7": {"hotel": {"reqt": ["fone"]}}}', "goal g7: unknown hotel.reqt slot 'fone'"),
        ('[{"hotel": {"infos": {"area": "north"}}}]', "Did you mean 'info'"),
        ('[{"hotel": {"info": {"area": ["north"]}}}]', "hotel.info.area should be text"),
        ('[{"hotel": {"info": {"area": "a", "area": "b"}}}]', "duplicate key 'area'"),
        (json.dumps([{"restaurant": {"info": PIZZA}}]), "goal 1 cannot be played"),
        ('[{"train": {"info": {"leaveAt": "morning"}}}]', "a time of day, got 'morning'"),
        ('[{"hotel": {"book": {"people": NaN}}}]', "people should be text or a number, got nan"),
        ('[{"hotel": {"info": {"area": "N/A"}}}]', "hotel.info.area has no value: 'N/A'"),
        ('[{"hotel": {"book": {"stay": -3}}}]', "stay must be a positive integer, got '-3'"),
        ('[{"hotel": {"book": {"people": 0}}}]', "people must be a positive integer, got '0'"),
        ('[{"hotel": {"book": {"people": 2.5}}}]', "a positive integer, got '2.5'"),
        ('[{"hotel": {"reqt": "phone, area"}}]', r'should be a list, such as \["phone", "area"\]'),
        ('[{"hotel": {"reqt": ["post cod"]}}]', "Did you mean 'postcode'"),
        ("[", "is not JSON"),
        ("", "contains no goals"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(17),
)
def test_invalid_goal_file_raises_input_error(tmp_path, text, message):
    (tmp_path / "goals.json").write_text(text)
    with pytest.raises(InputError, match=message):
        _ = TaskEnvironment(EnvironmentSettings(goals=tmp_path / "goals.json")).goals.file_goals


def test_every_validation_goal_is_loaded_or_reported():
    settings = EnvironmentSettings(goals=get_published_path("multiwoz/val_goals.json"))
    goals = TaskEnvironment(settings).goals.file_goals
    assert len(goals.pool) + len(goals.invalid_goals) == 999
    assert len(goals.invalid_goals) <= 4
    assert all("no row matches" in reason for reason in goals.invalid_goals.values())


@pytest.fixture(scope="module")
def zip_bomb(tmp_path_factory):
    """Return a zip archive whose one member decompresses to just over 1 GiB."""
    path = tmp_path_factory.mktemp("zip") / "bomb.zip"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("data.json", "w") as member,
    ):
        for _ in range(65):
            member.write(bytes(2**24))
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's RLIMIT_AS")
@pytest.mark.parametrize(("forged_size", "message"), [(None, "the limit is"), (100, "Bad CRC")])
def test_zip_bomb_is_rejected_in_bounded_memory(zip_bomb, tmp_path, forged_size, message):
    with zipfile.ZipFile(shutil.copy(zip_bomb, tmp_path), "a") as archive:
        archive.filelist[0].file_size = forged_size or archive.filelist[0].file_size
        archive.comment = b""  # makes close() rewrite the central directory
    program = (
        "import pathlib, resource; from convlab_bpl.data.goal_files import read_goals;"
        "resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29));"
        "read_goals(pathlib.Path('bomb.zip'))"
    )
    process = run_python("-c", program, cwd=tmp_path, OPENBLAS_NUM_THREADS="1")
    assert "InputError: bomb.zip" in process.stderr and message in process.stderr
