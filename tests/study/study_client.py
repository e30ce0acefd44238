"""Starts a study and acts as its participants, without a browser."""

import json

from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.study.app import create_study_app
from convlab_bpl.study.storage import FILE_NAME, StudyFile


def start_study(directory, policies=("rule",), mode="talk", nlu="rules", **options):
    return create_study_app(
        list(policies), mode, directory, Endpoint.from_options("localhost", 0), nlu, **options
    )


def read_study(directory):
    return StudyFile(directory / FILE_NAME)


def write_goals(directory, goals):
    (path := directory / "goals.json").write_text(json.dumps(goals))
    return path


def request_trial(app, participant_index):
    return app.test_client().post(
        "/trial", json={"participant": f"participant-{participant_index:08}"}
    )


def post_to_trial(app, trial, path, **body):
    return app.test_client().post(f"/trial/{trial['id']}/{path}", json=body)
