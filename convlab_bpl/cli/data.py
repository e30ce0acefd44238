"""The commands that download and list the tasks' data."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from convlab_bpl.cli.options import Command
from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.errors import InputError, make_unknown_name_error

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def list_data(context: typer.Context) -> None:
    """List the cached data. MultiWOZ's is downloaded first if it is missing."""
    if not context.invoked_subcommand:
        get_data()
        for name, dataset in DATASETS.items():
            if not dataset.is_cached():
                print(f"{name}: not cached; run `convlab-bpl data get {name}`")
            elif name != "multiwoz":  # get_data has listed it
                print(f"{name}: cached in {dataset.cache_directory}")


@app.command("get", cls=Command)
def get_data(
    task: Annotated[str, typer.Argument(help=f"One of {', '.join(DATASETS)}.")] = "multiwoz",
    accept: Annotated[bool, typer.Option("--yes", help="Accept the licence.")] = False,
) -> None:
    """Show the licence of a task's data, and download it."""

    def show_licence(text: str, is_restricted: bool) -> None:
        print(text)
        if is_restricted and not accept:
            print("Do you accept these terms? [y/N] ", end="", flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("the licence was not accepted. In a script, accept it with --yes")

    task = task.lower()
    if task not in DATASETS:
        raise make_unknown_name_error("task", task, DATASETS)
    directory = DATASETS[task].ensure_cached(show_licence)
    print(f"{task}: cached in {directory}")
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        print(f"  {path.relative_to(directory).as_posix():48} {path.stat().st_size:9,} bytes")
