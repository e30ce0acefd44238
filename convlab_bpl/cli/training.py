"""The commands that train, evaluate and export policies."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from convlab_bpl.cli.options import (
    AsJson,
    Backend,
    Channel,
    ChannelNLU,
    Data,
    Domains,
    Goals,
    HoldOut,
    IntentError,
    Network,
    Overrides,
    SlotError,
    SlotErrorMode,
    Space,
    Task,
    Threads,
    User,
    create_option,
    get_overrides,
    print_result,
)
from convlab_bpl.errors import InputError


def train(
    context: typer.Context,
    task: Task = None,
    domains: Domains = None,
    space: Space = None,
    user: User = None,
    channel: Channel = None,
    nlu: ChannelNLU = None,
    config: Annotated[
        str | None,
        create_option("A preset, or a TOML or JSON file. [default: bpl-ppo]", "PRESET|FILE"),
    ] = None,
    assignments: Overrides = None,
    seed: Annotated[
        int | None, create_option("The seed of all randomness. [default: 0]", "N")
    ] = None,
    dialogues: Annotated[
        int | None, create_option("The number of training dialogues. [default: the preset's]", "N")
    ] = None,
    goals: Goals = None,
    data: Data = None,
    backend: Backend = None,
    slot_error: SlotError = None,
    slot_error_mode: SlotErrorMode = None,
    intent_error: IntentError = None,
    hold_out: HoldOut = None,
    device: Annotated[
        str | None, create_option("The device: cpu or cuda. [default: cpu]", "NAME")
    ] = None,
    threads: Threads = None,
    out: Annotated[
        Path | None, create_option("The run directory. [default: a new one in runs/]", "DIR")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write TensorBoard events.")
    ] = False,
) -> None:
    """Train a policy and save it in a run directory."""
    from convlab_bpl.cli import console
    from convlab_bpl.envs.run_settings import DEFAULT_PRESET
    from convlab_bpl.experiment import run
    from convlab_bpl.experiment.config import Config, describe_noise_overrides
    from convlab_bpl.training.run_directory import CONFIG, RunDirectory

    source = config or DEFAULT_PRESET
    if resume:
        if not out:
            raise InputError("--resume needs --out DIR, the directory of the run to continue")
        run_directory = RunDirectory(out.expanduser())
        if not run_directory.has_file(CONFIG):
            raise InputError(
                f"--resume expects a run in --out, but {out} has no {CONFIG}. "
                "Check the path, or omit --resume to start a run"
            )
        run_directory.read(CONFIG)  # rejects a newer format
        source = config or str(run_directory.path / CONFIG)
    overrides = get_overrides(context, Config.model_fields)
    settings = Config.load(source, **overrides)
    if message := describe_noise_overrides(settings, source, overrides):
        print(message, file=sys.stderr)
    with console.show_training_progress(settings) as progress:
        run_directory = run.train(settings, out, resume, progress, tensorboard, threads)
    console.show_run(run_directory)


def evaluate(
    context: typer.Context,
    policies: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="POLICY...",
            help="Run directories, policy files, rule, three-rules, random, "
            "or convlab2:NAME[=CHECKPOINT]. [default: rule]",
        ),
    ] = None,
    task: Task = None,
    domains: Domains = None,
    space: Space = None,
    user: User = None,
    channel: Channel = None,
    nlu: ChannelNLU = None,
    goals: Goals = None,
    data: Data = None,
    dialogues: Annotated[
        int | None,
        create_option(
            "Dialogues per policy. [default: 1000, or one per goal of --goals]", "N", min=1
        ),
    ] = None,
    seed: Annotated[
        int, create_option("The seed of the goals and the users. [default: 0]", "N", min=0)
    ] = 0,
    backend: Backend = None,
    slot_error: SlotError = None,
    slot_error_mode: SlotErrorMode = None,
    intent_error: IntentError = None,
    hold_out: HoldOut = None,
    assignments: Overrides = None,
    failures: Annotated[
        int, create_option("The number of failed dialogues to print.", "N", min=0)
    ] = 0,
    network: Network = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate policies on the same test goals, by default those of the first run's split."""
    from convlab_bpl.cli import console
    from convlab_bpl.envs.settings import EnvironmentSettings
    from convlab_bpl.experiment import comparison
    from convlab_bpl.experiment.presets import nest_dotted_keys

    options = get_overrides(context, EnvironmentSettings.model_fields)
    # Rejects settings such as `seed`, which would collide with the parameters of `compare`.
    EnvironmentSettings.parse(nest_dotted_keys(options))
    results = comparison.compare(
        policies or ["rule"], dialogues, seed, failures, threads, network, **options
    )
    print_result(
        results if len(results) > 1 else results[0], as_json, lambda: console.show_results(results)
    )


def export(
    policy: Annotated[str, typer.Argument(metavar="RUN", help="A run directory or a policy file.")],
    out: Annotated[Path, create_option("The output directory.", "DIR")],
    network: Network = None,
) -> None:
    """Write a policy of the convlab2 space as a ConvLab-2 checkpoint, distilling it if needed."""
    from convlab_bpl.cli import console
    from convlab_bpl.experiment import export

    method, path = checkpoint = export.export(policy, out, network)
    if (report_path := export.get_report_path(checkpoint)).exists():
        console.show_distillation(json.loads(report_path.read_text()))
    stem = path.with_name(export.CHECKPOINT_STEM).resolve()
    print(f"Wrote {path}. In ConvLab-2: {method.upper()}().load({str(stem)!r})")


def replay(
    policies: Annotated[
        list[str],
        typer.Argument(metavar="POLICY...", help="Policies of multiwoz, named as for evaluate."),
    ],
    corpus: Annotated[Path, create_option("The MultiWOZ 2.1 dialogues, as JSON or a zip.", "FILE")],
    data: Data = None,
    network: Network = None,
    as_json: AsJson = False,
) -> None:
    """Score the responses of policies, and of the corpus's system, to a corpus's user turns."""
    from convlab_bpl.cli import console
    from convlab_bpl.experiment.replay import replay

    results = replay(policies, corpus, network, **({"data": data} if data else {}))
    print_result(results, as_json, lambda: console.show_replay(results))


def presets(as_json: AsJson = False) -> None:
    """List the presets that --config accepts."""
    from convlab_bpl.experiment.presets import list_presets, read_config

    tables = [{"name": name} | read_config(name, {}) for name in list_presets()]
    width = max(len(table["name"]) for table in tables)
    lines = (f"{table['name']:{width}}  {table['description']}" for table in tables)
    print_result(tables, as_json, lambda: print(*lines, sep="\n"))
