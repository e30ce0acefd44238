"""Runs a conversation on standard input and output."""

import json
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import TextIO

from convlab_bpl.assistant.assistant import Assistant
from convlab_bpl.assistant.session import Reply, Session
from convlab_bpl.assistant.simulated_dialogue import simulate_dialogue
from convlab_bpl.core.act_format import format_acts
from convlab_bpl.dialogues import Actor
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Goal
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.language.nlg.words import format_sentence


def run_chat(assistant: Assistant, example_goal: Goal) -> None:
    """Answer each line of standard input, until /quit or EOF."""
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (enables line editing in `input`)
    print("Type English, or acts such as inform(slot=value). /new starts over, /quit ends.")
    print("A goal to try:", *assistant.interface.describe_goal(example_goal), sep="\n  ")
    session = assistant.create_session()
    with suppress(EOFError):
        while (text := input("you: ").strip()) != "/quit":
            if text and text != "/new":
                _print_reply(assistant.interface, _send_message(session, text))
            if text == "/new" or not session.remaining_turns:
                print("--- a new dialogue ---")
                session = assistant.create_session()


def run_json_chat(assistant: Assistant, output: TextIO) -> None:
    """Print one JSON object to `output` for each line of standard input, except /new and /quit."""
    session = assistant.create_session()
    for text in takewhile(lambda text: text != "/quit", map(str.strip, sys.stdin)):
        if text == "/new":
            session = assistant.create_session()
        else:
            print(json.dumps(_send_message(session, text).to_dict()), file=output, flush=True)


def _send_message(session: Session, text: str) -> Reply:
    """Answer `text`. An invalid message counts as not understood, and the reply has the error."""
    try:
        return session.send_message(text)
    except InputError as error:
        reply = session.send_message("")
        return replace(reply, text=f"{format_sentence(str(error))} {reply.text}")


def _print_reply(interface: EnglishInterface, reply: Reply) -> None:
    print(f"  understood: {interface.describe_user_acts(reply.user_acts) or 'nothing'}")
    if reply.user_acts:
        print(f"  acts: {format_acts(reply.user_acts)}")
    print(f"system: {reply.text}\n  acts: {format_acts(reply.system_acts)}")


def print_simulated_dialogue(env: TaskEnvironment, actor: Actor, seed: int) -> None:
    """Print one dialogue with the simulated user: its goal, its turns and its outcome."""
    interface = EnglishInterface(env.task)
    goal = next(env.goals.iterate_test_goals(seed + 1, seed)).take(slice(-1, None))
    turns, result = simulate_dialogue(interface, env, actor, goal, seed)
    print("Goal:", *interface.describe_goal(goal[0]), sep="\n  ")
    for speaker, text, acts in turns:
        print(f"{speaker}: {text}\n  acts: {format_acts(acts)}")
    cause = env.task.causes[result["cause"]]
    print("Success." if result["strict_success"] else f"Failure: {cause}.")
