"""Exported weights in ConvLab-2's policy classes."""

import json
import os
import subprocess

import pytest
from helpers import ROOT, require_convlab2, require_convlab2_trainer, run_python

require_convlab2()

from convlab2.policy.ppo import PPO
from sessions import create_session, run_dialogue

from convlab_bpl.convlab2 import CHECKOUT, BPLPolicy, BPLUserPolicy, upstream
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.export import export

# This script does not import convlab_bpl.
PIPELINE_SCRIPT = """
import json, random, sys
import numpy, torch
from convlab2.dialog_agent import BiSession, PipelineAgent
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.ppo import PPO
from convlab2.policy.rule.multiwoz import RulePolicy

random.seed(0), numpy.random.seed(0)
policy = PPO()
policy.load(sys.argv[1])
system = PipelineAgent(None, RuleDST(), policy, None, "sys")
user = PipelineAgent(None, None, RulePolicy(character="usr"), None, "user")
session, successes = BiSession(system, user, None, MultiWozEvaluator()), 0
for _ in range(int(sys.argv[2])):
    session.init_session()
    reply, done = [], False
    while not done:
        reply, _, done, _ = session.next_turn(reply)
    successes += session.evaluator.task_success()
print(json.dumps([sys.version_info[:2], torch.__version__, successes]))
"""


@pytest.fixture(scope="module")
def checkpoint_stem(trained_in_convlab2, tmp_path_factory):
    return str(export(trained_in_convlab2, tmp_path_factory.mktemp("save")).path.with_name("best"))


def test_exported_ppo_scores_equally_on_both_backends(checkpoint_stem):
    builtin, convlab2 = (
        compare(f"convlab2:ppo={checkpoint_stem}", 60, domains=1, backend=backend)[0]
        for backend in ("builtin", "convlab2")
    )
    assert builtin["success"] > 0.7
    for score in ("success", "strict_success", "inform_f1", "turns"):
        assert builtin[score] == pytest.approx(convlab2[score])


def test_convlab2_ppo_and_bpl_policy_predict_equal_acts(checkpoint_stem, empty_directory):
    convlab2_ppo = PPO()
    convlab2_ppo.load(checkpoint_stem)
    convlab2_ppo.vector.db = upstream.copy_prototype(upstream.IndexedDatabase)
    system_acts = []
    for policy in (convlab2_ppo, BPLPolicy.from_pretrained(f"convlab2:ppo={checkpoint_stem}")):
        session = create_session(policy, BPLUserPolicy(domains=1, seed=0))
        session.evaluator.get_reward = lambda: 0  # The evaluator's reward is slow.
        acts = [act for _ in range(15) for turn in run_dialogue(session) for act in turn]
        # A taxi's values are random.
        system_acts.append(
            [act[:3] if act[1] == "Taxi" else [*act[:3], act[3].lower()] for act in acts]
        )
    assert system_acts[0] == system_acts[1] and len(system_acts[0]) > 15


@pytest.mark.skipif("PYTHON37" not in os.environ, reason="needs PYTHON37, which has ConvLab-2")
def test_exported_ppo_runs_in_convlab2_on_python_3_7(checkpoint_stem, tmp_path):
    command = [os.environ["PYTHON37"], "-c", PIPELINE_SCRIPT, checkpoint_stem, "10"]
    environ = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    process = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)
    if "No module named 'torch'" in process.stderr:
        pytest.skip("PYTHON37 has no torch")
    assert process.returncode == 0, process.stderr
    version, _, successes = json.loads(process.stdout.splitlines()[-1])
    # Random weights have no successes. This run was trained on one domain only.
    assert version == [3, 7] and successes >= 2


def test_example_loads_checkpoint_and_prints_only_success(checkpoint_stem, tmp_path):
    require_convlab2_trainer()
    example = (ROOT / "examples/convlab2_ppo.py", "--epochs", 1, "--acts", 20, "--processes", 1)
    process = run_python(*example, "--load", checkpoint_stem, "--no-curriculum", cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    [line] = process.stdout.splitlines()
    assert line.startswith("epoch 0: success ") and line.endswith(" dialogues")
    assert "there is no file" in run_python(*example, "--load", "missing", cwd=tmp_path).stderr
