"""Assigns trials to participants and records their answers, in `talk` and `compare` mode."""

import json
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from convlab_bpl.assistant.assistant import Assistant
from convlab_bpl.assistant.simulated_dialogue import simulate_dialogue
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.study.forms import Message, Preference, Rating
from convlab_bpl.study.goals import decode_goals, find_achievable_goals
from convlab_bpl.study.session import TrialSession
from convlab_bpl.study.storage import VOTES_PER_PAIR, Pairs, StudyFile

MAX_ACTIVE_TRIALS = 200
# After this much inactivity, a trial is no longer active and releases its vote on a pair.
INACTIVITY_TIMEOUT_SECONDS = 1_800


class StudyFullError(Exception):
    """MAX_ACTIVE_TRIALS trials are active, so no other can be assigned."""


class StudyProtocol:
    """Assigns trials to participants, and stores their turns and answers.

    A trial is one goal with one policy (`talk`) or with a pair of policies (`compare`).
    """

    def __init__(
        self, study: StudyFile, envs: Sequence[TaskEnvironment], assistants: Sequence[Assistant]
    ) -> None:
        """Each policy has its own environment and assistant, since their spaces may differ."""
        self._envs, self._assistants = envs, assistants
        self.mode, self._methods = study.design["mode"], study.design["methods"]
        self._random = secrets.SystemRandom()
        self._goals = {env: decode_goals(env.task.ontology, study.design["goals"]) for env in envs}
        # An upgraded study keeps its goals, including those that are not achievable.
        self._goal_indices = find_achievable_goals(envs[0].task, self._goals[envs[0]])
        if self.mode == "compare":
            study.add_pairs(self._simulate_missing_pairs(study.get_pairs()))
        achievable = set(self._goal_indices)
        self._distinct_pairs = {
            (goal, policy): dialogues
            for (goal, policy), dialogues in study.get_pairs().items()
            if goal in achievable and dialogues[0] != dialogues[1]
        }

    def _simulate_missing_pairs(self, stored: Pairs) -> Pairs:
        """Simulate each pair once, so that all its voters read the same dialogues."""
        pairs: dict[tuple[int, int], list[Any]] = {}
        for goal in self._goal_indices:
            if missing := [
                policy for policy in range(1, len(self._assistants)) if (goal, policy) not in stored
            ]:
                reference_dialogue = self._simulate_dialogue(goal, 0)
                pairs |= {
                    (goal, policy): [reference_dialogue, self._simulate_dialogue(goal, policy)]
                    for policy in missing
                }
        return pairs

    def _simulate_dialogue(self, goal: int, policy: int) -> list[tuple[str, str]]:
        assistant = self._assistants[policy]
        arguments = assistant.interface, self._envs[policy], assistant.policy
        turns, _ = simulate_dialogue(*arguments, self._get_goal(goal, policy), goal)
        return [(speaker, text) for speaker, text, _ in turns]

    def assign_trial(self, db: sqlite3.Connection, participant: str) -> sqlite3.Row | None:
        """Return the participant's open trial, or else a new one, or None if none remains."""
        query = "SELECT * FROM trials WHERE participant = ? AND answer IS NULL"
        if trial := db.execute(query, [participant]).fetchone():
            return trial
        assignments = db.execute(
            "SELECT participant, goal, policy, answer IS NULL AS is_active FROM trials "
            "WHERE answer IS NOT NULL OR touched > ?",
            [time.time() - INACTIVITY_TIMEOUT_SECONDS],
        ).fetchall()
        if sum(row["is_active"] for row in assignments) >= MAX_ACTIVE_TRIALS:
            raise StudyFullError("too many people are taking part just now; try again later")
        select = self._select_talk_trial if self.mode == "talk" else self._select_pair
        if (selection := select(assignments, participant)) is None:
            return None
        goal_index, policy = selection
        goal, swapped = self._get_goal(goal_index, 0), self._random.random() < 0.5
        turns = self._distinct_pairs[selection] if self.mode == "compare" else []
        content = {"words": self._assistants[0].interface.describe_goal(goal[0]), "turns": turns}
        row = secrets.token_urlsafe(16), participant, time.time(), goal_index, len(goal[0].domains)
        insert = "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)"
        db.execute(insert, [*row, policy, swapped, json.dumps(content)])
        return db.execute(query, [participant]).fetchone()

    def _select_talk_trial(
        self, assignments: Sequence[sqlite3.Row], participant: str
    ) -> tuple[int, int]:
        """Return the participant's least used goal, and a policy of the least used method."""
        policy_counts = Counter(row["policy"] for row in assignments)
        method_counts = Counter(self._methods[row["policy"]] for row in assignments)
        goal_counts = Counter(
            row["goal"] for row in assignments if row["participant"] == participant
        )
        goal = self._sample_minimum(self._goal_indices, lambda goal: goal_counts[goal])
        policies = range(len(self._assistants))
        return goal, self._sample_minimum(
            policies, lambda policy: (method_counts[self._methods[policy]], policy_counts[policy])
        )

    def _select_pair(
        self, assignments: Sequence[sqlite3.Row], participant: str
    ) -> tuple[int, int] | None:
        """Return the incomplete pair with the most votes that the participant has not had."""
        vote_counts = Counter((row["goal"], row["policy"]) for row in assignments)
        policy_counts = Counter(row["policy"] for row in assignments)
        assigned_pairs = {
            (row["goal"], row["policy"]) for row in assignments if row["participant"] == participant
        }
        open_pairs = [
            pair
            for pair in self._distinct_pairs
            if vote_counts[pair] < VOTES_PER_PAIR and pair not in assigned_pairs
        ]
        return (
            self._sample_minimum(
                open_pairs, lambda pair: (-vote_counts[pair], policy_counts[pair[1]])
            )
            if open_pairs
            else None
        )

    def _sample_minimum(self, options: Sequence[Any], key: Callable[[Any], Any]) -> Any:
        """Return the option with the lowest `key`, with ties broken at random."""
        return min(self._random.sample(options, len(options)), key=key)

    def serialize_trial(self, trial: sqlite3.Row) -> dict[str, Any]:
        """Return the JSON that the browser receives, which must not reveal the policy."""
        content = json.loads(trial["content"])
        fields = {"id": trial["id"], "mode": self.mode, "goal": content["words"]}
        if self.mode == "compare":
            return fields | {"dialogues": content["turns"][:: -1 if trial["swapped"] else 1]}
        return fields | self._open_session(trial).to_json()

    def _open_session(self, trial: sqlite3.Row) -> TrialSession:
        policy = trial["policy"]
        goal, content = self._get_goal(trial["goal"], policy), json.loads(trial["content"])
        return TrialSession(self._assistants[policy], goal, content)

    def _get_goal(self, index: int, policy: int) -> GoalPool:
        return self._goals[self._envs[policy]].take(slice(index, index + 1))

    def process_message(self, db: sqlite3.Connection, trial: sqlite3.Row, message: Message) -> None:
        """Pass a participant's message to the trial's policy, and store it with the reply."""
        if self.mode != "talk":
            raise InputError(f"a message requires mode 'talk', got {self.mode!r}")
        session = self._open_session(trial)
        session.send_message(message)
        update = "UPDATE trials SET content = ?, touched = ? WHERE id = ?"
        db.execute(update, [json.dumps(session.content), time.time(), trial["id"]])

    def record_answer(
        self, db: sqlite3.Connection, trial: sqlite3.Row, form: Rating | Preference
    ) -> None:
        """Close a trial. Left and right are stored as a win or a loss of the first policy."""
        answer = dict(form)
        if isinstance(form, Preference):
            reference_side, other_side = (
                ("right", "left") if trial["swapped"] else ("left", "right")
            )
            results = {reference_side: "win", other_side: "lose", "draw": "draw"}
            answer |= {aspect: results[answer[aspect]] for aspect in ("quality", "success")}
        elif not json.loads(trial["content"])["turns"]:
            raise InputError("a rating requires at least one message, got none")
        elif form.gave_up and form.success:
            raise InputError("gave_up=true requires success=false, got success=true")
        else:
            answer["verdict"] = self._open_session(trial).compute_verdict()
        update = "UPDATE trials SET answer = ?, touched = ? WHERE id = ?"
        db.execute(update, [json.dumps(answer), time.time(), trial["id"]])
