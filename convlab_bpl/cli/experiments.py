"""The commands for sweeps, reports and the speed benchmark."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from convlab_bpl.cli.options import (
    AsJson,
    Data,
    Overrides,
    Threads,
    create_option,
    get_explicit_options,
    get_overrides,
    print_result,
)
from convlab_bpl.errors import InputError


def sweep(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help="A sweep file, or the name of a built-in sweep.")],
    out: Annotated[
        Path | None, create_option("The output directory. [default: runs/NAME]", "DIR")
    ] = None,
    assignments: Overrides = None,
    data: Data = None,
    only: Annotated[
        str | None, create_option("Train only the runs of this preset.", "PRESET")
    ] = None,
    workers: Annotated[
        int | None, create_option("The number of processes. [default: one per core]", "N", min=1)
    ] = None,
    cluster: Annotated[
        str | None, create_option("The address of a Dask scheduler to train on.", "ADDRESS")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs without training them.")
    ] = False,
) -> None:
    """Train a grid of presets, tasks, splits, settings and seeds. Finished runs are skipped."""
    from convlab_bpl.sweep import progress
    from convlab_bpl.sweep.cluster import train_on_cluster
    from convlab_bpl.sweep.executor import train_locally
    from convlab_bpl.sweep.grid import plan_runs

    runs = plan_runs(file, get_overrides(context, ["data"]), only, dry_run)
    out = out or Path("runs", Path(file).stem)
    executor = (
        partial(train_on_cluster, address=cluster)
        if cluster
        else partial(train_locally, worker_count=workers)
    )
    if failures := progress.run_sweep(runs, out, executor, dry_run):
        for run_directory, reason in failures.items():
            print(f"{run_directory} {reason}", file=sys.stderr)
        raise typer.Exit(1)


def report(
    context: typer.Context,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="Directories of runs or studies, or results.csv files."
        ),
    ],
    out: Annotated[
        Path | None,
        create_option("The output directory. [default: report, in the first DIR]", "DIR"),
    ] = None,
    at: Annotated[
        list[int] | None, create_option("Also score after N dialogues; may be repeated.", "N")
    ] = None,
    baseline: Annotated[
        str | None,
        create_option("The method that others are tested against. [default: dqn or ppo]", "METHOD"),
    ] = None,
    metric: Annotated[
        str | None, create_option("The metric: success or strict_success (default).", "NAME")
    ] = None,
    reach: Annotated[
        float | None,
        create_option("Report the dialogues needed to reach this score. [default: 0.8]", "P"),
    ] = None,
    sweep: Annotated[
        str | None, create_option("Include only the runs of this sweep.", "FILE")
    ] = None,
    assignments: Annotated[
        list[str] | None, create_option("The --set options of the sweep.", "KEY=VALUE", "--set")
    ] = None,
    data: Annotated[Path | None, create_option("The --data option of the sweep.", "DIR")] = None,
) -> None:
    """Write figures, and tables with intervals and tests, as HTML, Markdown, CSV and LaTeX."""
    from convlab_bpl.report import build, formats
    from convlab_bpl.report.options import ReportOptions

    name = f"report-{Path(sweep).stem}" if sweep else "report"
    out = out or (sources[0] if sources[0].is_dir() else Path()) / name
    if sweep:
        from convlab_bpl.sweep.grid import plan_runs
        from convlab_bpl.sweep.progress import find_finished_runs

        sources = find_finished_runs(sources, plan_runs(sweep, get_overrides(context, ["data"])))
    elif assignments or data:
        raise InputError("--set and --data identify the runs of a sweep, and require --sweep")
    tables = build.write_report(
        sources, out, ReportOptions.parse(get_explicit_options(context, ReportOptions.model_fields))
    )
    print(formats.render_markdown(tables))
    print(f"Report: {out / 'report.html'}")


def bench(
    seconds: Annotated[
        float,
        create_option(
            "The duration of each ConvLab-2 measurement. [default: 20]", "S", min=0.01, max=3600
        ),
    ] = 20,
    waits: Annotated[
        bool, typer.Option("--waits", help="Also measure the latency of commands.")
    ] = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure the throughput of this package, and of ConvLab-2 if it is importable."""
    from convlab_bpl.bench import latency, throughput
    from convlab_bpl.cli import console

    result = throughput.measure_throughput(seconds, threads)
    result |= {"waits": latency.measure_latency()} if waits else {}
    print_result(result, as_json, lambda: console.show_bench(result))
