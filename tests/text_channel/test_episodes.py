"""Episodes through the text channel, with an NLU whose errors each test chooses."""

import json
from random import Random

import numpy as np
import pytest
from helpers import BIKES, TOWN, create_pool, create_scripted_policy

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.text import channel as channel_module
from convlab_bpl.envs.text.channel import TextChannel
from convlab_bpl.envs.text.codecs import create_codec
from convlab_bpl.envs.text.error_model import fit_error_model
from convlab_bpl.envs.text.speaker import Message, Speaker
from convlab_bpl.envs.text.written_sentences import WrittenSentences
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.experiment.config import Config
from convlab_bpl.simulation.multi_domain.users.people.behaviors import BEHAVIORS
from convlab_bpl.training.trainer import Trainer

PLAIN_USER = {"name": "people"} | dict.fromkeys(BEHAVIORS, 0)
TABLE = {
    "restaurant": {
        "info": {"name": "prezzo"},
        "book": {"day": "friday", "people": 2, "time": "18:00"},
    }
}
TAXI = {
    "taxi": {
        "info": {"departure": "prezzo", "destination": "nandos", "leaveAt": "18:00"},
        "reqt": ["phone"],
    }
}
QUESTION = {"restaurant": {"info": {"name": "prezzo"}, "reqt": ["phone"]}}


class JSONSpeaker(Speaker):
    """Writes the acts as JSON, with a random number. Read-backs still get a yes in words."""

    def sample_message(self, acts, known_domain, questions, rng):
        return Message(json.dumps([acts, rng.random()]), False)


class JSONNLU:
    """Reads `JSONSpeaker`'s messages, and applies `corrupt(acts, rng)`."""

    def __init__(self, corrupt):
        self.corrupt, self.contexts = corrupt, []

    def parse_utterances(self, texts, contexts):
        self.contexts += contexts
        messages = (json.loads(text) if text[0] == "[" else ([], 0) for text in texts)
        return [self.corrupt(acts, Random(seed)) for acts, seed in messages]


def create_channel(task, corrupt=lambda acts, rng: acts):
    codec = create_codec(task)
    speaker = JSONSpeaker(WrittenSentences("validation", codec.domains), None)
    return TextChannel(speaker, JSONNLU(corrupt), codec)


def replace_once(true_act, *understood_acts):
    """Return a `corrupt` function that misreads the first occurrence of `true_act`."""
    remaining = [true_act]

    def corrupt(acts, rng):
        if remaining and true_act in acts:
            index = acts.index(remaining.pop())
            return [*acts[:index], *understood_acts, *acts[index + 1 :]]
        return acts

    return corrupt


def drop_informs(acts, rng):
    return [
        ["inform", act[1], "none", "none"] if act[0] == "inform" and rng.random() < 0.3 else act
        for act in acts
    ]


def create_plain_expert(simulator):
    return lambda view: simulator.space.get_expert_actions(
        simulator.system_state, view.dialogues, False
    )


def run_episode(task, goal, channel):
    simulator, transcript = task.create_simulator(channel, PLAIN_USER), []
    goals = create_pool(task, goal)
    run_episodes = create_episode_runner(simulator, create_plain_expert(simulator))
    [result] = run_episodes(goals, np.array([[1, 1]]), [transcript])
    return result, transcript


def list_read_backs(transcript, slot):
    return [
        act[3]
        for turn in transcript
        for act in turn[1]
        if act[0] == "confirm_book" and act[2] == slot
    ]


def evaluate(env, channel, goal_count=200):
    simulator = env.create_simulator(channel=channel)
    policy = create_plain_expert(simulator) if env.task.is_multi_binary else get_expert_actions
    goals = env.goals.iterate_validation_goals(goal_count)
    return evaluate_policy(env.task, create_episode_runner(simulator, policy), goals, 100)


def test_booking_follows_its_read_back_and_the_turn_counts(multiwoz):
    result, transcript = run_episode(multiwoz, TABLE, create_channel(multiwoz))
    intents = [acts[-1][0] for speaker, acts, *_ in transcript if speaker == "system"]
    assert intents == ["recommend", "confirm_book", "book"]
    assert result["strict_success"]
    assert (result["acts"], result["transactions"], result["misread_turns"]) == (3, 1, 0)


@pytest.mark.parametrize(
    ("goal", "slot", "true_value", "wrong_value"),
    [(TABLE, "people", "2", "3"), (TAXI, "leaveAt", "18:00", "08:00")],
)
def test_misread_value_is_corrected_before_the_transaction(
    multiwoz, goal, slot, true_value, wrong_value
):
    prefix = ["inform", *goal, slot]
    corrupt = replace_once([*prefix, true_value], [*prefix, wrong_value])
    result, transcript = run_episode(multiwoz, goal, create_channel(multiwoz, corrupt))
    assert list_read_backs(transcript, slot)[:2] == [wrong_value, true_value]
    assert [["negate", "general", "none", "none"], [*prefix, true_value]] in [
        turn[1][:2] for turn in transcript
    ]
    assert result["strict_success"]
    assert (result["rejected_transactions"], result["transactions"]) == (1, 1)
    assert (result["misread_turns"], result["wrong_bookings"]) == (1, 0)


def test_no_that_passes_for_a_yes_is_a_wrong_booking(multiwoz, monkeypatch):
    monkeypatch.setattr(channel_module, "is_approval", lambda *arguments: True)
    prefix = ["inform", "restaurant", "people"]
    corrupt = replace_once([*prefix, "2"], [*prefix, "3"])
    result, _ = run_episode(multiwoz, TABLE, create_channel(multiwoz, corrupt))
    assert result["wrong_bookings"] == 1
    assert not result["strict_success"]


def test_route_that_was_misread_after_the_order_is_no_wrong_booking(multiwoz):
    route = [["inform", "taxi", "destination", "cote"], ["inform", "taxi", "notbook", "none"]]
    name = ["inform", "restaurant", "name", "prezzo"]
    channel = create_channel(multiwoz, replace_once(name, *route, name))
    goal = TAXI | QUESTION | {"domain_ordering": ["taxi", "restaurant"]}
    result, transcript = run_episode(multiwoz, goal, channel)
    assert "cote" not in list_read_backs(transcript, "destination")
    assert (result["transactions"], result["wrong_bookings"]) == (1, 0)
    assert result["strict_success"]


def test_unrequested_booking_is_refused_and_not_proposed_again(multiwoz):
    name = ["inform", "restaurant", "name", "prezzo"]
    booking = [["inform", "restaurant", s, str(v)] for s, v in TABLE["restaurant"]["book"].items()]
    channel = create_channel(multiwoz, replace_once(name, name, *booking))
    result, transcript = run_episode(multiwoz, QUESTION, channel)
    assert list_read_backs(transcript, "name") == ["prezzo"]
    assert result["strict_success"]
    assert (result["rejected_transactions"], result["transactions"]) == (1, 0)


@pytest.mark.parametrize(
    ("reading", "question"),
    [([], "not_understood"), ([["unclear", "restaurant", "name", "prezzo|nandos"]], "unclear")],
)
def test_unclear_message_gets_a_question_before_the_policy_acts(multiwoz, reading, question):
    corrupt = replace_once(["inform", "restaurant", "name", "prezzo"], *reading)
    result, transcript = run_episode(multiwoz, QUESTION, create_channel(multiwoz, corrupt))
    assert [turn[1][0][0] for turn in transcript if turn[0] == "system"] == [
        question,
        "recommend",
        "inform",
    ]
    assert (result["acts"], result["clarifications"], result["misread_turns"]) == (3, 1, 0)


def test_context_has_what_was_understood_and_not_the_goal(multiwoz):
    prefix = ["inform", "restaurant", "name"]
    channel = create_channel(multiwoz, replace_once([*prefix, "prezzo"], [*prefix, "nandos"]))
    run_episode(multiwoz, QUESTION, channel)
    first, second = channel.nlu.contexts[:2]
    assert (first.domain, first.constraints, first.system_acts) == ("", {}, [])
    assert second.domain == "restaurant"
    assert second.constraints == second.offers == {"restaurant": {"name": "nandos"}}


@pytest.mark.parametrize("task", ["multiwoz", TOWN, TOWN.parents[1] / "clinic/clinic.toml", BIKES])
def test_perfect_nlu_loses_nothing(task):
    env = TaskEnvironment(EnvironmentSettings(task=str(task), channel="text"))
    result = evaluate(env, create_channel(env.task), 60)
    assert result["strict_success"] == result["ceiling"]
    counts = result["text"]
    assert (
        counts["misread_turns"] == counts["rejected_transactions"] == counts["wrong_bookings"] == 0
    )
    assert counts["transactions"] > 20


def test_random_errors_cause_failures_but_no_wrong_booking():
    env = TaskEnvironment(EnvironmentSettings(channel="text"))
    values = {}
    for domain, slot, value in env.task.iter_known_values():
        values.setdefault((domain, slot), []).append(value)

    def corrupt(acts, rng):
        return [
            [*act[:3], rng.choice(values.get(tuple(act[1:3]), act[3:]))]
            if act[0] == "inform" and rng.random() < 0.3
            else act
            for act in acts
        ]

    result = evaluate(env, create_channel(env.task, corrupt), 200)
    assert result["text"]["rejected_transactions"] > 50
    assert result["text"]["wrong_bookings"] == 0
    assert result["failures"][0]["cause"].startswith("NLU error, then ")


@pytest.mark.parametrize("task", [TOWN, BIKES])
def test_error_model_reproduces_the_channel(task):
    env = TaskEnvironment(EnvironmentSettings(task=str(task), channel="text"))
    channel = create_channel(env.task, drop_informs)
    model = fit_error_model(
        channel,
        lambda observer: env.create_simulator(channel=observer),
        env.goals.iterate_validation_goals(80),
    )
    expected, actual, clean = (
        evaluate(env, c, 120) for c in (channel, model, create_channel(env.task))
    )
    score = "turns" if env.task.is_multi_binary else "strict_success"
    assert abs(actual[score] - expected[score]) < abs(clean[score] - expected[score]) / 3


def test_episode_is_the_same_in_any_batch():
    env = TaskEnvironment(EnvironmentSettings(task=str(TOWN), channel="text", nlu="rules"))
    simulator = env.create_simulator(channel=env.get_channel("validation"))
    run_episodes = create_episode_runner(simulator, get_expert_actions)
    [goals], seeds = env.goals.iterate_validation_goals(8), np.arange(1, 17).reshape(8, 2) * 10**7
    transcripts, reordered, indices = [[] for _ in range(8)], [[], []], np.array([6, 2])
    run_episodes(goals, seeds, transcripts)
    run_episodes(goals.take(indices), seeds[indices], reordered)
    assert reordered == [transcripts[6], transcripts[2]]


def test_inform_cost_charges_each_needless_slot_once():
    rewards = []
    for inform_cost in (0, 2):
        config = Config.load(
            inform_cost=inform_cost, act_cost=0, user=PLAIN_USER, training_goals=100
        )
        trainer = Trainer(config, TaskEnvironment(config))
        trainer.curriculum.pool = create_pool(trainer.task, QUESTION)
        policy = create_scripted_policy(
            trainer.task, "inform_address", "inform_address+inform_postcode", "answer"
        )
        assignments = trainer.curriculum.entire(np.array([0]))
        outcomes = trainer._apply_shaping(trainer._collect_rollouts(policy, assignments))
        rewards.append(outcomes.transitions.reward)
    assert (rewards[0] - rewards[1]).tolist() == [2, 2, 0]
