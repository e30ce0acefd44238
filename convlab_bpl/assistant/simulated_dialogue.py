"""Renders a dialogue between a policy and the simulated user in English."""

import hashlib

import numpy as np

from convlab_bpl.assistant.proposals import (
    find_single_domain_booking,
    is_taxi_order,
    make_row_booking,
    make_taxi_booking,
)
from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.envs.rollouts import Transcript
from convlab_bpl.envs.seeding import sample_episode_seeds
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.goals import GoalPool
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import Context
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain


def simulate_dialogue(
    interface: EnglishInterface, env: TaskEnvironment, actor: Actor, goal: GoalPool, seed: int
) -> tuple[list[tuple[str, str, list[Act]]], np.void]:
    """Run one episode on `goal`, a pool of one goal.

    Returns:
        The (speaker, text, acts) of each turn, and the `EPISODE_RESULT` record.
    """
    turns: Transcript = []
    seeds = sample_episode_seeds(np.random.default_rng(seed), 1)
    [result] = create_episode_runner(env.create_simulator(), actor)(goal, seeds, [turns])
    # After the system's thanks, a single-domain user only repeats its last turn.
    displayed_turns = turns[:-1] if any(act[0] == "thanks" for act in turns[-2][1][:1]) else turns
    transcriber, transcript = Transcriber(interface.task), []
    for turn in displayed_turns:
        speaker, nlg = turn[0], interface.nlg[turn[0]]
        acts, nlg_acts = transcriber.add_turn(speaker, turn[1])
        # In the text channel, a user's turn has its message.
        text = turn[2]["text"] if len(turn) == 3 else nlg.generate_utterance(nlg_acts)
        transcript.append((speaker, text, acts))
    return transcript, result


class Transcriber:
    """Tracks an act-level dialogue. Bookings are immediate: a simulated user cannot approve."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._bookings: dict[str, Booking] = {}
        self._user_acts: list[Act] = []
        self.context = Context(task, self._bookings)

    def add_turn(self, speaker: str, acts: list[Act]) -> tuple[list[Act], list[Act]]:
        """Return `acts` with references in place of row numbers, and the acts for the NLG."""
        canonical_acts, bookings = list(self.context.canonicalize_acts(acts)), self._bookings
        if speaker == "user":
            self._user_acts += acts
            self.context.track_user_turn(acts)
            return acts, canonical_acts
        self.context.track_system_turn(acts)
        if not isinstance(self._task, MultiDomain):
            booking = find_single_domain_booking(canonical_acts)
            return acts, self._execute_booking(booking) if booking else canonical_acts
        nlg_acts = self._execute_acts(self._task, canonical_acts)
        return [
            [*act[:3], bookings[domain].reference]
            if slot == "ref" and value.isdigit() and domain in bookings
            else act
            for act, (_, domain, slot, value) in zip(acts, canonical_acts, strict=True)
        ], nlg_acts

    def _execute_acts(self, task: MultiDomain, acts: list[Act]) -> list[Act]:
        domains = {domain.name: domain for domain in task.task_data.schema.domains}
        bookings, values = self._bookings, self.context.constraints
        taxis = [
            name
            for name, domain in domains.items()
            if any(is_taxi_order(act, domain) for act in acts)
        ]
        nlg_acts: list[Act] = []
        for name in taxis:
            order = make_taxi_booking(domains[name], values.get(name, {}))
            nlg_acts += (
                [] if order.is_equivalent(bookings.get(name)) else self._execute_booking(order)
            )
        for act in acts:
            intent, name, slot, value = act
            has_row = slot == "ref" and value.isdigit()
            if intent == "cancel":
                bookings.pop(name, None)
            if intent == "book" and has_row:
                slots = values.get(name, {})
                nlg_acts += self._execute_booking(
                    make_row_booking(task, domains[name], int(value), slots)
                )
            elif has_row and name in bookings:
                nlg_acts += bookings[name].to_acts("book")
            elif not (intent == "inform" and name in taxis) or is_taxi_order(act, domains[name]):
                nlg_acts.append(act)
        return nlg_acts

    def _execute_booking(self, booking: Booking) -> list[Act]:
        """Store `booking` under a hash of the user's acts, so that a seed fixes the reference."""
        if not booking.is_equivalent(self._bookings.get(booking.domain)):
            digest = hashlib.sha256(repr((booking.domain, self._user_acts)).encode()).hexdigest()
            self._bookings[booking.domain] = booking._replace(reference=digest[:8].upper())
        return self._bookings[booking.domain].to_acts("book")
