"""Validation and inference of `links`, `capacity`, `offer`, `lists` and `synonyms`."""

import numpy as np
import pytest
from helpers import BIKES, TOWN, get_replies
from linked_task import open_salon, write_salon

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.tasks import open_task
from convlab_bpl.tasks.base import Synonym

LISTS = 'lists = { skill = ";" }'
EXACT_NAMES = ("AnaRuiz", "Ana Ruiz")


def add_synonyms(text):
    return LISTS, f"{LISTS}\nsynonyms = {{ {text} }}"


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (
            ("T5,Bo Li", "\nT5,Bo Lee"),
            r"slots.csv: row 7, column 'stylist': 'Bo Lee' is not a name in stylists.csv. "
            r"Did you mean 'Bo Li'\?",
        ),
        (("Cy Okoro,beard", "bo li,beard"), r"rows 3 and 4 are both named 'bo li', and `links`"),
        (("T5,", "t1,"), r"rows 2 and 6 are both named 't1', and `capacity`"),
        (('shop = "shop"', 'shop = "shops"'), r"links domain 'shops'. Did you mean 'shop'\?"),
        (('shop = "shop"', 'shop = "slot"'), r"cycle, got (slot -> stylist|stylist -> slot) ->"),
        (('shop = "shop"', 'shop = "stylist"'), "cycle, got stylist -> stylist"),
        (('{ shop = "shop"', '{ name = "shop"'), "links cannot have the name column"),
        (('{ shop = "shop"', '{ shoop = "shop"'), r"unknown column 'shoop'. Did you mean 'shop'\?"),
        ((LISTS, 'lists = { skil = ";" }'), r"lists column 'skil'. Did you mean 'skill'\?"),
        ((LISTS, 'lists = { skill = "" }'), "lists.skill = '': String should have at least 1"),
        ((LISTS, f'{LISTS}\nranges = ["skill"]'), "'skill' in both ranges and lists"),
        (('["day"]', '["days"]'), r"unknown column 'days'. Did you mean 'day'\?"),
        (('"chairs"', "0"), r"capacity = 0: expected a column or an integer in \[1, 1000000000\]"),
        (('"chairs"', "true"), "capacity = True: expected a column or an integer"),
        (('"chairs"', '"chair"'), r"unknown column 'chair'. Did you mean 'chairs'\?"),
        (("friday,0", "friday,1.5"), "row 5, column 'chairs': a capacity must .* got '1.5'"),
        (("friday,0", "friday,"), "row 5, column 'chairs': a capacity must .* got ''"),
        (('details = { wash = ["yes", "no"] }', ""), "capacity requires details"),
        (add_synonyms('color = ["dye"]'), r"the key 'color' must be .* Did you mean 'colour'\?"),
        (add_synonyms('cut = ["trim"], beard = ["Trim"]'), "'trim' would mean both 'cut' and"),
        (add_synonyms('cut = ["beard"]'), "'beard' would mean both 'beard' and 'cut'"),
    ],
)
def test_invalid_key_raises_input_error(tmp_path, replacement, message):
    with pytest.raises(InputError, match=message):
        open_salon(tmp_path, replacement)


def test_table_has_resolved_names_joined_columns_and_capacities(tmp_path):
    task = open_salon(tmp_path)
    slots, stylists = task.get_table("slot"), task.get_table("stylist")
    assert task.get_domain("slot").links == {"stylist": "stylist", "shop": "shop"}
    assert slots.get_row(2) == {
        "name": "T3",
        "stylist": "Ana Ruiz",
        "day": "tuesday",
        "shop": "Quay",
    }
    assert slots.get_column("shop").tolist() == ["Mill", "Quay", "Quay", "Mill", "Mill"]
    assert slots.capacities.tolist() == [1, 2, 1, 0, 3] and stylists.get_capacity(0) is None
    assert stylists.match_value("skill", "Colour").tolist() == [True, False, False]
    assert stylists.get_numbers("phone").tolist() == [101, 102, 103]
    assert task.spellings["ana ruiz"] == "Ana Ruiz" and "monday" not in task.spellings
    skills = {value for _, slot, value in task.iter_known_values() if slot == "skill"}
    assert skills == {"cut", "colour", "beard"}


def test_synonyms_name_values_columns_and_domains(tmp_path):
    synonyms = 'Colour = ["Dye"], phone = ["number"], stylist = ["barber"], "bo li" = ["Bobby"]'
    task = open_salon(tmp_path, add_synonyms(synonyms))
    assert set(task.synonyms) == {
        Synonym("dye", "stylist", "skill", "colour"),
        Synonym("number", "stylist", "phone"),
        Synonym("barber", "stylist"),
        Synonym("barber", "slot", "stylist"),
        Synonym("bobby", "stylist", "name", "Bo Li"),
        Synonym("bobby", "slot", "stylist", "Bo Li"),
    }
    assert get_replies(task, get_expert_actions, "stylist-inform(skill=dye)") == [
        "stylist-Recommend(name=Ana Ruiz)"
    ]


def test_list_with_more_items_than_index_sets_is_searched_exactly(tmp_path):
    rows = (f'shelf {n},"book {n}, book {n + 1}, book {n * 7 % 300}"\n' for n in range(300))
    (tmp_path / "t.csv").write_text("name,books\n" + "".join(rows))
    (tmp_path / "t.toml").write_text(
        '[domains.shelf]\ntable = "t.csv"\nconstraints = ["books"]\nlists = { books = "," }'
    )
    task = open_task(tmp_path / "t.toml")
    agent = task.agent(get_expert_actions)
    agent.reply([["inform", "shelf", "books", "book 140"]])
    assert agent.find_matching_rows("shelf").tolist() == [20, 139, 140]
    assert np.flatnonzero(task.get_table("shelf").match_value("books", "book 140")).tolist() == [
        20,
        139,
        140,
    ]
    [scores] = compare("rule", 50, task=tmp_path / "t.toml", user="mixed")
    assert scores["strict_success"] == 1


def test_live_dialogue_infers_omitted_links_lists_and_offer(tmp_path):
    turns = "stylist-inform(skill=colour)", "slot-inform(day=tuesday)"
    task = open_salon(tmp_path, EXACT_NAMES, has_new_keys=False)
    assert get_replies(task, get_expert_actions, *turns) == [
        "stylist-Recommend(name=ANA  RUIZ)",
        "slot-Recommend(name=T3), slot-Recommend(stylist=ANA  RUIZ), slot-Recommend(day=tuesday)",
    ]
    empty_keys = ("details =", "links = {}\noffer = []\ndetails =")
    task = open_salon(tmp_path, EXACT_NAMES, empty_keys, has_new_keys=False)
    replies = get_replies(task, get_expert_actions, turns[0], "slot-inform(day=monday)")
    assert replies[1] == "slot-Recommend(name=T1)"


# Strict success and mean turns of `rule` and `random`, recorded with version 0.2.0.
@pytest.mark.parametrize(
    ("path", "user", "expected"),
    [
        (BIKES, "agenda", [0.8, 20.0, 0.0333, 19.1]),
        (TOWN, "agenda", [1.0, 11.2333, 0.4167, 29.5667]),
        (TOWN, "people", [0.95, 17.5667, 0.0833, 33.2]),
        (None, "agenda", [1.0, 7.7, 0.7167, 20.7667]),
        (None, "people", [1.0, 13.5333, 0.2333, 23.9333]),
    ],
)
def test_released_task_file_keeps_its_simulated_results(tmp_path, path, user, expected):
    path = path or write_salon(tmp_path, EXACT_NAMES, has_new_keys=False)
    results = compare(["rule", "random"], 60, task=path, user=user, slot_error=0.1, split_version=1)
    actual = [result[key] for result in results for key in ("strict_success", "turns")]
    assert actual == pytest.approx(expected, abs=1e-4)
