"""Prints the tables of the relational network: learning speed, unseen domains and export.

PYTHONPATH=ConvLab-2 python benchmarks/relational.py --data ConvLab-2

The script is resumable: each run's result is one file. Only `export` and `dqn` need ConvLab-2.
"""

import json
import logging
import os
import time
from argparse import ArgumentParser
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np

from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.core.parallel import use_threads
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.evaluation.policy_loading import create_policy_runner
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.export import export, get_report_path
from convlab_bpl.experiment.run import train
from convlab_bpl.tasks.multiwoz.schema import DOMAINS
from convlab_bpl.training.trainer import Trainer

SCORES = {"success": "Success", "strict_success": "Strict success", "inform_f1": "Inform F1"}
TEST_GOAL_COUNT, VALIDATION_GOAL_COUNT, TARGET_SUCCESS = 1_000, 200, 0.9
RELATIONAL, MLP = ("bpl-relational", {}), ("bpl-ppo", {})
DQN_SETTINGS = {"demonstrations": 0, "training_goals": 128}
# By label, the preset and its overrides.
METHODS = {
    "`bpl-relational`": RELATIONAL,
    "`bpl-ppo`": MLP,
    "`bpl-relational`, `mlp`": ("bpl-relational", {"learner.network": "mlp"}),
    "`bpl-relational`, no curriculum": ("bpl-relational", {"curriculum": "none"}),
    "`bpl-relational`, no curriculum, progress reward": (
        "bpl-relational",
        {"curriculum": "none", "reward": "progress"},
    ),
    "`bpl-relational`, no prior": (
        "bpl-relational",
        {"learner.prior_weight": 0, "learner.value_drop_weight": 0},
    ),
}
DQN_METHODS = {
    f"`bpl-ar`, `{network}`": ("bpl-ar", DQN_SETTINGS | {"learner.network": network})
    for network in ("relational", "mlp")
}


@cache
def load_test_goals(space, domains, data=None):
    """Return an environment with no excluded domain, and its test and validation goals."""
    env = TaskEnvironment(Config.load(space=space, domains=domains, data=data))
    return (
        env,
        list(env.goals.iterate_test_goals(TEST_GOAL_COUNT, 0)),
        list(env.goals.iterate_validation_goals(VALIDATION_GOAL_COUNT)),
    )


def compute_scores(env, run_episodes, goals):
    scores = evaluate_policy(env.task, run_episodes, goals, 0)
    return {name: scores[name] for name in SCORES}


def measure_run(method, seed, test_domains=None, **overrides):
    """Train, and return the test scores, and the dialogues and CPU seconds to `TARGET_SUCCESS`.

    Validation follows each twentieth of the budget, and is not timed.
    """
    config = Config.load(method[0], space="convlab2", seed=seed, **method[1], **overrides)
    env, test_goals, validation_goals = load_test_goals(
        config.space, test_domains or config.domains, config.data
    )
    trainer, simulator = Trainer(config, TaskEnvironment(config)), env.create_simulator()
    result, seconds = {"dialogues": np.inf, "seconds": np.inf}, 0.0
    for index in range(1, 21):
        start_time = time.process_time()
        trainer.run_until(config.dialogues * index // 20)
        seconds += time.process_time() - start_time
        run_episodes = create_episode_runner(simulator, trainer.policy)
        is_pending = result["dialogues"] == np.inf and not test_domains
        if (
            is_pending
            and compute_scores(env, run_episodes, validation_goals)["success"] >= TARGET_SUCCESS
        ):
            result = {"dialogues": trainer.dialogues, "seconds": seconds}
    return result | compute_scores(env, run_episodes, test_goals)


def measure_untrained(name, domains):
    env, goals, _ = load_test_goals("convlab2", domains)
    return compute_scores(env, create_policy_runner(name, env), goals)


def measure_export(domains, dialogues, goal_count, seed):
    """Train, export, and evaluate the checkpoint on `all` in ConvLab-2's `PPO` class."""
    from convlab2.policy.ppo import PPO
    from convlab2_space import evaluate_policy as evaluate_upstream

    config = Config.load("bpl-relational", domains=domains, dialogues=dialogues, seed=seed)
    run = train(config, f"export-{domains}-{seed}", resume=True, threads=1)
    (run.path / "export/best_ppo.pol.mdl").unlink(missing_ok=True)
    report = json.loads(get_report_path(export(run.path, run.path / "export")).read_text())
    policy = PPO()
    policy.load(str(run.path / "export/best"))
    return report | {"upstream": evaluate_upstream(policy, load_upstream_goals(goal_count), True)}


@cache
def load_upstream_goals(count):
    from convlab2_space import sample_upstream_goals

    return sample_upstream_goals("all", count)


def load_result(name, measure):
    """Return the stored result `name`, calling `measure` if there is none."""
    path = Path("-".join("".join(c if c.isalnum() else " " for c in name).split()) + ".json")
    if not path.exists():
        write_atomically(path, json.dumps(measure()).encode())
    return json.loads(path.read_text())


def load_runs(label, method, seeds, **overrides):
    return [
        load_result(f"{label} {overrides} {seed}", partial(measure_run, method, seed, **overrides))
        for seed in seeds
    ]


def print_header(title, *extra_columns):
    columns = ["Seeds", *SCORES.values(), *extra_columns]
    print(f"\n| {title} |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))


def print_row(label, results, *extra_cells):
    """Print the means, and in brackets the lowest success."""
    cells = [f"{np.mean([result[name] for result in results]):.3f}" for name in SCORES]
    cells[0] += f" ({min(result['success'] for result in results):.3f})" * (len(results) > 1)
    print("|", " | ".join([label, str(len(results)), *cells, *extra_cells]), "|", flush=True)


def format_median(results, name, template):
    """Format a median in which runs that missed the target count as infinite."""
    values = np.array([result.get(name, np.inf) for result in results])
    text = template.format(np.median(values)) if np.isfinite(np.median(values)) else "no"
    count = int(np.isfinite(values).sum())
    return text + f" ({count} of {len(values)})" * (name == "dialogues" and 0 < count < len(values))


def print_learning_table(options, domains, dialogues):
    print_header(f"domains = {domains}, {dialogues:,} dialogues", "To 0.9")
    for label, method in METHODS.items():
        seeds = options.seeds if method in (RELATIONAL, MLP) else options.baseline_seeds
        results = load_runs(label, method, seeds, domains=domains, dialogues=dialogues)
        print_row(label, results, format_median(results, "dialogues", "{:,.0f}"))
    for name in ("rule", "random"):
        result = load_result(f"{name} {domains}", partial(measure_untrained, name, domains))
        print_row(f"`{name}`", [result], "")


def print_speed_table(options):
    """The two methods alternate, so that they run under the same load."""
    budgets = {"`bpl-relational`": 5_000, "`bpl-ppo`": 25_000}
    results = {label: [] for label in budgets}
    for seed in options.seeds:
        for label, dialogues in budgets.items():
            results[label] += load_runs(
                label, METHODS[label], [seed], domains="7", dialogues=dialogues
            )
    print_header("7 domains", "To 0.9", "CPU seconds to 0.9")
    for label, runs in results.items():
        medians = (
            format_median(runs, "dialogues", "{:,.0f}"),
            format_median(runs, "seconds", "{:.2f}"),
        )
        print_row(f"{label}, {budgets[label]:,} dialogues", runs, *medians)


def print_dqn_table(options):
    print_header("DQN, no demonstrations")
    for domains, dialogues in (("1", 1_000), ("7", 3_000)):
        for label, (preset, settings) in DQN_METHODS.items():
            method = preset, settings | {"data": options.data}
            results = load_runs(
                label, method, options.baseline_seeds, domains=domains, dialogues=dialogues
            )
            print_row(f"{label}, domains = {domains}, {dialogues:,} dialogues", results)


def print_unseen_table(options):
    print_header("Excluded and tested domain", "`bpl-ppo`", "`random`")
    for domain in DOMAINS:
        overrides = {"exclude_domains": [domain], "test_domains": domain, "dialogues": 5_000}
        seeds = (
            options.seeds
            if domain in ("hotel", "restaurant", "attraction")
            else options.baseline_seeds
        )
        baselines = (
            load_runs("bpl-ppo", MLP, options.baseline_seeds, **overrides),
            [load_result(f"random {domain}", partial(measure_untrained, "random", domain))],
        )
        cells = (f"{np.mean([run['success'] for run in runs]):.3f}" for runs in baselines)
        print_row(domain, load_runs("bpl-relational", RELATIONAL, seeds, **overrides), *cells)


def print_export_table(options):
    print_header("Policy, and test goals", "Agreement")
    for domains, dialogues in (("all", 5_000), ("7", 10_000)):
        measure = partial(measure_export, domains, dialogues, options.goals)
        reports = [
            load_result(f"export {domains} {options.goals} {seed}", partial(measure, seed))
            for seed in options.export_seeds
        ]
        label = f"Trained on {domains}, {dialogues:,} dialogues; {domains}"
        print_row(label, [report["original"] for report in reports], "")
        agreement = f"{np.mean([report['agreement'] for report in reports]):.3f}"
        print_row(f"Its export; {domains}", [report["copy"] for report in reports], agreement)
        print_row("Its export, in ConvLab-2; all", [report["upstream"] for report in reports], "")


TABLES = {
    "speed": print_speed_table,
    "one": partial(print_learning_table, domains="1", dialogues=1_000),
    "unseen": print_unseen_table,
    "export": print_export_table,
    "seven": partial(print_learning_table, domains="7", dialogues=5_000),
    "dqn": print_dqn_table,
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/relational")
    parser.add_argument("--tables", nargs="+", default=[*TABLES], choices=TABLES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--baseline-seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--export-seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--goals", type=int, default=1_000, help="dialogues in ConvLab-2")
    parser.add_argument("--data", type=os.path.abspath, help="a ConvLab-2 checkout, for `dqn`")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    options.out.mkdir(parents=True, exist_ok=True)
    for method in (RELATIONAL, MLP):  # loads the kernels and torch before any run is timed
        measure_run(method, 100, domains="7", dialogues=20)
    with chdir(options.out), use_threads(1):  # RuleDST writes logs to the working directory
        for table in options.tables:
            TABLES[table](options)
