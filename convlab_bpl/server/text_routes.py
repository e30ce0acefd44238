"""The server's text API: sessions of an `Assistant` over HTTP."""

import threading
from collections.abc import Callable
from typing import Any

from pydantic import Field

from convlab_bpl.assistant.session import TurnConflictError
from convlab_bpl.core.settings import Settings
from convlab_bpl.errors import InputError
from convlab_bpl.server.http import Flask, abort, parse_body, register_error_statuses
from convlab_bpl.server.session_store import SessionLimitError, SessionNotFoundError, SessionStore


class MessageRequest(Settings):
    """A message. `turn`, its index in the session, is required because it makes a retry safe."""

    text: str
    turn: int = Field(ge=0, strict=True)


def add_text_routes(app: Flask, open_store: Callable[[], SessionStore]) -> None:
    """Add the `/sessions` routes. `open_store` must cache its result, and may load it lazily."""
    lock = threading.Lock()
    register_error_statuses(
        app, {SessionNotFoundError: 404, TurnConflictError: 409, SessionLimitError: 429}
    )

    def get_store() -> SessionStore:
        try:
            with lock:
                return open_store()
        except InputError as error:
            app.logger.error("the text API is unavailable: %s", error)
            abort(503, f"the text API is unavailable: {error}")

    @app.post("/sessions")
    def create_session() -> tuple[dict[str, str], int]:
        return {"session_id": get_store().create_session()}, 201

    @app.post("/sessions/<session_id>/messages")
    def post_message(session_id: str) -> dict[str, Any]:
        message = parse_body(MessageRequest)
        return get_store().send_message(session_id, message.text, message.turn).to_dict()

    @app.delete("/sessions/<session_id>")
    def delete_session(session_id: str) -> dict[str, Any]:
        get_store().delete_session(session_id)
        return {}
