"""Training in ConvLab-2's space, and checkpoint import and export, without ConvLab-2."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    TWO_PHONES,
    collect_outcomes,
    compute_scores,
    create_pool,
    create_scripted_policy,
    create_trainer,
)
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.assistant.simulated_dialogue import simulate_dialogue
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.learners.ppo.goal_progress import compute_goal_progress
from convlab_bpl.learners.ppo.learner import PPO
from convlab_bpl.policies import load_policy, serialize_policy
from convlab_bpl.policies.files import read_training_settings
from convlab_bpl.policies.mlp import forward
from convlab_bpl.server.endpoint import Endpoint
from convlab_bpl.study.app import create_study_app
from convlab_bpl.tasks import open_task
from convlab_bpl.training.provenance import collect_run_provenance
from convlab_bpl.training.run_directory import RunDirectory


@pytest.fixture(scope="module")
def task():
    return open_task("multiwoz", space="convlab2")


def evaluate_json(cli, *arguments):
    status, stdout, stderr = cli("evaluate", *arguments, "--dialogues", 200, "--json")
    assert status == 0, stderr
    return json.loads(stdout)


def test_space_table_applies_and_config_file_overrides_it(empty_directory):
    Path("custom.toml").write_text(
        'extends = "bpl-ppo"\nlearner.hidden = 7\n[spaces.convlab2]\ndialogues = 99'
    )
    preset_config, custom_config = (
        Config.load(name, space="convlab2") for name in ("bpl-ppo", "custom.toml")
    )
    assert (preset_config.space, preset_config.learner["hidden"]) == ("convlab2", [100, 100])
    assert (
        custom_config.dialogues,
        custom_config.learner["hidden"],
        custom_config.learner["discount"],
    ) == (99, 7, 0.975)
    assert Config.load("custom.toml").dialogues == Config.load().dialogues
    assert Config.load("custom.toml", space="convlab2", dialogues=5).dialogues == 5


@pytest.mark.parametrize("preset", ["dqn", "ddq-sdpl", "sdn", "her"])
def test_discrete_learner_uses_convlab2_500_and_its_budget(preset):
    config = Config.load(preset, space="convlab2")
    assert (config.space, config.dialogues) == ("convlab2-500", 1_620)


def test_ppo_learns_from_scratch_and_succeeds_without_mask(cli, trained_in_convlab2):
    masked = evaluate_json(cli, trained_in_convlab2)
    unmasked = evaluate_json(cli, trained_in_convlab2, "--set", "mask=false")
    assert (masked["mask"], unmasked["mask"]) == (True, False)
    assert min(masked["success"], unmasked["success"]) > 0.7
    random_result = evaluate_json(cli, "random", "--space", "convlab2", "--domains", 1)
    # Random actions achieve many police, hospital and taxi goals, which need no search.
    for domain in ("attraction", "hotel", "restaurant"):
        assert random_result["by_domain"][domain]["strict_success"] < 0.3
        assert masked["by_domain"][domain]["strict_success"] > 0.7


def test_imitation_succeeds_and_ppo_retains_it():
    overrides = {"demonstrations": 300, "training_goals": 300, "learner.imitation_steps": 200}
    trainer = create_trainer("ppo", space="convlab2", domains=1, **overrides)
    assert compute_scores(trainer.task, trainer.curriculum.pool, trainer.policy)["success"] == 0
    trainer.run_epoch()
    assert (trainer.dialogues, trainer.epochs) == (300, 0)
    assert compute_scores(trainer.task, trainer.curriculum.pool, trainer.policy)["success"] > 0.85
    trainer.run_until(800)
    assert compute_scores(trainer.task, trainer.curriculum.pool, trainer.policy)["success"] > 0.85


def test_task_is_picklable(task):
    assert pickle.loads(pickle.dumps(task)).actions == task.actions


def test_numba_updater_resumes_exactly(tmp_path):
    overrides = {"dialogues": 60, "dialogues_per_epoch": 10, "training_goals": 50}
    uninterrupted, interrupted, resumed = (
        create_trainer("bpl-ppo", space="convlab2", **overrides) for _ in range(3)
    )
    uninterrupted.run_until(60)
    interrupted.run_until(30)
    RunDirectory(tmp_path).write_checkpoint({"trainer": interrupted.state_dict()})
    resumed.load_state_dict(RunDirectory(tmp_path).read_checkpoint(resumed)["trainer"])
    resumed.run_until(60)
    assert (
        serialize_policy(interrupted.policy)
        != serialize_policy(uninterrupted.policy)
        == serialize_policy(resumed.policy)
    )


def test_goal_progress_counts_unachieved_slots_before_each_step(task):
    turns = ["general-reqmore-none-none", "Restaurant-Inform-Phone-1", "Hotel-Inform-Phone-1"]
    outcomes = collect_outcomes(
        task, create_pool(task, TWO_PHONES), create_scripted_policy(task, *turns)
    )
    *_, domains, slots, steps, success_rewards = compute_goal_progress(
        outcomes, task.create_setup(1, 1)
    ).T
    # The name is informed after step 0. Step 1 answers a request, and the area is informed.
    assert (10 * slots).round().tolist() == [4, 3, 1]
    assert (2 * domains).tolist() == [2, 2, 1]
    assert (10 * steps).round().tolist() == [0, 1, 2] and set(success_rewards) == {2}


@pytest.mark.parametrize(("answer_step", "expected"), [(0, [0, 1, 1]), (1, [0, 0, 0])])
def test_goal_progress_flags_an_answer_before_a_constraint(task, answer_step, expected):
    """The name is achieved after step 0, and the phone request is answered in `answer_step`."""
    turns = ["general-reqmore-none-none", "Restaurant-Inform-Phone-1", "Hotel-Inform-Phone-1"]
    outcomes = collect_outcomes(
        task, create_pool(task, TWO_PHONES), create_scripted_policy(task, *turns)
    )
    outcomes.met[answer_step] |= outcomes.met[1] & outcomes.requests[0]
    assert compute_goal_progress(outcomes, task.create_setup(1, 1))[:, -5].tolist() == expected


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3))
def test_policy_logits_match_learner_at_any_depth(bikes, hidden):
    rng = np.random.default_rng(0)
    learner = PPO(PPO.Settings(hidden=hidden), bikes.create_setup(10, 1), rng)
    learner.model.slot_weights.weights.data.copy_(torch.linspace(-1, 1, 10))
    features = torch.from_numpy(rng.random((3, len(bikes.features)), np.float32))
    expected = learner.model.network(features)[:, :-1] + learner.model.slot_weights.compute_logits(
        features
    )
    logits = learner.policy().scores(features.numpy())
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-5)


def test_export_matches_convlab2_state_dict(cli, task, trained_in_convlab2):
    status, stdout, _ = cli("export", trained_in_convlab2, "--out", "save")
    assert status == 0 and f"PPO().load('{Path('save/best').resolve()}')" in stdout
    assert (
        not Path("save/best_ppo.pol.mdl").read_bytes().startswith(b"PK")
    )  # not a zip, for old torch
    upstream, linear, relu = torch.nn.Module(), torch.nn.Linear, torch.nn.ReLU()
    upstream.net = torch.nn.Sequential(
        linear(340, 100), relu, linear(100, 100), relu, linear(100, 209)
    )
    upstream.load_state_dict(torch.load("save/best_ppo.pol.mdl"))
    policy, features = load_policy(trained_in_convlab2, task.features, task.actions), torch.eye(340)
    logits = forward(policy.layers, features.numpy())
    np.testing.assert_allclose(upstream.net(features).detach(), logits, atol=1e-4)

    exported_result = evaluate_json(cli, "convlab2:ppo=save/best", "--domains", 1)
    original_result = evaluate_json(cli, trained_in_convlab2, "--set", "mask=false")
    assert exported_result["backend"] == "builtin" and not exported_result["held_out"]
    assert [exported_result[name] for name in ("reward", "failures")] == [
        original_result["reward"],
        original_result["failures"],
    ]
    status, _, stderr = cli("export", trained_in_convlab2, "--out", "save")
    assert status == 2 and "never overwritten" in stderr


def test_training_starts_from_convlab2_checkpoint(cli, trained_in_convlab2):
    cli("export", trained_in_convlab2, "--out", "save")
    command = ("train", "--space", "convlab2", "--domains", 1, "--dialogues", 10)
    command += ("--set", "initial_policy=convlab2:ppo=save/best", "--set", "evaluations=1")
    command += ("--set", "validation_goals=200", "--set", "test_goals=5")
    assert cli(*command, "--out", "run")[0] == 0
    run = RunDirectory(Path("run"))
    assert run.metrics()[0]["success"] > 0.7
    assert run.read_config().initial_policy == f"convlab2:ppo={Path('save/best').resolve()}"
    status, _, stderr = cli(*command, "--set", "learner.hidden=100")
    assert status == 2 and "needs learner.hidden = [100, 100]" in stderr
    status, _, stderr = cli("train", *command[3:])
    assert status == 2 and "acts in the space convlab2 only" in stderr


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("dqn", {"learner.hidden": [50, 50], "mask": False}, None),
        ("ppo", {"space": "summary"}, "trained with --space convlab2"),
    ],
)
def test_export_requires_a_convlab2_space(cli, data_with_combinations, preset, overrides, message):
    overrides = {
        "space": "convlab2",
        "data": data_with_combinations,
        "training_goals": 5,
    } | overrides
    trainer = create_trainer(preset, **overrides)
    config, run = trainer.config, RunDirectory(Path("run"))
    run.write_config(config, collect_run_provenance(config, {}))
    run.write_file(
        "policy.safetensors", serialize_policy(trainer.policy, config.space, config.mask)
    )
    status, _, stderr = cli("export", "run", "--out", "save")
    if message:
        assert status == 2 and message in stderr and not Path("save").exists()
    else:
        overrides["initial_policy"] = "convlab2:dqn=save/best"
        reloaded = create_trainer(preset, seed=1, **overrides)
        assert serialize_policy(reloaded.policy) == serialize_policy(trainer.policy)
        assert np.array_equal(reloaded.learner.q.target_weights, trainer.learner.q.weights)


@pytest.mark.parametrize("content", [[1, 2], {"net.0.weight": "text"}, {"net": torch.zeros(1)}])
def test_invalid_convlab2_checkpoint_is_rejected(cli, content):
    torch.save(content, "invalid.pol.mdl")
    status, _, stderr = cli("evaluate", "convlab2:mle=invalid")
    assert status == 2 and "does not hold weights of convlab2:mle" in stderr


def test_policy_file_selects_its_space_in_a_comparison(cli, trained, trained_in_convlab2):
    shutil.copy(trained_in_convlab2 / "policy.safetensors", "copy.safetensors")
    results = compare([trained, "copy.safetensors", "rule"], 50, domains=1)
    assert [result["space"] for result in results] == ["summary", "convlab2", "summary"]
    stdout = cli("evaluate", trained, "copy.safetensors", "--dialogues", 5)[1]
    assert "copy.safetensors plays in the convlab2 space." in stdout


def test_policy_file_cannot_name_a_module_to_import(task, trained_in_convlab2, tmp_path):
    policy = load_policy(trained_in_convlab2, task.features, task.actions)
    (tmp_path / "policy").write_bytes(serialize_policy(policy, "custom:Space"))
    assert read_training_settings(tmp_path / "policy") == {"mask": True}


def test_simulated_dialogue_can_end_with_an_empty_turn(task):
    env = TaskEnvironment(Config.load(space="convlab2"))
    goal, interface = create_pool(task, TWO_PHONES), EnglishInterface(env.task)
    turns, _ = simulate_dialogue(interface, env, lambda view: view.allowed & False, goal, 0)
    assert turns[-2][::2] == ("system", []) and len(turns) == 41


def test_study_compares_policies_of_two_spaces(trained, trained_in_convlab2, tmp_path):
    policies = [str(trained), str(trained_in_convlab2)]
    endpoint = Endpoint.from_options("127.0.0.1", 80, None)
    client = create_study_app(policies, "compare", tmp_path, endpoint).test_client()
    left, right = client.post("/trial", json={"participant": "a" * 32}).json["dialogues"]
    assert left[0] == right[0] and left != right
