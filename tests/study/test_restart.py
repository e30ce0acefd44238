"""A study continues with the same inputs only, whichever release stored it."""

import shutil

import pytest
from helpers import PHONE_GOAL, ROOT, TOWN, TWO_PHONES
from salon import BOOK_OTTO, SALON
from study_client import post_to_trial, read_study, request_trial, start_study, write_goals

from convlab_bpl.errors import InputError
from convlab_bpl.study.storage import StudyFile

STORED_POLICIES = [str(ROOT / "tests/data/format-1/finished"), "rule"]


def test_restart_with_a_resorted_table_is_refused_and_changes_nothing(tmp_path):
    task = shutil.copytree(TOWN.parent, tmp_path / "town") / TOWN.name
    start_study(tmp_path, task=task)
    stored_bytes = (tmp_path / "study.sqlite").read_bytes()
    table = task.with_name("restaurants.csv")
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *reversed(rows)]))
    with pytest.raises(InputError, match=r"restaurants\.csv has changed"):
        start_study(tmp_path, task=task)
    assert (tmp_path / "study.sqlite").read_bytes() == stored_bytes
    start_study(tmp_path, task=TOWN)  # the original content, at another path


def test_restart_with_other_goals_settings_or_policies_is_refused(tmp_path):
    goal_file = write_goals(tmp_path, [PHONE_GOAL])
    start_study(tmp_path, goals=goal_file)
    with pytest.raises(InputError, match="domains = 1"):
        start_study(tmp_path, goals=goal_file, domains=1)
    with pytest.raises(InputError, match="other methods"):
        start_study(tmp_path, ["random"], goals=goal_file)
    with pytest.raises(InputError, match=r"goals\.json has changed"):
        start_study(tmp_path, goals=write_goals(tmp_path, [TWO_PHONES]))


def resume_stored_study(directory, name):
    """Return the app of a copy of a released version's study, and its open trial."""
    shutil.copytree(ROOT / "tests/data" / name, directory, dirs_exist_ok=True)
    app = start_study(directory, STORED_POLICIES)
    body = {"participant": "scripted-test-client-b"}
    return app, app.test_client().post("/trial", json=body).json


def test_format_1_study_continues_with_its_stored_replies(tmp_path):
    app, trial = resume_stored_study(tmp_path, "format-1/open-study")
    turns = post_to_trial(app, trial, "say", text="restaurant-request(phone)").json["turns"]
    assert turns[1]["system"].endswith("Booking was successful. Reference number is: 00000000.")
    assert "01223323737" in turns[2]["system"] and "inform" not in turns[1]["understood"]
    assert trial["bookings"] is None
    post_to_trial(app, trial, "answer", success=True, score=4)
    [answer] = read_study(tmp_path).get_answers()
    assert (answer["score"], answer["verdict"]) == (4, None)


def test_format_2_study_continues_with_its_bookings(tmp_path):
    app, trial = resume_stored_study(tmp_path, "format-2/open-study")
    [booking] = trial["bookings"]
    assert booking["reference"] in trial["turns"][1]["system"]
    post_to_trial(app, trial, "answer", success=True, score=4)
    assert read_study(tmp_path).get_answers()[0]["verdict"] not in (None, "served")


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("format-1/study", "0.1.0"),
        ("format-1/open-study", "0.1.0"),
        ("format-2/open-study", "0.2.0"),
    ],
)
def test_upgrade_keeps_goals_and_answers_and_records_the_version(tmp_path, cli, name, version):
    original = StudyFile(ROOT / "tests/data" / name / "study.sqlite")
    resume_stored_study(tmp_path, name)
    start_study(tmp_path, STORED_POLICIES)
    study = read_study(tmp_path)
    assert study.format == 3 and study.design["goals"] == original.design["goals"]
    assert study.get_answers() == original.get_answers()
    first, _ = study.design["provenance"]["packages"]
    assert first["version"] == version and cli("report", tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("policies", "options", "message"),
    [
        (STORED_POLICIES, {"domains": 7}, "other goals"),
        ([str(ROOT / "tests/data/format-1/hierarchical"), "rule"], {}, "policy number 1"),
    ],
)
def test_format_2_study_with_other_inputs_is_not_upgraded(tmp_path, policies, options, message):
    shutil.copytree(ROOT / "tests/data/format-2/open-study", tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match=message):
        start_study(tmp_path, policies, **options)
    assert read_study(tmp_path).format == 2


def test_format_2_comparison_keeps_its_pairs_and_stops_showing_identical_ones(tmp_path, cli):
    shutil.copytree(ROOT / "tests/data/format-2/compare-study", tmp_path, dirs_exist_ok=True)
    pairs = read_study(tmp_path).get_pairs()
    assert cli("report", tmp_path)[0] == 0 and read_study(tmp_path).format == 2
    counted = {answer["method"]: answer["counted"] for answer in read_study(tmp_path).get_answers()}
    assert counted == {"three-rules": False, "random": True}
    policies = ["rule", "three-rules", "random"]
    app = start_study(tmp_path, policies, "compare", goals=tmp_path / "goals.json")
    trial = request_trial(app, 3).json
    assert sorted(trial["dialogues"]) == sorted(pairs[0, 2])
    post_to_trial(app, trial, "answer", quality="draw", success="draw")
    assert request_trial(app, 3).json == {"mode": "done"}


def test_study_continues_with_its_recorded_nlu(tmp_path):
    shutil.copytree(ROOT / "tests/data/format-2/open-study", tmp_path, dirs_exist_ok=True)
    for _ in range(2):
        start_study(tmp_path, STORED_POLICIES, nlu=None)
        assert read_study(tmp_path).design["provenance"]["settings"]["nlu"] == "rules"
    with pytest.raises(InputError, match="nlu = test_restart:SilentNLU: it began with rules"):
        start_study(tmp_path, STORED_POLICIES, nlu="test_restart:SilentNLU")


class SilentNLU:
    def predict(self, utterance, context):
        return []


def test_each_trial_has_its_own_bookings_and_keeps_its_references(tmp_path):
    app = start_study(tmp_path, task=SALON)
    trials = [request_trial(app, index).json for index in range(2)]
    for trial in trials:
        post_to_trial(app, trial, "say", text=BOOK_OTTO)
        [booking] = post_to_trial(app, trial, "say", text="yes").json["bookings"]
    app = start_study(tmp_path, task=SALON)
    post_to_trial(app, trial, "say", text="appointment-inform(service=haircut)")
    [changed] = post_to_trial(app, trial, "say", text="yes").json["bookings"]
    assert changed["reference"] == booking["reference"] and "haircut" in changed["words"]
    post_to_trial(app, trial, "say", text=f"appointment-cancel(ref={booking['reference']})")
    assert post_to_trial(app, trial, "say", text="yes").json["bookings"] == []
