"""Commands that expose a policy without booking preconditions."""

from pathlib import Path

import pytest
from helpers import ROOT

CONVLAB2_RUN = ROOT / "tests/data/format-2/finished"
WARNING = "acts in the convlab2 space, which is for research. It has no guards"


@pytest.mark.parametrize(
    "command", [["serve"], ["study", "--nlu=rules"], ["study", "--nlu=rules", "rule"]]
)
def test_unguarded_policy_requires_the_option(cli, monkeypatch, command):
    started = []
    monkeypatch.setattr(
        "convlab_bpl.server.http.run_server", lambda *server: started.append(server)
    )
    status, _, errors = cli(*command, CONVLAB2_RUN)
    assert status == 2 and "--allow-unguarded" in errors
    assert not started and not Path("runs").exists()
    status, _, errors = cli(*command, CONVLAB2_RUN, "--allow-unguarded")
    assert status == 0 and started and WARNING in errors


def test_chat_warns_only_of_an_unguarded_policy(cli):
    status, _, errors = cli("chat", CONVLAB2_RUN, "--simulate")
    assert status == 0 and WARNING in errors
    assert "no guards" not in cli("chat", "rule", "--simulate")[2]
