"""The commands that connect a policy to people or to other programs."""

import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from convlab_bpl.cli.options import (
    Data,
    Domains,
    Goals,
    Host,
    Network,
    OnePolicy,
    Port,
    PublicName,
    Task,
    User,
    create_option,
    get_explicit_options,
)
from convlab_bpl.errors import InputError

if TYPE_CHECKING:
    from convlab_bpl.envs.task_environment import TaskEnvironment

NLU = Annotated[
    str | None, create_option("The NLU: encoder (default), rules, llm or module:Class.", "NAME")
]
AllowUnguarded = Annotated[
    bool, typer.Option("--allow-unguarded", help="Accept a policy outside the summary space.")
]
_TOKEN_FILE_NAME = "token"


def chat(
    context: typer.Context,
    policy: OnePolicy,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Print a dialogue with the simulated user.")
    ] = False,
    seed: Annotated[
        int, create_option("The seed of the simulated dialogue. [default: 0]", "N", min=0)
    ] = 0,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print one JSON object per line of input."),
    ] = False,
    nlu: NLU = None,
    bookings: Annotated[
        Path | None, create_option("A SQLite file of bookings. [default: in memory]", "FILE")
    ] = None,
    task: Task = None,
    domains: Domains = None,
    data: Data = None,
    network: Network = None,
) -> None:
    """Chat with a policy in English."""
    from convlab_bpl.assistant.assistant import Assistant
    from convlab_bpl.chat import terminal
    from convlab_bpl.evaluation.policy_loading import load_named_policy
    from convlab_bpl.experiment.comparison import open_environment
    from convlab_bpl.language.interface import DEFAULT_NLU

    for option, value in {"--json": as_json, "--bookings": bookings}.items():
        if value and simulate:
            raise InputError(f"{option} applies to stdin and cannot be combined with --simulate")
    options = get_explicit_options(context, ("task", "domains", "data"))
    env = open_environment([policy], **options)
    loaded_policy = load_named_policy(policy, env.task, network)
    _check_preconditions([policy], env, allow_unguarded=True)
    if simulate:
        terminal.print_simulated_dialogue(env, loaded_policy, seed)
        return
    output = sys.stdout
    # An external NLU may print, which would corrupt the JSON stream.
    with redirect_stdout(sys.stderr if as_json else output):
        assistant = Assistant(env.task, loaded_policy, nlu or DEFAULT_NLU, bookings)
        if as_json:
            terminal.run_json_chat(assistant, output)
        else:
            terminal.run_chat(assistant, next(env.goals.iterate_test_goals(1, seed=1))[0])


def study(
    context: typer.Context,
    policies: Annotated[
        list[str], typer.Argument(metavar="POLICY...", help="Run directories, or rule.")
    ],
    mode: Annotated[
        str,
        create_option("talk (default), or compare: the first policy against the others.", "MODE"),
    ] = "talk",
    out: Annotated[
        Path | None, create_option("The output directory. [default: runs/study-MODE]", "DIR")
    ] = None,
    nlu: NLU = None,
    task: Task = None,
    domains: Domains = None,
    goals: Goals = None,
    user: User = None,
    data: Data = None,
    network: Network = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    name: PublicName = None,
    allow_unguarded: AllowUnguarded = False,
) -> None:
    """Serve a blinded study in which people rate policies."""
    from convlab_bpl.experiment.comparison import open_environment
    from convlab_bpl.server import http
    from convlab_bpl.study.app import create_study_app
    from convlab_bpl.study.storage import FILE_NAME, StudyFile

    out = out or Path("runs", f"study-{mode}")
    endpoint = http.Endpoint.from_options(host, port, name, out / _TOKEN_FILE_NAME)
    options = get_explicit_options(context, ("task", "domains", "goals", "user", "data"))
    _check_preconditions(policies, open_environment(policies, **options), allow_unguarded)
    server = create_study_app(policies, mode, out, endpoint, nlu, network, **options)
    endpoint.store_token(out / _TOKEN_FILE_NAME)
    study_file = StudyFile(out / FILE_NAME)
    print(f"Goals: {len(study_file.design['goals']):,}")
    if identical_count := len(study_file.get_identical_pairs()):
        print(
            f"{identical_count:,} of {len(study_file.get_pairs()):,} pairs are identical. They "
            "count as draws and are not shown."
            + ("" if user else " Policies differ more often with --user people.")
        )
    print(f"To see the answers: convlab-bpl report {out}")
    http.run_server(server, endpoint)


def serve(
    context: typer.Context,
    policy: OnePolicy,
    nlu: NLU = None,
    bookings: Annotated[
        Path | None,
        create_option("The SQLite file of bookings. [default: TASK-bookings.sqlite]", "FILE"),
    ] = None,
    max_sessions: Annotated[
        int, create_option("The maximum number of text sessions. [default: 1000]", "N", min=1)
    ] = 1_000,
    session_timeout: Annotated[
        int, create_option("The idle time that ends a session. [default: 1800]", "SECONDS", min=1)
    ] = 1_800,
    handoff_message: Annotated[
        str, create_option("The reply to a request for a person, such as a phone number.", "TEXT")
    ] = "",
    task: Task = None,
    data: Data = None,
    network: Network = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    name: PublicName = None,
    allow_unguarded: AllowUnguarded = False,
) -> None:
    """Serve a policy over HTTP: in English, and in acts for ConvLab pipelines."""
    from convlab_bpl.assistant.assistant import Assistant
    from convlab_bpl.evaluation.policy_loading import load_named_policy
    from convlab_bpl.experiment.comparison import open_environment
    from convlab_bpl.language.interface import DEFAULT_NLU
    from convlab_bpl.server import http
    from convlab_bpl.server.policy_app import create_policy_app
    from convlab_bpl.server.session_store import SessionStore
    from convlab_bpl.server.text_routes import add_text_routes

    endpoint = http.Endpoint.from_options(host, port, name)
    env = open_environment([policy], **get_explicit_options(context, ("task", "data")))
    actor = load_named_policy(policy, env.task, network)
    _check_preconditions([policy], env, allow_unguarded)
    path = (bookings or Path(f"{env.task.name}-bookings.sqlite")).expanduser().resolve()

    @cache
    def open_store() -> SessionStore:
        assistant = Assistant(env.task, actor, nlu or DEFAULT_NLU, path, handoff_message)
        return SessionStore(assistant, Path(f"{path}-sessions"), max_sessions, session_timeout)

    # Without a sign of text clients, a server that answers only acts loads no NLU and has no file.
    if nlu or bookings:
        open_store()
    server = create_policy_app(env.task, actor, endpoint)
    add_text_routes(server, open_store)
    print(f"Text sessions (POST /sessions) keep their bookings in {path}")
    print(f"Copy the client to your pipeline: {Path(__file__).parents[1] / 'convlab2/client.py'}")
    http.run_server(server, endpoint)


def _check_preconditions(
    policies: list[str], env: "TaskEnvironment", allow_unguarded: bool
) -> None:
    """Reject a policy whose actions have no preconditions, or warn if `allow_unguarded`."""
    from convlab_bpl.assistant.assistant import get_unguarded_warning
    from convlab_bpl.evaluation.policy_loading import adapt_environment

    for name in policies:
        if warning := get_unguarded_warning(name, adapt_environment(name, env)):
            if not allow_unguarded:
                raise InputError(f"{warning}, or pass --allow-unguarded")
            print(f"{warning}.", file=sys.stderr)
