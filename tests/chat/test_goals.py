"""End-to-end dialogues in English on the study's goals."""

import pytest
from participant import Participant, load_templates

from convlab_bpl.data.multiwoz import load_data
from convlab_bpl.envs.seeding import EVALUATION_SEED
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.experiment.comparison import open_environment
from convlab_bpl.language.nlu.concepts import WORD_LISTS
from convlab_bpl.language.nlu.slots import Statement
from convlab_bpl.study.goals import GOAL_COUNT


@pytest.fixture(scope="module")
def run_participants(interface, trained):
    env, tables = open_environment([str(trained)]), load_data(None).tables
    goals = next(env.goals.iterate_test_goals(GOAL_COUNT, EVALUATION_SEED))
    actor = load_named_policy(str(trained), interface.task)

    def run_dialogues(name, count=GOAL_COUNT):
        templates = load_templates(name)
        return [
            Participant(interface, actor, tables, templates, goals[index], index)
            for index in range(count)
        ]

    return run_dialogues


@pytest.mark.parametrize("name", ["basic", "varied"])
def test_default_policy_completes_goals_typed_one_slot_per_message(run_participants, name):
    participants = run_participants(name)
    failure_logs = [
        "\n".join(participant.failures + participant.log)
        for participant in participants
        if participant.failures
    ]
    print(f"{name}: {GOAL_COUNT - len(failure_logs)} of {GOAL_COUNT} goals served")
    assert [participant.log for participant in participants if participant.wrong_bookings] == []
    assert len(failure_logs) <= 3, "\n\n".join(failure_logs)


def test_participant_detects_nlu_that_ignores_negation(run_participants, monkeypatch):
    monkeypatch.setattr("convlab_bpl.language.nlu.statements.make_statement", ignore_role)
    monkeypatch.setitem(WORD_LISTS, "corrections", frozenset())
    assert any(participant.wrong_bookings for participant in run_participants("basic", 30))


def ignore_role(entries, values, *_):
    return Statement(entries, values)


def test_varied_and_basic_templates_are_disjoint():
    basic, varied = (
        {
            text
            for section in ("opening", "constraint", "question")
            for texts in templates[section].values()
            for text in texts
        }
        | {*templates["correction"], *templates["retry"]}
        for templates in map(load_templates, ("basic", "varied"))
    )
    assert len(varied) > 100 and not basic & varied
