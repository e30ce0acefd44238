"""The printed link, in a real browser behind nginx on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from helpers import run_server
from playwright.sync_api import expect
from study_client import read_study

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr notice;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {
        listen 127.0.0.1:%(proxy_port)d;
        location / { proxy_pass http://127.0.0.1:%(port)d; proxy_set_header Host $http_host; }
        location /no-port/ { proxy_pass http://127.0.0.1:%(port)d/; proxy_set_header Host $host; }
        location /default/ { proxy_pass http://127.0.0.1:%(port)d/; }
    }
}
"""


def find_free_ports():
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy_socket,
        socket.create_server(("127.0.0.1", 0)) as server_socket,
    ):
        return proxy_socket.getsockname()[1], server_socket.getsockname()[1]


@contextmanager
def run_nginx(directory, proxy_port, port):
    (directory / "nginx.conf").write_text(NGINX_CONFIG % {"proxy_port": proxy_port, "port": port})
    command = [NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            # nginx logs its version once it has bound its sockets.
            assert any("nginx/" in line for line in process.stderr)
            yield
        finally:
            process.kill()


def send_message(page, turn_count):
    page.get_by_label("Your message").fill("hello")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#turns .system")).to_have_count(turn_count)


@pytest.mark.skipif(not NGINX, reason="needs nginx on PATH or in /usr/sbin")
def test_token_link_works_behind_nginx_and_after_a_restart(page, tmp_path, monkeypatch):
    monkeypatch.delenv("CONVLAB_BPL_TOKEN", raising=False)
    proxy_port, port = find_free_ports()
    # Chromium resolves every subdomain of localhost to loopback.
    origin = f"http://study.localhost:{proxy_port}"
    command = (
        "study",
        "rule",
        "--nlu",
        "rules",
        "--out",
        tmp_path,
        "--name",
        origin.removeprefix("http://"),
    )
    with run_nginx(tmp_path, proxy_port, port):
        with run_server(*command, port=port) as link:
            assert link.startswith(f"{origin}/?token=")
            assert page.goto(origin).status == 401
            expect(page.get_by_text("Open the complete link")).to_be_visible()
            assert page.goto(link.replace("study.", "other.")).status == 403
            expect(page.get_by_role("heading", name="cannot be opened")).to_be_visible()
            for turn_count, path in enumerate(("/no-port/", "/default/", "/"), 1):
                page.context.clear_cookies()
                page.goto(link.replace("/?", f"{path}?"))
                send_message(page, turn_count)
        page.get_by_role("button", name="Give up").click()
        page.get_by_label("2", exact=True).check()
        page.get_by_role("button", name="Submit").click()  # nginx answers 502
        expect(page.get_by_role("status")).to_contain_text("the server did not answer")
        with run_server(*command, port=port) as restarted_link:
            assert restarted_link == link
            page.get_by_role("button", name="Try again").click()
            expect(page.get_by_role("status")).to_contain_text("your answer is saved")
    assert [len(answer["turns"]) for answer in read_study(tmp_path).get_answers()] == [3]
