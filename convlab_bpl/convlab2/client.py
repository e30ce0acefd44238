"""A ConvLab policy that calls `convlab-bpl serve`. This file is standalone, for Python 3.7+."""

from __future__ import annotations

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

try:
    from convlab2.policy import Policy
except ImportError:
    from convlab.policy import Policy

_STATE_KEYS = ("user_action", "system_action", "belief_state", "request_state")
_MAX_STATES = 200


class RemotePolicy(Policy):  # type: ignore[misc]
    """Sends the tracker's states to a server, and returns the acts of its response."""

    def __init__(self, address: str = "http://127.0.0.1:8000", timeout: float = 60) -> None:
        """`address` is the URL that the server prints. Its token defaults to CONVLAB_BPL_TOKEN."""
        tokens = parse_qs(urlsplit(address).query).get("token")
        self._token = tokens[0] if tokens else os.environ.get("CONVLAB_BPL_TOKEN", "")
        self._address, self._timeout = urljoin(address, "predict"), timeout
        self._states: list[Any] = []

    def init_session(self) -> None:
        self._states = []

    def predict(self, state: dict[str, Any]) -> list[list[str]]:
        # Copy through JSON, because the tracker mutates its state in later turns.
        latest = json.loads(json.dumps({key: state[key] for key in _STATE_KEYS if key in state}))
        states = [*self._states, latest][-_MAX_STATES:]
        response = self._post_json({"states": states})
        # ConvLab-2's samplers do not call init_session. The server detects a new dialogue.
        self._states = states[-response["states_used"] :]
        state["system_action"] = response["acts"]
        return response["acts"]

    def _post_json(self, body: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json", "Authorization": "Bearer " + self._token}
        request = Request(self._address, json.dumps(body).encode(), headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=self._timeout) as response:
                return json.load(response)
        except HTTPError as error:
            raise RuntimeError(f"{self._address} refused: {error.read().decode()}") from None
        except OSError as error:
            raise RuntimeError(f"no `convlab-bpl serve` at {self._address}: {error}") from None
