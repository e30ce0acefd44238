"""Trains through the text channel, and compares the policy with baselines behind the same NLU.

python benchmarks/text_channel.py --data ConvLab-2 --out runs/text-channel

The script is resumable. Seed N trains the policies and samples the evaluation's goals and users.
Without MultiWOZ's dialogues under --data or in the cache, all sentences are model-written.
"""

import json
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import numpy as np

from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.policies.baselines import RandomPolicy

TEXT, ACTS, PLAIN_RULE = "trained on text", "trained on acts", "rule without read-backs"
POLICIES = (TEXT, ACTS, "rule", PLAIN_RULE, "random")
CHECKING_ACTIONS = ("confirm", "describe", "ask_again")


def create_policy(name, simulator, task, seeds, run_directory):
    """Return the policy function of the row `name`, for a batch with `seeds`."""
    if name == PLAIN_RULE:
        return lambda view: simulator.space.get_expert_actions(
            simulator.system_state, view.dialogues, is_noisy=False
        )
    if name == "random":
        return RandomPolicy(seeds[:, 1])
    return load_named_policy(str(run_directory or name), task)


def evaluate_row(name, env, seed, run_directory, arguments):
    """Return the result of one policy, with the fraction of its turns that check a value."""
    simulator = env.create_simulator(channel=env.get_channel(arguments.split))
    is_check, counts = np.isin(env.task.actions, CHECKING_ACTIONS), Counter()

    def run_episodes(goals, seeds, transcripts):
        policy = create_policy(name, simulator, env.task, seeds, run_directory)

        def select_actions(view):
            actions = policy(view)
            counts.update(turns=len(actions), checks=int(actions[:, is_check].any(axis=1).sum()))
            return actions

        return create_episode_runner(simulator, select_actions)(goals, seeds, transcripts)

    goals = (
        env.goals.iterate_test_goals(arguments.dialogues, seed)
        if arguments.split == "test"
        else env.goals.iterate_validation_goals(arguments.dialogues)
    )
    result = evaluate_policy(env.task, run_episodes, goals, seed)
    return result | {"check_rate": counts["checks"] / counts["turns"]}


def print_table(results):
    """Print the mean of each score over the seeds, and the totals of the counts."""
    print(
        "| Policy | Strict success (range) | Inform F1 | Turns | Checking turns | Misread turns "
        "| Rejected read-backs | Wrong bookings |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for name, rows in results.items():
        success = [row["strict_success"] for row in rows]
        f1, turns, check_rate = (
            np.mean([row[key] for row in rows]) for key in ("inform_f1", "turns", "check_rate")
        )
        totals = sum((Counter(row["text"]) for row in rows), Counter())
        print(
            f"| {name} | {np.mean(success):.3f} ({min(success):.3f} to {max(success):.3f}) "
            f"| {f1:.3f} | {turns:.1f} | {check_rate:.1%} "
            f"| {totals['misread_turns'] / totals['user_turns']:.1%} "
            f"| {totals['rejected_transactions']:,} "
            f"| {totals['wrong_bookings']} of {totals['transactions']:,} |"
        )
    corpus_rate = np.mean([row["text"]["corpus_rate"] for row in next(iter(results.values()))])
    print(f"\n{corpus_rate:.0%} of the first row's messages had a corpus sentence.")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--task", default="multiwoz")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--nlu", default="encoder")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--dialogues", type=int, default=1_000, help="For each policy and seed.")
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=POLICIES)
    arguments = parser.parse_args()

    # A run's own final test would repeat the evaluation below, and does not affect its weights.
    common = {"task": arguments.task, "data": arguments.data, "test_goals": 1}
    overrides = {ACTS: common, TEXT: common | {"channel": "text", "nlu": arguments.nlu}}
    env = TaskEnvironment(Config.load(**overrides[TEXT]))
    inputs = {"split": arguments.split, "dialogues": arguments.dialogues, **env.input_hashes}
    results = {name: [] for name in arguments.policies}
    for seed in arguments.seeds:
        for name, rows in results.items():
            stem = arguments.out / f"{name.replace(' ', '-')}-{seed}"
            if not (path := stem.with_suffix(".json")).exists():
                run_directory = None
                if name in overrides:
                    config = Config.load(**overrides[name], seed=seed)
                    run_directory = train(config, stem, resume=True).path
                result = evaluate_row(name, env, seed, run_directory, arguments)
                write_atomically(path, json.dumps(result | {"inputs": inputs}).encode())
            rows.append(json.loads(path.read_bytes()))
            if rows[-1]["inputs"] != inputs:
                parser.error(f"{path} has another NLU, sentences or options. Use a new --out")
    print_table(results)


if __name__ == "__main__":
    main()
