"""The text channel through `train`, `evaluate` and Gymnasium."""

import json
import shutil
import zipfile
from random import Random

import gymnasium
import pytest
from helpers import BIKES, TOWN

import convlab_bpl.gym  # noqa: F401
from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.text.corpus_sentences import MIN_TEMPLATE_COUNT
from convlab_bpl.envs.text.factory import TextChannelFactory
from convlab_bpl.errors import InputError
from convlab_bpl.experiment import run
from convlab_bpl.experiment.config import Config
from convlab_bpl.training.trainer import Trainer

SHORT_RUN = {
    "channel": "text",
    "nlu": "rules",
    "seed": 100,
    "dialogues": 1_024,
    "evaluations": 2,
    "error_model_dialogues": 10,
    "validation_goals": 50,
    "test_goals": 5,
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--channel text --user agenda", "requires user='people'"),
        ("--channel text --user mixed", "got user='mixed'"),
        ("--channel text --slot-error 0.1", "requires slot_error=0"),
        ("--channel text --space convlab2", "requires space='summary'"),
        ("--channel text --backend convlab2", "requires backend='builtin'"),
        ("--nlu rules", "nlu='rules' requires channel='text'"),
        ("--channel speech", "'acts' or 'text'"),
    ],
)
@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_unsupported_combination_is_refused(cli, command, arguments, message):
    status, _, error = cli(command, *arguments.split())
    assert status == 2
    assert message in error


def test_evaluate_reports_the_nlu_the_sentences_and_both_readings(cli):
    arguments = ["evaluate", "random", "--task", TOWN, "--channel", "text", "--nlu", "rules"]
    arguments += ["--dialogues", 10, "--failures", 1]
    result = json.loads(cli(*arguments, "--json")[1])
    assert (result["user"]["name"], result["nlu"]) == ("people", "rules")
    assert (result["sentences"]["source"], result["sentences"]["split"]) == (
        "model-written",
        "test",
    )
    _, _, message = result["failed_dialogues"][0]["turns"][0]
    output = cli(*arguments)[1]
    for text in (
        message["text"],
        "true acts",
        "understood acts",
        "misread turns",
        "wrong bookings",
    ):
        assert text in output


def test_resumed_run_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    config = Config.load(task=str(TOWN), **SHORT_RUN)
    expected = run.train(config, tmp_path / "expected")

    def interrupt(dialogue_count, metrics):
        if dialogue_count > 700:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(config, tmp_path / "resumed", progress=interrupt)
    with monkeypatch.context() as patch:
        hashes = {"nlu": "0" * 64, "sentences.toml": "0" * 64}
        patch.setattr(TextChannelFactory, "get_hashes", lambda self: hashes)
        with pytest.raises(InputError, match=r"nlu has changed.*sentences\.toml has changed"):
            run.train(config, tmp_path / "resumed", resume=True)
    resumed = run.train(config, tmp_path / "resumed", resume=True)
    assert (resumed.path / "policy.safetensors").read_bytes() == (
        expected.path / "policy.safetensors"
    ).read_bytes()
    assert resumed.read("summary.json")["text"] == expected.read("summary.json")["text"]


@pytest.mark.parametrize(("error_model_dialogues", "uses_nlu"), [(5, False), (0, True)])
def test_single_domain_task_trains_with_or_without_the_error_model(error_model_dialogues, uses_nlu):
    overrides = {"error_model_dialogues": error_model_dialogues, "dialogues": 4}
    config = Config.load("dqn", task=str(BIKES), **SHORT_RUN | overrides, demonstrations=0)
    trainer = Trainer(config, TaskEnvironment(config))
    trainer.run_until(4)
    assert trainer.simulator.channel_state["messages"].any() == uses_nlu


def test_inform_cost_requires_a_multi_domain_task(cli):
    status, _, error = cli("train", "--task", BIKES, "--set", "inform_cost=1")
    assert status == 2
    assert "inform_cost must be 0" in error


def test_gymnasium_environment_reads_sentences():
    env = gymnasium.make("convlab_bpl/Dialogue-v0", task=str(TOWN), channel="text", nlu="rules")
    observation, _ = env.reset(seed=100)
    assert observation[:3].sum() == 1  # the first sentence has selected a domain


def test_each_split_takes_its_sentences_from_its_own_corpus_file(multiwoz, tmp_path):
    data_directory = shutil.copytree(DATASETS["multiwoz"].cache_directory, tmp_path / "data")
    texts = {"val": "A taxi would help .", "test": "I need a taxi ."}
    for split, text in texts.items():
        user = {"text": text, "dialog_act": {"Taxi-Inform": [["none", "none"]]}, "span_info": []}
        log = [user, {"text": "", "dialog_act": {}, "metadata": {}}] * MIN_TEMPLATE_COUNT
        with zipfile.ZipFile(data_directory / f"{split}.json.zip", "w") as archive:
            archive.writestr(f"{split}.json", json.dumps({"A1": {"goal": {}, "log": log}}))
    env = TaskEnvironment(Config.load(data=data_directory, channel="text", nlu="rules"))
    channels = env.create_training_channel(0), env.create_simulator().channel
    acts = [["inform", "taxi", "none", "none"]]
    assert [channel.speaker.sample_message(acts, "", [], Random(0)) for channel in channels] == [
        ("A taxi would help.", True),
        ("I need a taxi.", True),
    ]
    assert {"val.json.zip", "test.json.zip", "nlu", "sentences.toml"} <= env.input_hashes.keys()
    assert env.describe_channel()["sentences"]["source"] == "corpus and model-written"
