"""Request checks, limits and the listening socket of the policy and study servers."""

import hashlib
import logging
import secrets
import socket
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from convlab_bpl.core.settings import Settings
from convlab_bpl.errors import InputError, require_extra
from convlab_bpl.server.endpoint import Endpoint

with require_extra("web"):
    from flask import Flask, Response, abort, render_template_string, request
    from waitress.server import create_server
    from werkzeug.exceptions import HTTPException

S = TypeVar("S", bound=Settings)

MAX_BODY_BYTES = 2**20
MAX_CONNECTIONS = 100
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ERROR_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>This page cannot be opened</title>
<link rel="icon" href="data:,">
<h1>This page cannot be opened</h1>
<p>Error {{ error.code }}: {{ error.description }}</p>
<p>Open the complete link that you were given. If that fails too, ask the person who sent it.</p>
</html>
"""


def create_guarded_app(name: str, endpoint: Endpoint, **options: Any) -> Flask:
    """Return a Flask app that refuses cross-site requests, unknown hosts and a missing token."""
    app = Flask(name, **options)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    # A browser shares a host's cookies among all its ports, so the name depends on the token.
    cookie_name = (
        "convlab_bpl_token_" + hashlib.sha256((endpoint.token or "").encode()).hexdigest()[:8]
    )

    @app.before_request
    def check_request() -> None:
        if not endpoint.accepts_host(urlsplit(f"//{request.host}").hostname or ""):
            abort(403, f"the host name {request.host!r} is not the server's --name")
        is_foreign_origin = request.origin and not endpoint.accepts_origin(
            request.origin, request.host
        )
        # Another site may link to the page, but may make no other request.
        is_navigation = (
            request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        )
        if is_foreign_origin or (
            request.headers.get("Sec-Fetch-Site", "").endswith("-site") and not is_navigation
        ):
            abort(403, "requests from other sites are refused")
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        # Any one suffices: a proxy's own login also uses the Authorization header.
        tokens = bearer, request.args.get("token", ""), request.cookies.get(cookie_name, "")
        expected = (endpoint.token or "").encode()
        if expected and not any(
            secrets.compare_digest(token.encode(), expected) for token in tokens
        ):
            abort(401, "the access token is missing or invalid")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if endpoint.token and request.args.get("token") and response.status_code == 200:
            response.set_cookie(cookie_name, endpoint.token, httponly=True, samesite="Strict")
        return response

    @app.errorhandler(HTTPException)
    def format_error(error: HTTPException) -> tuple[str | dict[str, Any], int]:
        # Browsers navigate with GET. Scripts and the study page's own requests use POST.
        if request.method == "GET":
            return render_template_string(_ERROR_PAGE, error=error), error.code or 500
        return {"error": error.description}, error.code or 500

    register_error_statuses(app, {InputError: 400})
    return app


def register_error_statuses(app: Flask, statuses: Mapping[type[Exception], int]) -> None:
    """Answer each exception class with its HTTP status, and its message as JSON."""
    for error_class, status in statuses.items():
        app.register_error_handler(
            error_class, lambda error, status=status: ({"error": str(error)}, status)
        )


def parse_body(body_class: type[S]) -> S:
    """Return the request's JSON body as a validated `body_class`."""
    try:
        values = request.get_json()
    except RecursionError:
        raise InputError("the request body must be a JSON object, got too deep nesting") from None
    if not isinstance(values, dict):
        raise InputError(f"the request body must be a JSON object, got {type(values).__name__}")
    return body_class.parse(values)


def bind_server(app: Flask, endpoint: Endpoint) -> Any:
    """Bind the endpoint's socket, and return a server for `app` that is not yet running."""
    try:
        family, _, _, _, address = socket.getaddrinfo(
            endpoint.host, endpoint.port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {endpoint.host}, port {endpoint.port}: {error}"
        ) from error
    return create_server(
        app,
        sockets=[listener],
        channel_timeout=30,
        max_request_body_size=MAX_BODY_BYTES,
        connection_limit=MAX_CONNECTIONS,
    )


def run_server(app: Flask, endpoint: Endpoint) -> None:
    """Print the server's address, and serve until the process is stopped."""
    # Waitress warns of every request that has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = bind_server(app, endpoint)
    port = int(server.effective_port)
    address_text = f"{endpoint.host} port {port}, reached at " if endpoint.public_url else ""
    print(f"Listening on {address_text}{endpoint.build_link(port)}", flush=True)
    server.run()
