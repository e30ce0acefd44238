"""Every preset, and every combination of a curriculum and a learner."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BIKES, BOOKING_GOAL, compute_scores, record_transcript
from method_helpers import create_trainer, restore_trainer, save_trainer

from convlab_bpl.curricula import CURRICULA
from convlab_bpl.experiment.presets import list_presets
from convlab_bpl.learners import LEARNERS
from convlab_bpl.policies import load_policy, serialize_policy
from convlab_bpl.training.run_directory import RunDirectory

SHORT_PRETRAINING = {"ddq": {"learner.pretraining_steps": 3}, "sdn": {"learner.discovery_steps": 2}}


def uses_ppo(preset):
    return "ppo" in preset or preset == "bpl-relational"


def create_small_trainer(preset, **overrides):
    """Return a trainer for 30 episodes. A DQN preset spends 10 of them on demonstrations."""
    settings = {"dialogues": 30, "dialogues_per_epoch": 5, "training_goals": 50}
    settings["demonstrations"] = 0 if uses_ppo(preset) else 10
    return create_trainer(preset, **settings | SHORT_PRETRAINING.get(preset[:3], {}) | overrides)


def test_presets_cover_both_papers_and_their_baselines(cli):
    expected = {"bpl-ppo", "ppo", "dqn", "sna", "snd", "acl", "sdpl", "vacl", "hrl", "sdn"}
    expected |= {f"bpl-{a}{b}" for a in "atc" for b in ("f", "r", "e", "")}
    expected |= {a + b for a in ("ddq", "wdqn") for b in ("", "-cr", "-cl-rule", "-sdpl")}
    expected |= {f"{a}-{b}" for a in ("ppo", "dqn") for b in ("progress", "plr", "lp", "short")}
    expected |= {"her", "ppo-her", "ppo-convlab2", "ppo-cl-rule", "bpl-relational"}
    assert {preset["name"] for preset in json.loads(cli("presets", "--json")[1])} == expected


@pytest.mark.parametrize("task", ["multiwoz", BIKES], ids=["multiwoz", "bikes"])
@pytest.mark.parametrize("preset", list_presets())
def test_preset_is_reproducible_and_resumes_exactly(preset, task, tmp_path):
    if preset == "bpl-relational" and task == BIKES:
        pytest.skip("only multiwoz has the convlab2 space")
    torch_rng_state = torch.random.get_rng_state()
    reference, stopped, resumed = (create_small_trainer(preset, task=str(task)) for _ in range(3))
    untrained = serialize_policy(reference.policy)
    reference.run_until(30)
    stopped.run_until(20)
    save_trainer(stopped, tmp_path)
    restore_trainer(resumed, tmp_path).run_until(30)
    assert untrained != serialize_policy(reference.policy) == serialize_policy(resumed.policy)
    assert torch.equal(torch_rng_state, torch.random.get_rng_state())


@pytest.fixture(scope="module")
def goal_file(tmp_path_factory):
    goal = {"restaurant": BOOKING_GOAL["restaurant"] | {"reqt": ["phone"]}}
    path = tmp_path_factory.mktemp("goals") / "goals.json"
    path.write_text(json.dumps([goal] * 50))
    return path


@pytest.mark.parametrize("preset", list_presets())
def test_preset_learns_one_goal_and_saved_policy_runs_as_agent(preset, goal_file, tmp_path):
    budget, epoch_size = (3_000, 50) if uses_ppo(preset) else (500, 20)
    trainer = create_trainer(
        preset, goals=goal_file, dialogues=budget, dialogues_per_epoch=epoch_size
    )
    task, pool = trainer.task, trainer.curriculum.pool
    assert compute_scores(task, pool, trainer.policy)["strict_success"] == 0
    trainer.run_until(budget)
    (tmp_path / "policy").write_bytes(serialize_policy(trainer.policy))
    policy = load_policy(tmp_path / "policy", task.features, task.actions)
    assert compute_scores(task, pool, policy)["strict_success"] == 1
    turns, agent = record_transcript(task, pool.take([0]), policy), task.agent(policy)
    assert [agent.reply(acts) for _, acts in turns[:-1:2]] == [acts for _, acts in turns[1::2]]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("curriculum", sorted(CURRICULA.keys() - {"recorded"}))
def test_every_curriculum_trains_with_every_learner(curriculum, learner):
    trainer = create_small_trainer(learner, curriculum=curriculum, curiosity=0.5, dialogues=20)
    trainer.run_until(20)
    assert trainer.curriculum.dialogues + trainer.curriculum.demonstrations == 20
    assert np.isfinite(list(trainer.curriculum.report().values())).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config sdn --set demonstrations=0", "SDN is built on demonstrations"),
        ("--config wdqn --set demonstrations=0", "WDQN is built on demonstrations"),
        ("--config acl --set training_goals=30000", "ACL has an action for each goal"),
        ("--set curriculum=nowhere:Mine", "cannot load the curriculum 'nowhere:Mine'"),
        ("--set learner=json:JSONDecoder", "is not a subclass of Learner"),
        ("--task movie --backend convlab2", "plays multiwoz only"),
    ],
)
def test_invalid_combination_raises_input_error(cli, arguments, message):
    status, _, errors = cli("train", *arguments.split())
    assert status == 2 and message in errors


def test_learned_difficulty_is_exported_and_correlates_with_slot_count(cli):
    cli("train", "--config", "sdpl", "--dialogues", 300, "--set", "evaluations=1", "--out", "run")
    ordering = [json.loads(line) for line in Path("run/ordering.jsonl").read_text().splitlines()]
    difficulties = [entry["difficulty"] for entry in ordering]
    assert len(difficulties) > 120 and difficulties == sorted(difficulties)
    statistics = RunDirectory(Path("run")).read("summary.json")["difficulty"]["slots"]
    assert statistics["correlation"] > 0.2
    assert statistics["thirds"][0] < statistics["thirds"][2]
