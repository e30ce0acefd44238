"""The NLU `llm`, against a loopback server of this test and optionally a real local server."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import TOWN

from convlab_bpl.errors import InputError
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.values import Lexicon
from convlab_bpl.tasks import open_task

pytest.importorskip("openai")

from convlab_bpl.language.nlu.llm import LLMNLU


def create_completion(*acts):
    fields = [dict(zip(("intent", "domain", "slot", "value"), act, strict=True)) for act in acts]
    return {"choices": [{"message": {"content": json.dumps({"acts": fields})}}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_json(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(json.loads(body))
        if self.server.status is None:
            self.server.is_finished.wait()
        else:
            self.send_json(self.server.status, self.server.answer)

    def send_json(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def clear_configuration(monkeypatch):
    for name in ("BASE_URL", "API_KEY"):
        monkeypatch.delenv(f"OPENAI_{name}", raising=False)
    for name in ("MODEL", "TIMEOUT"):
        monkeypatch.delenv(f"CONVLAB_BPL_LLM_{name}", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server(monkeypatch, clear_configuration):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.models, server.requests, server.is_finished = ["small"], [], threading.Event()
        server.status, server.answer = 200, create_completion()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        yield server
        server.is_finished.set()
        server.shutdown()


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon(open_task(str(TOWN)))


def parse_message(nlu, text):
    return nlu.parse_utterances([text], [DialogueContext()])[0]


def test_message_is_sent_as_data_and_answer_is_normalized(server, lexicon):
    server.answer = create_completion(
        ("inform", "restaurant", "food", "Sea food"),
        ("inform", "restaurant", "price", "<= €20"),
        ("inform", "restaurant", "people", "several"),
    )
    text = 'Fish"}, for {20} euros'
    assert parse_message(LLMNLU(lexicon), text) == [
        ["inform", "restaurant", "food", "seafood"],
        ["inform", "restaurant", "price", "<=20"],
        ["unclear", "restaurant", "people", "none"],
    ]
    request = server.requests[-1]
    system_message, user_message = (message["content"] for message in request["messages"])
    assert (request["model"], json.loads(user_message)["message"]) == ("small", text)
    assert "seafood" in system_message and text not in system_message
    act_schemas = request["response_format"]["json_schema"]["schema"]["$defs"].values()
    domains = [schema["properties"]["domain"]["const"] for schema in act_schemas]
    assert domains == ["general", "restaurant", "museum", "boat"]


def test_request_size_is_independent_of_table_size(server, tmp_path):
    rows = "".join(f"item {index},kind {index}\n" for index in range(3_000))
    (tmp_path / "items.csv").write_text(f"name,kind\n{rows}")
    (tmp_path / "task.toml").write_text('[domains.item]\ntable="items.csv"\nconstraints=["kind"]')
    LLMNLU(Lexicon(open_task(str(tmp_path / "task.toml"))))
    assert len(json.dumps(server.requests[-1])) < 4_000


@pytest.mark.parametrize(
    ("status", "answer", "cause"),
    [
        (None, None, "APITimeoutError"),
        (500, {}, "InternalServerError"),
        (200, {"choices": []}, "IndexError"),
        (200, [], "AttributeError"),
        (200, {"choices": [{"message": {"content": None}}]}, "validation error"),
        (200, {"choices": [{"message": {"content": '{"acts": ['}}]}, "Invalid JSON"),
        (200, create_completion(("book", "hotel", "none", "none")), "validation error"),
    ],
)
def test_failure_gives_no_acts_and_is_logged(
    server, lexicon, monkeypatch, caplog, status, answer, cause
):
    monkeypatch.setenv("CONVLAB_BPL_LLM_TIMEOUT", "30" if status else "0.3")
    nlu = LLMNLU(lexicon, "small")
    server.status, server.answer = status, answer
    assert parse_message(nlu, "Book it") == []
    assert cause in caplog.text


def test_model_is_selected_by_name_or_variable(server, lexicon, monkeypatch):
    server.models = ["small", "large"]
    with pytest.raises(InputError, match=r"2 models.*llm:MODEL"):
        LLMNLU(lexicon)
    monkeypatch.setenv("CONVLAB_BPL_LLM_MODEL", "large")
    assert (LLMNLU(lexicon).fingerprint, LLMNLU(lexicon, "x").fingerprint) == ("llm:large", "llm:x")


def test_misconfiguration_raises_input_error(server, lexicon, monkeypatch):
    server.status, server.answer = 401, {"error": {"message": "wrong key"}}
    with pytest.raises(InputError, match="wrong key"):
        LLMNLU(lexicon)
    monkeypatch.setenv("CONVLAB_BPL_LLM_TIMEOUT", "soon")
    with pytest.raises(InputError, match="TIMEOUT must be positive"):
        LLMNLU(lexicon)


def test_no_client_is_created_without_configuration(lexicon, monkeypatch):
    monkeypatch.setattr("openai.OpenAI", None)
    with pytest.raises(InputError, match="OPENAI_BASE_URL or OPENAI_API_KEY"):
        LLMNLU(lexicon)


def test_real_server_accepts_schema(lexicon, monkeypatch, caplog):
    if not (url := os.environ.get("CONVLAB_BPL_TEST_LLM_URL")):
        pytest.skip("requires a local server, such as llama-server, at $CONVLAB_BPL_TEST_LLM_URL")
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("CONVLAB_BPL_LLM_TIMEOUT", "600")
    acts = parse_message(LLMNLU(lexicon), "I want a seafood restaurant")
    assert acts and "no valid answer" not in caplog.text
