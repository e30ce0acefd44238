"""Trial assignment, messages and ratings in `talk` mode."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import BOOK_PIZZA, BOOKING_GOAL
from study_client import post_to_trial, read_study, request_trial, start_study, write_goals

from convlab_bpl.errors import InputError
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.study import protocol
from convlab_bpl.study.app import create_study_app


@pytest.fixture
def create_app(trained, tmp_path):
    def start_app(mode="talk", endpoint=None):
        return create_study_app(
            [str(trained), "rule"],
            mode,
            tmp_path,
            endpoint or Endpoint.from_options("localhost", 0),
            "rules",
        )

    return start_app


def test_concurrent_sessions_are_isolated_and_balanced(create_app, tmp_path):
    app, days = create_app(), ("monday", "tuesday", "friday", "sunday")

    def run_participant(index):
        trial = request_trial(app, index).json
        post_to_trial(app, trial, "say", text=f"hotel-inform(day={days[index % 4]})")
        trial = post_to_trial(app, trial, "say", text=f"for {index + 1} people").json
        post_to_trial(app, trial, "answer", success=True, score=index % 5 + 1)
        return [turn["understood"] for turn in trial["turns"]]

    with ThreadPoolExecutor(20) as executor:
        for index, paraphrases in enumerate(executor.map(run_participant, range(20))):
            assert (
                days[index % 4] in paraphrases[0].lower() and f" {index + 1} pe" in paraphrases[1]
            )
    answers = read_study(tmp_path).get_answers()
    assert Counter(answer["method"] for answer in answers) == {"bpl-ppo": 10, "rule": 10}


def test_dialogue_resumes_after_restart_and_accepts_one_answer(create_app):
    trial = request_trial(app := create_app(), 1).json
    assert post_to_trial(app, trial, "answer", success=True, score=5).status_code == 400
    post_to_trial(app, trial, "say", text="I am looking for pizza hut city centre")
    restarted_app = create_app()
    assert len(request_trial(restarted_app, 1).json["turns"]) == 1
    assert (
        "01223323737"
        in post_to_trial(restarted_app, trial, "say", text="phone?").json["turns"][1]["system"]
    )
    assert post_to_trial(restarted_app, trial, "answer", success=True, score=6).status_code == 400
    assert post_to_trial(restarted_app, trial, "answer", success=True, score=5).status_code == 200
    assert post_to_trial(restarted_app, trial, "answer", success=False, score=1).status_code == 404


def test_active_trial_count_is_limited(create_app, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_ACTIVE_TRIALS", 2)
    app = create_app()
    statuses = [request_trial(app, index).status_code for index in (1, 2, 3, 1)]
    assert statuses == [200, 200, 503, 200]
    monkeypatch.setattr(protocol, "INACTIVITY_TIMEOUT_SECONDS", 0)
    assert request_trial(app, 3).status_code == 200


def test_restart_with_other_mode_raises_input_error(create_app):
    create_app("talk")
    with pytest.raises(InputError, match="holds a study with other mode"):
        create_app("compare")


def test_participant_gets_every_goal_of_the_goal_file(tmp_path):
    foods = "italian indian chinese thai french british korean turkish spanish european"
    goals = [
        {"restaurant": {"info": {"food": food}, "reqt": ["address"]}} for food in foods.split()
    ]
    app, assigned_goals = start_study(tmp_path, goals=write_goals(tmp_path, goals)), set()
    for _ in range(10):
        trial = request_trial(app, 1).json
        assigned_goals.add(str(trial["goal"]))
        post_to_trial(app, trial, "say", text="hello")
        post_to_trial(app, trial, "answer", success=True, score=3)
    assert len(assigned_goals) == 10


def test_blank_message_is_refused_and_uses_no_turn(tmp_path):
    app = start_study(tmp_path)
    trial = request_trial(app, 1).json
    for text in ("", "   ", "\t\n\u00a0\u3000"):
        assert post_to_trial(app, trial, "say", text=text).status_code == 400
    assert request_trial(app, 1).json["turns"] == []


def test_token_link_sets_cookie_for_later_requests(create_app):
    endpoint = Endpoint.from_options("0.0.0.0", 0)
    client = create_app(endpoint=endpoint).test_client()
    assert client.get("/study.js").status_code == 401
    for path in (f"/?token={endpoint.token}", "/study.js"):
        with client.get(path) as response:
            assert response.status_code == 200


def test_message_limit_grows_with_goal_size(tmp_path):
    app = start_study(tmp_path, domains="7")
    trial = request_trial(app, 1).json
    assert post_to_trial(app, trial, "say", text="hotel-inform(area=north)").json["left"] > 80


def test_verdict_is_stored_and_reported_with_rating(tmp_path, cli):
    Path("goals.json").write_text(json.dumps([BOOKING_GOAL]))
    app = start_study(Path("out"), goals="goals.json")
    for changes in ([], ["restaurant-inform(day=friday)"], ["restaurant-cancel()"]):
        trial = request_trial(app, 1).json
        for text in (BOOK_PIZZA, *changes):
            post_to_trial(app, trial, "say", text=text)
            assert "verdict" not in post_to_trial(app, trial, "say", text="yes").text
        post_to_trial(app, trial, "answer", success=True, score=3)
    verdicts = [answer["verdict"] for answer in read_study(Path("out")).get_answers()]
    assert verdicts == ["served", "booked without the right details", "not booked"]
    output = cli("report", "out")[1]
    assert "| rule | 3 | 0.33 (0.06 to 0.79) | 2 | 0 |" in output and "agree on 1 of 3" in output
