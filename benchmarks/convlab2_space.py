"""Trains in the convlab2 space, and evaluates the export in ConvLab-2's PPO class and session.

PYTHONPATH=ConvLab-2 python benchmarks/convlab2_space.py --out runs/convlab2-space

The script is resumable. Database queries and the tracker's value corrections are cached, and the
evaluator runs only at the end of a dialogue. `--no-caches` disables both, and is many times slower.
"""

import json
import logging
import random
from argparse import ArgumentParser
from contextlib import chdir, suppress
from copy import deepcopy
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from convlab2.dialog_agent import BiSession, PipelineAgent
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.ppo import PPO
from convlab2.policy.rule.multiwoz import RulePolicy

from convlab_bpl.convlab2 import BPLUserPolicy, upstream
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.export import export
from convlab_bpl.experiment.run import train
from convlab_bpl.tasks.multiwoz.schema import DOMAINS

SCORES = ("success", "strict_success", "inform_f1")


class CachedDatabase(upstream.IndexedDatabase):
    """Caches queries, since ConvLab-2's classes repeat them at every turn."""

    def __init__(self):
        vars(self).update(vars(upstream.copy_prototype(upstream.IndexedDatabase)))

    def query(self, domain, constraints, soft_contraints=()):
        return list(self._run_query(domain, tuple(map(tuple, constraints)), tuple(soft_contraints)))

    @lru_cache(1_000)  # noqa: B019
    def _run_query(self, domain, constraints, soft):
        return super().query(domain, constraints, **({"soft_contraints": soft} if soft else {}))


def sample_upstream_goals(split, count):
    """Sample from ConvLab-2's generator. It lacks seven-domain orderings, so those are uniform."""
    generator, goals = upstream.User().goal_generator, []
    generator.db = upstream.copy_prototype(upstream.IndexedDatabase)
    if split != "all":
        orderings = {
            o: n for o, n in generator.domain_ordering_dist.items() if len(o) == int(split)
        }
        orderings = orderings or dict.fromkeys(permutations(DOMAINS), 1)
        total = sum(orderings.values())
        generator.domain_ordering_dist = {order: n / total for order, n in orderings.items()}
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    while len(goals) < count:
        with suppress(TypeError):  # raised if no train runs on the hotel's day
            goals.append(generator.get_user_goal())
    return goals


def evaluate_policy(policy, goals, use_caches):
    """Return the mean scores in a `BiSession`, with success and F1 from its evaluator."""
    # ConvLab-2's agenda user. Its terminal reward is positive on strict success.
    user = BPLUserPolicy(curriculum="ppo", seed=0)
    tracker, evaluator = upstream.Tracker() if use_caches else RuleDST(), MultiWozEvaluator()
    if use_caches:
        evaluator.database = CachedDatabase()
        evaluator.get_reward = lambda: 0  # unused, and it would evaluate every turn
        if isinstance(policy, PPO):
            policy.vector.db = evaluator.database
        else:
            policy.policy.db = upstream.copy_prototype(upstream.IndexedDatabase)
    system = PipelineAgent(None, tracker, policy, None, "sys")
    session = BiSession(system, PipelineAgent(None, None, user, None, "user"), None, evaluator)
    random.seed(0)
    scores = []
    for goal in goals:
        session.init_session(ini_goal=deepcopy(goal))
        reply, done = [], False
        while not done:
            reply, _, done, _ = session.next_turn(reply)
        scores.append([evaluator.task_success(), user.get_reward() > 0, evaluator.inform_F1()[2]])
    return dict(zip(SCORES, np.nanmean(np.array(scores, float), axis=0), strict=True))


def train_and_export(run_directory, split, seed):
    """Train the default preset, and return ConvLab-2's PPO with the exported weights."""
    config = Config.load(space="convlab2", domains=split, seed=seed)
    run = train(config, run_directory, resume=True)
    if not (run.path / "export").exists():
        export(run.path, run.path / "export")
    policy = PPO()
    policy.load(str(run.path / "export/best"))
    return policy


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/convlab2-space")
    parser.add_argument("--splits", nargs="+", default=["all", "3", "7"], choices=["all", "3", "7"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--goals", type=int, default=1_000)
    parser.add_argument("--no-caches", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    options.out.mkdir(parents=True, exist_ok=True)

    print("| Split | Policy | Success | Strict success | Inform F1 |\n|---|---|--:|--:|--:|")
    with chdir(options.out):  # RuleDST writes logs to the working directory
        for split in options.splits:
            goals = sample_upstream_goals(split, options.goals)
            for name, seeds in (("exported", options.seeds), ("rule", [None])):
                rows = []
                for seed in seeds:
                    run_directory = Path(f"{split}-{name if seed is None else seed}")
                    path = Path(
                        f"{run_directory}-{len(goals)}{'-no-caches' * options.no_caches}.json"
                    )
                    if not path.exists():
                        policy = (
                            RulePolicy()
                            if seed is None
                            else train_and_export(run_directory, split, seed)
                        )
                        path.write_text(
                            json.dumps(evaluate_policy(policy, goals, not options.no_caches))
                        )
                    rows.append([json.loads(path.read_text())[score] for score in SCORES])
                cells = (
                    f"{np.mean(values):.3f}"
                    + f" ({min(values):.3f} to {max(values):.3f})" * (len(values) > 1)
                    for values in zip(*rows, strict=True)
                )
                print("|", " | ".join([split, name, *cells]), "|", flush=True)
