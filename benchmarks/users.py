"""Trains policies with each simulated user, tests them with each, and prints Markdown tables.

python benchmarks/users.py OUT [--seeds N] [--only REGEX]

It needs ConvLab-3 on PYTHONPATH. Results are cached in OUT, so it resumes. `--only` selects the
runs to add, by names such as `convlab2-bpl-ppo-people-seed0`. The tables have all cached runs.
"""

import argparse
import json
import logging
import re
from contextlib import chdir
from functools import cache
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import convlab3
from scripted_convlab2 import select_scripted_actions

from convlab_bpl import Config, compare, load_policy, open_task, train
from convlab_bpl.convlab3 import BPLPolicy
from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.simulation.multi_domain.users.people.behaviors import BEHAVIORS

METHODS = (("summary", "bpl-ppo"), ("convlab2", "bpl-ppo"), ("convlab2", "bpl-relational"))
USERS = {"agenda": "agenda", "people": "people", "convlab3": "convlab3_user:ConvLab3User"}
# The summary space converges long before its preset's budget, and ConvLab-3's user is slow.
OVERRIDES = {"summary": {"dialogues": 20_000}, "convlab2": {}}
PIPELINE_EPISODE_COUNT = 200
# Each variant of `people` lacks these behaviors. `corrects` and `impatient` only react to errors.
UNSERVABLE = ("cancels", "asks_reference")
DISABLED_BEHAVIORS = {
    "people": (),
    "no cancels": UNSERVABLE[:1],
    "nor asks_reference": UNSERVABLE,
    "nor two_domains": (*UNSERVABLE, "two_domains"),
    "no behavior": [name for name in BEHAVIORS if name not in ("corrects", "impatient")],
}
VARIANTS = {
    label: {"name": "people"} | dict.fromkeys(names, 0)
    for label, names in DISABLED_BEHAVIORS.items()
}


class UnservableCounter:
    """Runs a summary-space policy, and counts the requests that ConvLab-2's acts cannot serve."""

    needs_acts = True

    def __init__(self, policy):
        self.policy, self.cancellations, self.references = policy, set(), set()

    def reset_episodes(self, episode_ids):
        pass

    def select_actions(self, episode_ids, observations, action_masks, turns):
        for episode_id, (_, acts) in zip(episode_ids, turns, strict=True):
            if any(intent == "Cancel" for intent, *_ in acts):
                self.cancellations.add(episode_id)
            # Alone, the request follows the booking. The only act with a hotel's reference books.
            if [act[:3] for act in acts if act[1] == "Hotel"] == [["Request", "Hotel", "Ref"]]:
                self.references.add(episode_id)
        return self.policy.select_actions(observations, action_masks)


def count_unservable(run, episode_count=10_000):
    task = open_task("multiwoz")
    counter = UnservableCounter(load_policy(run, task.features, task.actions))
    compare(counter, episode_count, user="people")
    groups = {"cancellation": counter.cancellations, "hotel reference": counter.references}
    groups["either"] = counter.cancellations | counter.references
    return {name: len(episodes) / episode_count for name, episodes in groups.items()}


def score_policy(policy, users, **settings):
    results = {
        label: compare(policy, user=u, threads=1, **settings)[0] for label, u in users.items()
    }
    names = "strict_success", "success", "inform_f1"
    return {label: {name: result[name] for name in names} for label, result in results.items()}


@cache
def get_pipeline_user():
    convlab3.policy_agenda_multiwoz.random = convlab3.GlobalRandom()
    return convlab3.RulePolicy(character="usr")


def score_in_pipeline(run):
    """Score `run` as benchmarks/convlab3.py does, with ConvLab-3's goals, tracker and evaluator."""
    policy = BPLPolicy.from_pretrained(run)
    with TemporaryDirectory() as directory, chdir(directory):  # for the tracker's logs
        scores = convlab3.evaluate_policy(policy, get_pipeline_user(), PIPELINE_EPISODE_COUNT)
    return {"pipeline": {"strict_success": scores["strict"], "success": scores["success"]}}


def train_and_score(directory, space, preset, user, seed):
    settings = {"space": space, "user": USERS[user], "seed": seed, "evaluations": 1}
    config = Config.load(preset, **settings, **OVERRIDES[space])
    run = train(config, directory, resume=True, threads=1).path
    users = USERS | (VARIANTS if space == "convlab2" and user != "convlab3" else {})
    return score_policy(run, users) | score_in_pipeline(run)


def compute_once(path, function, *arguments, **settings):
    if not path.exists():
        write_atomically(path, json.dumps(function(*arguments, **settings)).encode())
    return json.loads(path.read_text())


def print_table(rows, columns, metric):
    print(f"\n| {metric} | Seeds | {' | '.join(columns)} |\n|---|--:|{'--:|' * len(columns)}")
    for label, results in rows.items():
        if results and all(column in results[0] for column in columns):
            scores = ([result[column][metric] for result in results] for column in columns)
            cells = (f"{mean(s):.3f}" + f" ({min(s):.3f})" * (len(s) > 1) for s in scores)
            print(f"| {label} | {len(results)} | {' | '.join(cells)} |")


def run_benchmark(out, seed_count, pattern):
    for seed, (space, preset), user in product(range(seed_count), METHODS, USERS):
        if re.search(pattern, name := f"{space}-{preset}-{user}-seed{seed}"):
            compute_once(
                out / f"{name}.json", train_and_score, out / name, space, preset, user, seed
            )
    rows = {
        f"`{space}`, `{preset}`, {user}": [
            json.loads(path.read_text()) for path in out.glob(f"{space}-{preset}-{user}-seed*.json")
        ]
        for (space, preset), user in product(METHODS, USERS)
    }
    for metric in ("strict_success", "success"):
        print_table(rows, [*USERS, "pipeline"], metric)
    for mask in (True, False):
        arguments = score_policy, select_scripted_actions, VARIANTS
        result = compute_once(
            out / f"scripted-{mask}.json", *arguments, space="convlab2", mask=mask
        )
        rows[f"scripted, mask={mask}"] = [result]
    for metric in ("strict_success", "inform_f1"):
        print_table(rows, VARIANTS, metric)
    if (out / "summary-bpl-ppo-people-seed0.json").exists():
        run = out / "summary-bpl-ppo-people-seed0"
        print(
            "\nUnservable episodes:", compute_once(out / "unservable.json", count_unservable, run)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    run_benchmark(options.out.resolve(), options.seeds, options.only)
