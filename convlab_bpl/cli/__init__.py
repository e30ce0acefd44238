"""The `convlab-bpl` command: argument parsing and terminal output.

Each command imports its dependencies when it runs, so that `--help` starts quickly.
"""

import io
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from convlab_bpl import __version__
from convlab_bpl.cli import data, experiments, interactive, training
from convlab_bpl.cli.options import Command
from convlab_bpl.errors import DivergedError, InputError

app = typer.Typer(
    help="Train task-oriented dialogue policies with goal curricula.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.train,
    training.evaluate,
    training.replay,
    training.export,
    experiments.sweep,
    experiments.report,
    interactive.chat,
    interactive.study,
    interactive.serve,
    training.presets,
    experiments.bench,
):
    app.command(cls=Command)(command)
app.add_typer(data.app, name="data")


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(__version__)
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with status 2 on invalid input, and 1 on divergence or MemoryError."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("convlab_bpl")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    # Lets `module:Class` refer to a module in the working directory.
    sys.path.append(str(Path.cwd()))
    try:
        app(arguments, prog_name="convlab-bpl")
    except (InputError, DivergedError, MemoryError) as error:
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
