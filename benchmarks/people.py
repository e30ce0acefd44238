"""Prints the results of the sweeps `default`, `noise` and `habits-left-out` as Markdown rows.

python benchmarks/people.py RUNS ConvLab-2/data/multiwoz/test.json.zip

It needs ConvLab-2 on PYTHONPATH.
"""

import sys
from pathlib import Path
from statistics import mean

from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.replay import REPLAY_SCORES, replay
from convlab_bpl.simulation.multi_domain.users.people.behaviors import BEHAVIORS, BehaviorRates
from convlab_bpl.training.run_directory import SUMMARY, RunDirectory

SCORES = {"success": 3, "strict_success": 3, "inform_f1": 3, "turns": 1}
MIXED = {"name": "mixed", **dict(BehaviorRates()), "people_share": 0.5}
CONFIGS = {p.parent: RunDirectory(p.parent).read_config() for p in Path(sys.argv[1]).rglob(SUMMARY)}


def find_runs(**settings):
    """Return the runs that have `settings` and otherwise the defaults, sorted by seed."""
    expected = {"task": "multiwoz", "space": "summary", "preset": "bpl-ppo", "domains": "all"}
    expected |= {"slot_error": 0, "user": MIXED} | settings
    paths = [path for path, config in CONFIGS.items() if dict(config) | expected == dict(config)]
    return sorted(paths, key=lambda path: CONFIGS[path].seed)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_mean_and_minimum(results):
    scores = [result["strict_success"] for result in results]
    return f"{mean(scores):.3f}" + f" ({min(scores):.3f})" * (len(scores) > 1)


def print_score_row(labels, policies, **settings):
    results = compare(policies, **settings)
    cells = {
        name: f"{mean(r[name] for r in results):.{digits}f}" for name, digits in SCORES.items()
    }
    print_row(*labels, *(cells | {"strict_success": format_mean_and_minimum(results)}).values())


def print_user_table():
    policies = {
        "bpl-ppo": find_runs(),
        "ppo": find_runs(preset="ppo"),
        "bpl-ppo, agenda only": find_runs(user={"name": "agenda"}),
    }
    for user in ("people", "agenda"):
        for name, group in (
            policies | {name: name for name in ("rule", "three-rules", "random")}
        ).items():
            print_score_row((user, name), group, user=user)


def print_convlab2_table():
    for domains in ("all", "3", "7"):
        for name, group in {
            "bpl-ppo": find_runs(domains=domains),
            "convlab2:rule": "convlab2:rule",
        }.items():
            print_score_row((domains, name), group, backend="convlab2", domains=domains)


def print_behavior_table():
    for behavior in BEHAVIORS:
        forced_behavior = {"user": "people", f"user.{behavior}": 1}
        others = (
            find_runs(user=MIXED | {behavior: 0}),
            find_runs(user={"name": "agenda"}),
            "three-rules",
        )
        print_row(
            behavior,
            *(
                format_mean_and_minimum(compare(group, **forced_behavior))
                for group in (find_runs(), *others)
            ),
        )


def print_noise_table():
    for error_rate in (0.1, 0.2):
        policies = {
            "bpl-ppo": find_runs(slot_error=error_rate),
            "rule": "rule",
            "trained without": find_runs(),
        }
        for user in ("agenda", "people"):
            for name, group in policies.items():
                print_score_row(
                    (error_rate, user, name),
                    group,
                    user=user,
                    slot_error=error_rate,
                    intent_error=error_rate,
                )


def print_corpus_table():
    corpus, rule, three_rules, *default = replay(["rule", "three-rules", *find_runs()], sys.argv[2])
    for name, label in REPLAY_SCORES.items():
        groups = [corpus], default, [rule], [three_rules]
        cells = (f"{mean(r[name]['ratio'] for r in group):.3f}" for group in groups)
        print_row(label, corpus[name]["of"], *cells)


if __name__ == "__main__":
    for print_table in (
        print_user_table,
        print_behavior_table,
        print_noise_table,
        print_corpus_table,
        print_convlab2_table,
    ):
        print(f"\n{print_table.__name__}")
        print_table()
