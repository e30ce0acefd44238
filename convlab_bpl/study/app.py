"""The Flask app of a study."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from convlab_bpl.assistant.assistant import Assistant
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.evaluation.policy_loading import adapt_environment, load_named_policy
from convlab_bpl.experiment.comparison import open_environment
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.http import (
    Flask,
    abort,
    create_guarded_app,
    parse_body,
    register_error_statuses,
)
from convlab_bpl.study.design import open_study, select_nlu
from convlab_bpl.study.forms import Message, Preference, Rating, TrialRequest
from convlab_bpl.study.protocol import StudyFullError, StudyProtocol
from convlab_bpl.study.session import StaleMessageError
from convlab_bpl.study.storage import FILE_NAME

MODES = ("talk", "compare")


def create_study_app(
    policies: Sequence[str],
    mode: str,
    output_directory: Path,
    endpoint: Endpoint,
    nlu: str | None = None,
    network: NamedNetworks = None,
    **options: Any,
) -> Flask:
    """Create or resume the study in `output_directory`, and return its app.

    Args:
        mode: `talk`, or `compare`, which compares `policies[0]` with each other policy.
        nlu: Default: the NLU that the stored study has recorded, or else `encoder`.
        options: Fields of `EnvironmentSettings`.
    """
    if mode not in MODES:
        raise make_unknown_name_error("mode", mode, MODES)
    if mode == "talk" and "user" in options:
        raise InputError("--user selects a simulated user and requires --mode compare, got 'talk'")
    env = open_environment(policies, **options)
    envs = [adapt_environment(name, env) for name in policies]
    actors = [
        load_named_policy(name, policy_env.task, network)
        for name, policy_env in zip(policies, envs, strict=True)
    ]
    path = output_directory / FILE_NAME
    nlu = select_nlu(path, mode, nlu)
    # An invalid `nlu` or `user` must fail before the file records it.
    nlus = {policy_env: load_nlu(policy_env.task, nlu) for policy_env in dict.fromkeys(envs)}
    for policy_env in nlus:
        policy_env.create_simulator()
    # The part after "@" hashes this package's code, whose upgrade a study only records.
    nlu_model = nlus[envs[0]].fingerprint.partition("@")[0]
    nlu_settings = {"nlu": nlu, "nlu.model": nlu_model}
    study = open_study(path, mode, policies, envs, actors, nlu_settings, "goals" in options)
    assistants = [
        Assistant(policy_env.task, actor, nlus[policy_env])
        for policy_env, actor in zip(envs, actors, strict=True)
    ]
    protocol = StudyProtocol(study, envs, assistants)
    lock = threading.Lock()
    app = create_guarded_app(__name__, endpoint, static_folder="web", static_url_path="")
    register_error_statuses(app, {StudyFullError: 503, StaleMessageError: 409})

    @contextmanager
    def open_trial(trial_id: str) -> Iterator[tuple[sqlite3.Connection, sqlite3.Row]]:
        with lock, study.open_transaction() as db:
            query = "SELECT * FROM trials WHERE id = ? AND answer IS NULL"
            yield db, db.execute(query, [trial_id]).fetchone() or abort(404, "that trial is over")

    @app.get("/")
    def get_page() -> Any:
        return app.send_static_file("index.html")

    @app.post("/trial")
    def get_trial() -> dict[str, Any]:
        with lock, study.open_transaction() as db:
            trial = protocol.assign_trial(db, parse_body(TrialRequest).participant)
        return protocol.serialize_trial(trial) if trial else {"mode": "done"}

    @app.post("/trial/<trial_id>/say")
    def post_message(trial_id: str) -> dict[str, Any]:
        with open_trial(trial_id) as (db, trial):
            protocol.process_message(db, trial, parse_body(Message))
        with open_trial(trial_id) as (_, trial):
            return protocol.serialize_trial(trial)

    @app.post("/trial/<trial_id>/answer")
    def post_answer(trial_id: str) -> dict[str, Any]:
        with open_trial(trial_id) as (db, trial):
            protocol.record_answer(
                db, trial, parse_body(Rating) if mode == "talk" else parse_body(Preference)
            )
        return {}

    return app
