"""The throughput benchmark."""

import json
import sys
from itertools import count
from types import SimpleNamespace

import pytest

from convlab_bpl import compare
from convlab_bpl.bench import throughput

MEASUREMENTS = [
    "training PPO in the convlab2 space",
    "training PPO in the convlab2 space, 2 threads",
    "training",
    "simulating",
    "simulating, 2 threads",
    "simulating with people",
    "simulating with people, 2 threads",
]


def test_rates_are_system_acts_per_second(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "convlab_bpl.convlab2", None)  # makes the import fail
    # With this clock, each simulation takes 2 seconds.
    monkeypatch.setattr(throughput, "time", SimpleNamespace(perf_counter=count(step=2).__next__))
    result = json.loads(cli("bench", "--seconds", 0.01, "--threads", 2, "--json")[1])
    rates = result["acts_per_second"]
    assert list(rates) == MEASUREMENTS and "convlab_bpl.convlab2" in result["convlab2_missing"]
    assert all(rate["ours"] > 0 for rate in rates.values())
    assert {(rate["stock"], rate["ratio"]) for rate in rates.values()} == {(None, None)}
    [scores] = compare("rule", 1_001, hold_out=False)
    system_act_count = 1_001 * scores["turns"] / 2
    for name in ("simulating", "simulating, 2 threads"):
        assert rates[name]["ours"] == pytest.approx(system_act_count / 2)


def test_each_rate_is_divided_by_the_matching_upstream_rate(cli, monkeypatch):
    timing = SimpleNamespace(
        measure_ppo_training_rate=lambda _: 10,
        measure_dqn_training_rate=lambda _: 20,
        measure_prediction_rates=lambda *_: (90, 30),
        measure_simulation_rate=lambda _: 40,
    )
    policy_class = SimpleNamespace(from_pretrained=str)
    adapters = SimpleNamespace(CHECKOUT="checkout", BPLPolicy=policy_class, timing=timing)
    monkeypatch.setitem(sys.modules, "convlab_bpl.convlab2", adapters)
    monkeypatch.setattr(throughput, "_measure_training", lambda *_, **__: 1_000)
    monkeypatch.setattr(throughput, "_measure_simulation", lambda *_: 8_000)
    result = json.loads(cli("bench", "--threads", 1, "--json")[1])
    assert result["convlab2_missing"] is None
    assert {name: rate["ratio"] for name, rate in result["acts_per_second"].items()} == {
        "training PPO in the convlab2 space": 100,
        "training": 100,
        "training on the convlab2 backend": 100,
        "training DQN in the convlab2 space": 50,
        "predicting": 3,
        "simulating": 200,
        "simulating with people": 200,
    }
    assert "simulating 8,000 40 200" in " ".join(cli("bench", "--threads", 1)[1].split())


@pytest.mark.convlab2
def test_upstream_rates_are_measured():
    pytest.importorskip("convlab2", reason="requires a ConvLab-2 checkout on PYTHONPATH")
    rates = throughput.measure_throughput(0.01, threads=2)["acts_per_second"]
    assert len(rates) == 10
    for rate in rates.values():
        assert rate["ours"] > 0 and rate["stock"] > 0
        assert rate["ratio"] == pytest.approx(rate["ours"] / rate["stock"])
