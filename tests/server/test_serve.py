"""The policy server: isolation, access checks, invalid requests and the remote client."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from helpers import ROOT, run_server

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.server.http import MAX_BODY_BYTES, create_guarded_app
from convlab_bpl.server.policy_app import create_policy_app


def make_request_body(name):
    belief = {"restaurant": {"semi": {"name": name}}}
    acts = (["Inform", "Restaurant", "Name", name], ["Request", "Restaurant", "Phone", "?"])
    return {
        "states": [{"user_action": [act], "belief_state": belief, "history": []} for act in acts]
    }


def post_predict(address, body):
    request = Request(f"{address}predict", body, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)


def test_concurrent_dialogues_are_isolated(multiwoz, trained):
    rows = json.loads(multiwoz.files["db/restaurant_db.json"].read_bytes())
    rows = [row for row in rows if "phone" in row and row["name"] != "nandos"][:20]
    with run_server("serve", trained) as address, ThreadPoolExecutor(20) as executor:
        assert address.startswith("http://127.0.0.1:")
        bodies = [json.dumps(make_request_body(row["name"])).encode() for row in rows]
        for row, response in zip(
            rows, executor.map(post_predict, [address] * 20, bodies), strict=True
        ):
            assert ["Inform", "Restaurant", "Phone", row["phone"]] in response["acts"]
        with pytest.raises((HTTPError, OSError), match=r"413|Broken pipe|reset"):
            post_predict(address, b" " * (MAX_BODY_BYTES + 1))


@pytest.mark.parametrize(
    ("host", "headers", "status"),
    [
        ("127.0.0.1", {}, 200),
        ("127.0.0.1", {"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ("127.0.0.1", {"Host": "other.example"}, 403),
        ("127.0.0.1", {"Host": "localhost.other.example"}, 403),
        ("127.0.0.1", {"Origin": "http://other.example"}, 403),
        ("127.0.0.1", {"Origin": "http://localhost:9"}, 403),
        ("127.0.0.1", {"Origin": "null"}, 403),
        ("127.0.0.1", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("0.0.0.0", {}, 401),
        ("0.0.0.0", {"Authorization": "Bearer wrong"}, 401),
        ("0.0.0.0", {"Authorization": "Bearer TOKEN", "Host": "192.0.2.7"}, 200),
        ("0.0.0.0", {"Authorization": "Bearer TOKEN", "Host": "other.example"}, 403),
    ],
)
def test_host_origin_and_token_are_checked(multiwoz, host, headers, status):
    endpoint = Endpoint.from_options(host, 8000)
    headers = {name: value.replace("TOKEN", str(endpoint.token)) for name, value in headers.items()}
    client = create_policy_app(multiwoz, get_expert_actions, endpoint).test_client()
    assert (
        client.post("/predict", json=make_request_body("prezzo"), headers=headers).status_code
        == status
    )


@pytest.mark.parametrize(
    ("body", "content_type", "status"),
    [
        ('{"states": [{}]}', "text/plain", 415),
        ("[" * 100_000, "application/json", 400),
        ('{"states": []}', "application/json", 400),
        ('{"states": [{"belief_state": {"hotel": 3}}]}', "application/json", 400),
        ('{"states": [{"user_action": {"Hotel-Inform": 3}}]}', "application/json", 400),
        (json.dumps({"states": [{}] * 201}), "application/json", 400),
        (" " * (MAX_BODY_BYTES + 1), "application/json", 413),
    ],
    ids=range(7),
)
def test_invalid_request_gets_error_message(multiwoz, body, content_type, status):
    client = create_policy_app(
        multiwoz, get_expert_actions, Endpoint.from_options("127.0.0.1", 0)
    ).test_client()
    response = client.post("/predict", data=body, content_type=content_type)
    assert response.status_code == status and response.json["error"]


def test_token_cookies_of_two_servers_on_one_host_do_not_collide():
    # A browser keeps one set of cookies for all the ports of a host.
    cookies, clients = {}, []
    for port in (8000, 8001):
        endpoint = Endpoint.from_options("localhost", port, "lab.example")
        app = create_guarded_app("study", endpoint)
        app.get("/")(lambda: "open")
        clients.append(app.test_client(use_cookies=False))
        cookie = clients[-1].get(f"/?token={endpoint.token}").headers["Set-Cookie"]
        cookies.update([cookie.partition(";")[0].split("=")])
    headers = {"Cookie": "; ".join(map("=".join, cookies.items()))}
    assert [client.get("/", headers=headers).status_code for client in clients] == [200, 200]
    assert [client.get("/").status_code for client in clients] == [401, 401]


PIPELINE = """
import json, random, sys
import numpy
from convlab2.dialog_agent import BiSession, PipelineAgent
from convlab2.dialog_agent.env import Environment
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.rule.multiwoz import RulePolicy
from client import RemotePolicy

random.seed(0), numpy.random.seed(0)
policy, successes = RemotePolicy(sys.argv[1]), []
user = PipelineAgent(None, None, RulePolicy(character="usr"), None, "user")
system = PipelineAgent(None, RuleDST(), policy, None, "sys")
session = BiSession(system, user, None, MultiWozEvaluator())
env = Environment(None, user, None, RuleDST(), session.evaluator)
for _ in range(20):
    session.init_session()
    reply, done = [], False
    while not done:
        reply, _, done, _ = session.next_turn(reply)
    successes.append(session.evaluator.task_success())
for _ in range(20):
    state, done = env.reset(), False
    while not done:
        state, _, done = env.step(policy.predict(state))
    successes.append(env.evaluator.task_success())
print(json.dumps([sys.version_info[:2], sum(successes), len(policy._states)]))
"""


@pytest.mark.convlab2
@pytest.mark.skipif("PYTHON37" not in os.environ, reason="needs PYTHON37, which has ConvLab-2")
def test_remote_client_runs_in_upstream_pipeline_on_python_3_7(trained, tmp_path):
    shutil.copy(ROOT / "convlab_bpl/convlab2/client.py", tmp_path)
    with run_server("serve", trained, CONVLAB_BPL_TOKEN="secret") as address:
        command = [os.environ["PYTHON37"], "-c", PIPELINE, address]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    version, successes, cached_state_count = json.loads(process.stdout.splitlines()[-1])
    assert version == [3, 7] and successes >= 38 and cached_state_count <= 20
