"""Public URLs, origins and access tokens."""

import pytest

from convlab_bpl.errors import InputError
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.http import create_guarded_app


@pytest.fixture(autouse=True)
def set_token(monkeypatch):
    monkeypatch.setenv("CONVLAB_BPL_TOKEN", "secret")


def create_client(name):
    app = create_guarded_app("study", Endpoint.from_options("127.0.0.1", 8000, name))
    app.route("/", methods=["GET", "POST"])(lambda: "open")
    return app.test_client()


@pytest.mark.parametrize(
    ("host", "name", "expected"),
    [
        ("127.0.0.1", None, "http://127.0.0.1:8000/"),
        ("::1", None, "http://[::1]:8000/"),
        ("0.0.0.0", "Lab.example", "http://lab.example:8000/"),
        ("0.0.0.0", "lab.example:81", "http://lab.example:81/"),
        ("::", "2001:db8::1", "http://[2001:db8::1]:8000/"),
        ("127.0.0.1", "lab.example", "http://lab.example/"),
        ("0.0.0.0", "https://lab.example/study", "https://lab.example/study/"),
    ],
)
def test_link_uses_the_public_name(host, name, expected):
    assert Endpoint.from_options(host, 0, name).build_link(8000) == f"{expected}?token=secret"


@pytest.mark.parametrize("name", ["lab:port", "lab:99999", "ftp://lab", ":80", "a b", "lab?x=1"])
def test_invalid_public_name_raises_input_error(name):
    with pytest.raises(InputError, match="--name must be"):
        Endpoint.from_options("127.0.0.1", 0, name)


@pytest.mark.parametrize(
    ("name", "host", "origin", "status"),
    [
        ("lab.example:81", "lab.example:81", "http://lab.example:81", 200),
        ("lab.example:81", "127.0.0.1:8000", "http://lab.example:81", 200),
        ("lab.example:443", "127.0.0.1:8000", "https://lab.example", 200),
        ("lab.example", "127.0.0.1:8000", "https://lab.example", 200),
        ("lab.example:81", "lab.example:81", "http://lab.example:82", 403),
        ("https://lab.example", "127.0.0.1:8000", "http://lab.example", 403),
    ],
)
def test_origin_must_match_the_host_header_or_public_name(name, host, origin, status):
    headers = {"Host": host, "Origin": origin, "Authorization": "Bearer secret"}
    assert create_client(name).post("/", headers=headers).status_code == status


def test_basic_authorization_of_a_proxy_does_not_hide_the_token():
    response = create_client("lab.example").get("/?token=secret", auth=("user", "password"))
    assert response.status_code == 200


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [("/", "lab.example", 401), ("/", "other.example", 403), ("/x?token=secret", "localhost", 404)],
)
def test_error_is_html_for_get_and_json_for_post(path, host, status):
    client = create_client("lab.example")
    page = client.get(path, headers={"Host": host})
    assert (page.status_code, page.mimetype) == (status, "text/html")
    assert client.post(path, headers={"Host": host}).json["error"]


def test_generated_token_is_stored_privately_and_environment_overrides_it(tmp_path, monkeypatch):
    token_file = tmp_path / "token"
    Endpoint.from_options("0.0.0.0", 0).store_token(token_file)
    assert not token_file.exists()
    monkeypatch.delenv("CONVLAB_BPL_TOKEN")
    (first := Endpoint.from_options("0.0.0.0", 0, None, token_file)).store_token(token_file)
    assert Endpoint.from_options("0.0.0.0", 0, None, token_file).token == first.token
    assert token_file.stat().st_mode & 0o777 == 0o600
    assert Endpoint.from_options("127.0.0.1", 0, None, token_file).token is None
    monkeypatch.setenv("CONVLAB_BPL_TOKEN", "secret")
    assert Endpoint.from_options("0.0.0.0", 0, None, token_file).token == "secret"
