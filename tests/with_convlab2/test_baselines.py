"""Evaluation of ConvLab-2's rule policy and of its checkpoints."""

import importlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import require_convlab2

require_convlab2()

from convlab2.policy.mle.train import MLE_Trainer_Abstract

from convlab_bpl.convlab2 import CHECKOUT
from convlab_bpl.convlab2.backend import load_baseline


def test_rule_baseline_and_trained_policy_are_evaluated_on_same_goals(cli, trained, tmp_path):
    command = ("evaluate", "convlab2:rule", trained, "--domains", 3, "--dialogues", 100, "--json")
    baseline, trained_result = results = json.loads(cli(*command)[1])
    assert 0.9 < baseline["success"] <= trained_result["success"]
    assert 0.85 < baseline["inform_f1"] < 0.95 < trained_result["inform_f1"]
    for name, row in baseline["by_domain"].items():
        assert row["dialogues"] == trained_result["by_domain"][name]["dialogues"]
    assert json.loads(cli(*command)[1]) == results
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["mle", "pg", "ppo", "gdpl", "dqn"])
def test_convlab2_checkpoint_loads_and_evaluates(cli, name):
    module = importlib.import_module(f"convlab2.policy.{name}" + ".multiwoz" * (name == "mle"))
    original = getattr(module, name.upper())()
    if name == "mle":
        MLE_Trainer_Abstract.save(SimpleNamespace(policy=original.policy), "save", "best")
    else:
        original.save("save", "best")
    network = "net" if name == "dqn" else "policy"
    loaded = getattr(load_baseline(f"{name}=save/best"), network).state_dict()
    torch.testing.assert_close(loaded, getattr(original, network).state_dict())
    spec = f"convlab2:{name}=save/best_{name}.pol.mdl"
    command = ("evaluate", spec, "--dialogues", 3, "--data", CHECKOUT, "--json")
    assert json.loads(cli(*command)[1])["dialogues"] == 3


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("convlab2:ppo", "needs its weights"),
        ("convlab2:ppo=missing", "no checkpoint at missing"),
        ("convlab2:ppo=truncated", "does not hold weights of convlab2:ppo"),
        ("convlab2:ppo=other", "does not hold weights of convlab2:ppo"),
        ("convlab2:ppp=other", "Did you mean 'ppo'"),
    ],
)
def test_invalid_checkpoint_raises_input_error(cli, policy, message):
    torch.save({"weight": torch.zeros(1)}, "other")
    Path("truncated").write_bytes(Path("other").read_bytes()[:100])
    status, _, errors = cli("evaluate", policy)
    assert status == 2 and message in errors
