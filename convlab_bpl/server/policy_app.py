"""Serves a policy over HTTP, for pipelines in which this package cannot be installed.

The route is stateless: each request contains its whole dialogue, so dialogues cannot interfere.
"""

from typing import Any

from pydantic import ConfigDict, Field

from convlab_bpl.core.settings import Settings
from convlab_bpl.dialogues import Actor
from convlab_bpl.errors import InputError
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.http import Flask, create_guarded_app, parse_body
from convlab_bpl.server.validation import validate_state
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multiwoz.task import MultiWOZ
from convlab_bpl.tasks.multiwoz.unified_agent import UnifiedAgent, is_unified
from convlab_bpl.tasks.own.task import OwnTask

MAX_STATES = 200


class TrackerState(Settings):
    """The fields of a ConvLab tracker's state that a policy reads."""

    model_config = ConfigDict(extra="ignore")

    user_action: list[Any] | dict[str, list[list[Any]]] | str | None = None
    system_action: Any = None
    belief_state: dict[str, dict[str, Any]] = Field(default_factory=dict)
    request_state: dict[str, dict[str, Any]] = Field(default_factory=dict)


class PredictRequest(Settings):
    """A request to `/predict`: the tracker's state after each user turn so far."""

    states: list[TrackerState] = Field(min_length=1, max_length=MAX_STATES)


def create_policy_app(task: Task, actor: Actor, endpoint: Endpoint) -> Flask:
    """Return the app for `POST /predict`, which replies in the act format of the states."""
    app = create_guarded_app(__name__, endpoint, static_folder=None)

    @app.post("/predict")
    def predict() -> dict[str, Any]:
        if not isinstance(task, MultiWOZ | OwnTask):
            raise InputError(
                f"/predict requires multiwoz or a task file with [domains], got {task.name!r}"
            )
        states = parse_body(PredictRequest).states
        for state in states:
            validate_state(task, dict(state))
        agent = task.agent(actor)
        if isinstance(task, MultiWOZ) and is_unified(states[-1].belief_state):
            agent = UnifiedAgent(task, task.values, actor)
        replies = [agent.respond(dict(state)) for state in states]
        return {"acts": replies[-1], "states_used": agent.states_used}

    return app
