"""Multi-domain task files: range constraints, validation, goal sampling and task classes."""

import json
import math
import shutil
import zipfile

import numpy as np
import pytest
from helpers import TOWN, create_pool
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.data.goal_files import read_goals
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.migrations.goal_split import get_v1_table_test_mask
from convlab_bpl.tasks import open_task
from convlab_bpl.tasks.own.ranges import parse_interval
from convlab_bpl.tasks.own.task import OwnTask
from convlab_bpl.training.provenance import collect_run_provenance

HUTS = '[domains.hut]\ntable = "huts.csv"\nconstraints = ["price"]\nranges = ["price"]\n'


def create_task(directory, prices=("10", "20"), task=HUTS):
    rows = (f"hut {index};{price}\n" for index, price in enumerate(prices))
    (directory / "huts.csv").write_text("name;price\n" + "".join(rows))
    (directory / "huts.toml").write_text(task)
    return open_task(directory / "huts.toml")


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("<30", [-5, 4, 20]),
        ("≤ 30", [-5, 4, 20, 30]),
        (">=30", [30, 1200]),
        ("30+", [30, 1200]),
        (">1,000", [1200]),
        ("20-30", [20, 30]),
        ("$4 to $20", [4, 20]),
        ("-9--1", [-5]),
        ("30 euros", [30]),
        ("<00:05", [-5, 4]),
        ("cheap", []),
        ("under 30", []),
    ],
)
def test_range_constraint_is_parsed_to_an_interval(constraint, expected):
    low, high = parse_interval(constraint)
    assert [number for number in (-5, 4, 20, 30, 1200) if low <= number <= high] == expected


@given(st.text("0123456789<>=-+.,:$ topam", max_size=12))
def test_any_text_gives_an_ordered_interval_or_nan(text):
    low, high = parse_interval(text)
    assert low <= high or (math.isnan(low) and math.isnan(high))


def format_names(prefix, count):
    return json.dumps([f"{prefix}{index}" for index in range(count)])


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (
            HUTS + 'request = ["price"]',
            "'domains.hut.request'. Did you mean 'domains.hut.requests'",
        ),
        (HUTS + 'requests = ["prise"]', "unknown column 'prise'"),
        (HUTS + 'name = "title"', "unknown column 'title'"),
        (HUTS.replace('constraints = ["price"]', ""), "domains.hut.ranges has 'price'"),
        (HUTS + "details = { price = [1] }", "'price' twice"),
        (HUTS + 'details = { day = ["?"] }', "details cannot be missing or dontcare, got '[?]'"),
        (HUTS + 'requests = ["Ref"]', "'Ref' is reserved"),
        (HUTS.replace("hut]", "general]"), "a domain name must .* got 'general'"),
        (HUTS + HUTS.replace("hut]", "Hut]"), "a domain name must be unique.* got 'hut'"),
        (HUTS + '[domains.b]\ntable = "b/huts.csv"', "the same file name"),
        (
            "".join(HUTS.replace("hut]", f"d{index}]") for index in range(9)),
            "at most 8 domains, got 9",
        ),
        (HUTS + f"requests = {format_names('r', 31)}", "at most 32 distinct slots .* got 33"),
        (
            "".join(
                f'[domains.{d}]\ntable = "t"\nconstraints = {format_names("c", 22)}\n'
                for d in "abc"
            ),
            "at most 64 constraints .* got 66",
        ),
    ],
)
def test_invalid_task_file_raises_input_error(tmp_path, task, message):
    with pytest.raises(InputError, match=message):
        create_task(tmp_path, task=task)


def test_unnamed_row_or_too_many_rows_raise_input_error(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="the row with 30 has no name"):
        create_task(tmp_path, ["10\n?;30"])
    monkeypatch.setattr("convlab_bpl.tasks.own.tables.MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows in total"):
        create_task(tmp_path, task=HUTS + HUTS.replace("hut]", "cabin]"))


def test_convlab2_space_raises_input_error():
    with pytest.raises(InputError, match="space='convlab2' requires the task multiwoz"):
        open_task(TOWN, space="convlab2")


def test_task_files_form_a_data_directory(town, tmp_path):
    for name, path in town.files.items():
        shutil.copy(path, tmp_path / name)
    directories = {path.parent for path in open_task(TOWN, tmp_path).files.values()}
    assert directories == {tmp_path, TOWN.parent}


def test_sampled_goals_are_valid_and_have_the_requested_domain_counts(town):
    goals = town.sample(500, range(2, 4), False, np.random.default_rng(0))
    assert not town.find_goal_errors(goals) and town.get_solvable_mask(goals).all()
    assert set(goals.slots.any(axis=2).sum(axis=1)) == {2, 3}
    assert goals.bookings.any(axis=(0, 2)).tolist() == [True, False, True]
    has_fail_info = goals.fail_info.any(axis=2)
    assert has_fail_info.any() and town.get_unmatched_mask(goals.fail_info)[has_fail_info].all()


def test_v1_split_matches_the_release(town):
    """The expected mask is from version 0.2.0."""
    foods = ["thai", "italian", "indian", "french", "greek", "chinese"]
    goals = create_pool(
        town, *({"restaurant": {"info": {"food": f}, "reqt": ["price"]}} for f in foods)
    )
    names = town.ontology.domains, town.ontology.slots, town.ontology.vocabulary.id_to_value
    expected = [False, True, True, True, False, False]
    assert get_v1_table_test_mask(goals.values, names, normalize_text).tolist() == expected


def test_v1_split_of_a_single_possible_goal_raises_input_error(tmp_path):
    create_task(tmp_path, task='[domains.hut]\ntable = "huts.csv"')
    with pytest.raises(InputError, match="too few different goals"):
        task = open_task(tmp_path / "huts.toml")
        for held_out in (False, True):
            task.sample(1, None, held_out, np.random.default_rng(0))


def test_goals_are_read_from_the_unified_format(tmp_path):
    inform = {"food": "thai|french", "area": "dontcare", "book day": "friday|sunday"}
    goal = {"inform": {"restaurant": inform}, "request": {"restaurant": {"phone": ""}}}
    dialogues = [
        {"dataset": "town", "dialogue_id": f"town-{index}", "goal": entry, "turns": [{}]}
        for index, entry in enumerate([{"description": "", "inform": {}, "request": {}}, goal])
    ]
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data/ontology.json", '{"domains": {}}')
        archive.writestr("data/dialogues.json", json.dumps(dialogues))
    [actual] = read_goals(tmp_path / "data.zip")
    assert (actual.name, actual.to_dict()["restaurant"]) == (
        "town-1",
        {
            "info": {"food": "french"},
            "fail_info": {"food": "thai"},
            "book": {"day": "sunday"},
            "reqt": ["phone"],
        },
    )


class MuseumTask(OwnTask):
    def __init__(self, data, space):
        super().__init__(TOWN, data, space)

    def sample(self, size, domains, held_out, rng):
        return create_pool(self, *[{"museum": {"info": {"opens": ">1pm"}, "reqt": ["fee"]}}] * size)


def test_task_is_loaded_from_module_and_class_name():
    [rule] = compare("rule", 5, task=f"{__name__}:MuseumTask")
    assert rule["by_domain"] == {"museum": {"dialogues": 5, "strict_success": 1}}
    config = Config.load(task=f"{__name__}:MuseumTask")
    assert config.user["name"] == "mixed" and __name__ in collect_run_provenance(config, {}).code
    with pytest.raises(InputError, match="'json:JSONDecoder' is not a subclass of Task"):
        open_task("json:JSONDecoder")
