"""Run the built-in sweeps into one directory, and write a report for each.

A run that several sweeps share is trained once. First use `convlab-bpl data get` for convlab2-500,
movie, restaurant and taxi.
"""

import argparse
from pathlib import Path

from convlab_bpl.cli import main
from convlab_bpl.experiment.config import parse_overrides
from convlab_bpl.experiment.presets import list_presets
from convlab_bpl.experiment.run import train
from convlab_bpl.sweep.grid import SWEEP_DIRECTORY, plan_runs

# After 120 demonstrations, with 5 dialogues an epoch.
PAPERS_EPOCHS = [f"--at={120 + 5 * epoch}" for epoch in (50, 100, 150, 200, 300)]
# Tuning is scored at the end of the learning curve, which is on validation goals.
TUNING_BUDGETS = ["--at=3000", "--at=25000"]
# The benchmark's `bpl-ppo` on seven domains, with another seed. It records the subgoals.
RECORDING_SETTINGS = {"domains": 7, "seed": 100, "record_subgoals": True}


def run_command(*arguments: object) -> None:
    """Run a CLI command in this process, so that the libraries are imported only once."""
    try:
        main(list(map(str, arguments)))
    except SystemExit as error:
        if error.code:
            raise


def run_sweep(name: str, options: argparse.Namespace, sweep_options: list[str]) -> None:
    """Train the unfinished runs of the sweep `name`, and write its report."""
    data = [f"--data={options.data}"] if options.data else []
    common_options = [*data, *(f"--set={assignment}" for assignment in options.set)]
    dry_run = "--dry-run" in sweep_options
    if name == "transfer":
        common_options.append(f"--set=curriculum.file={options.out / 'finder/subgoals.npz'}")
        if not dry_run:
            overrides = parse_overrides(options.set, data=options.data) | RECORDING_SETTINGS
            recording_run = next(iter(plan_runs("benchmark", overrides, only="bpl-ppo").values()))
            train(recording_run.config, options.out / "finder", resume=True)
    run_command("sweep", name, "--out", options.out, *common_options, *sweep_options)
    if not dry_run:
        points = PAPERS_EPOCHS * ("table" in name) + TUNING_BUDGETS * ("tuning" in name)
        run_command(
            "report",
            options.out,
            "--sweep",
            name,
            *common_options,
            "--metric=success",
            "--reach=0.9",
            *points,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other options are passed to `convlab-bpl sweep`.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--sweeps", nargs="+", choices=list_presets(SWEEP_DIRECTORY), help="Run only these."
    )
    parser.add_argument(
        "--out", type=Path, default=Path("runs/papers"), help="The output directory."
    )
    parser.add_argument("--data", help="A directory with every task's data.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options, sweep_options = parser.parse_known_args()
    for name in options.sweeps or list_presets(SWEEP_DIRECTORY):
        run_sweep(name, options, sweep_options)
