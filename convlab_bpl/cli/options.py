"""The options that several commands share."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from convlab_bpl.errors import InputError


class Command(TyperCommand):
    """Rejects a repeated option, for which the parser would silently use the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(parameters).items():
            if count > 1 and not parameter.multiple:
                names = " or ".join(parameter.opts + parameter.secondary_opts)
                raise InputError(f"{names} is specified more than once ({count} times)")
        return super().parse_args(ctx, args)


def create_option(help_text: str, metavar: str, *names: str, **constraints: Any) -> Any:
    """Return an option whose `help_text` states the default, in place of typer's note."""
    return typer.Option(*names, help=help_text, metavar=metavar, show_default=False, **constraints)


Task = Annotated[
    str | None,
    create_option(
        "The task: multiwoz (default), movie, restaurant, taxi, a file or module:Class.", "NAME"
    ),
]
Domains = Annotated[
    str | None,
    create_option(
        "A goal's domains: N, A-B, easy, medium, hard, all, or names: hotel,train.", "SPLIT"
    ),
]
Goals = Annotated[
    Path | None, create_option("A goal file: JSON, JSON Lines or a corpus zip.", "FILE")
]
Data = Annotated[
    Path | None, create_option("A directory with the task's data, such as a checkout.", "DIR")
]
Backend = Annotated[
    str | None, create_option("The simulator: builtin or convlab2. [default: builtin]", "NAME")
]
Space = Annotated[
    str | None, create_option("The features and actions: summary or convlab2.", "NAME")
]
User = Annotated[
    str | None, create_option("The simulated user: agenda, people, mixed or module:Class.", "NAME")
]
Channel = Annotated[
    str | None, create_option("What the user sends: acts or text. [default: acts]", "NAME")
]
ChannelNLU = Annotated[
    str | None,
    create_option("The text channel's NLU: encoder (default), rules, llm or module:Class.", "NAME"),
]
SlotError = Annotated[
    float | None, create_option("The probability of corrupting a user act's slot or value.", "P")
]
IntentError = Annotated[
    float | None, create_option("The probability of corrupting a user act's intent.", "P")
]
SlotErrorMode = Annotated[
    str | None,
    create_option("The type of slot error: value, drop or mixed (single-domain).", "MODE"),
]
HoldOut = Annotated[
    bool | None,
    create_option("Exclude the test goals from training.", "", "--hold-out/--no-hold-out"),
]
Network = Annotated[
    list[str] | None,
    create_option("The custom network of a policy, to import; may be repeated.", "MODULE:CLASS"),
]
Overrides = Annotated[
    list[str] | None, create_option("Override a setting; may be repeated.", "KEY=VALUE", "--set")
]
OnePolicy = Annotated[
    str, typer.Argument(metavar="POLICY", help="A run directory, a policy file or rule.")
]
Host = Annotated[
    str,
    create_option(
        "The address to bind. Any but loopback requires a token. [default: 127.0.0.1]", "ADDRESS"
    ),
]
Port = Annotated[
    int, create_option("The port, or 0 for a free one. [default: 8000]", "N", min=0, max=65535)
]
PublicName = Annotated[
    str | None, create_option("The public host[:port] or URL of this server.", "HOST")
]
Threads = Annotated[
    int | None,
    create_option(
        "The thread count. Results do not depend on it. [default: one per core]", "N", min=1
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def get_explicit_options(context: typer.Context, names: Iterable[str]) -> dict[str, Any]:
    """Return the options among `names` that were specified on the command line."""
    return {name: context.params[name] for name in names if context.params.get(name) is not None}


def get_overrides(context: typer.Context, names: Iterable[str]) -> dict[str, Any]:
    """Return the explicit options among `names`, and the settings of each `--set KEY=VALUE`."""
    from convlab_bpl.experiment.config import parse_overrides

    return parse_overrides(
        context.params["assignments"] or [], **get_explicit_options(context, names)
    )


def print_result(result: Any, as_json: bool, show_tables: Callable[[], None]) -> None:
    """Print `result` as JSON if `as_json`, and otherwise call `show_tables`."""
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show_tables()
