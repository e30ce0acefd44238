"""The terminal output of the commands."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from convlab_bpl.core.act_format import format_acts
from convlab_bpl.dialogues import Act
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.evaluation.metrics import CHANNEL_COUNTS, CHANNEL_RATES, SCORES
from convlab_bpl.evaluation.policy_loading import BUILT_IN_POLICIES
from convlab_bpl.migrations.results import get_goal_file_size
from convlab_bpl.training.run_directory import SUMMARY, RunDirectory


def _create_console(stderr: bool = False) -> Console:
    # Names of files and goals are the user's text, and must not be read as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def show_training_progress(config: RunSettings) -> Iterator[Callable[[int, dict[str, Any]], None]]:
    """Yield a callback that updates a progress bar, or outside a terminal logs each evaluation."""
    console = _create_console(stderr=True)
    columns = (
        progress.BarColumn(20),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    bar = progress.Progress(*columns, console=console, disable=not console.is_terminal)
    task = bar.add_task("compiling (the first run only)", total=config.dialogues)
    last_printed_row = None

    def update_progress(dialogues: int, row: dict[str, Any]) -> None:
        nonlocal last_printed_row
        status = f"strict success {row['strict_success']:.3f}"
        if "people_strict_success" in row:
            status += f" ({row['people_strict_success']:.3f} with people)"
        if "subgoal_size" in row:
            status += f", playing {row['subgoal_size']:.1f} of {row['goal_size']:.1f} slots"
        bar.update(task, completed=dialogues, description=status)
        if not console.is_terminal and row is not last_printed_row:
            if {"decompositions", "evolutions"} <= row.keys():
                status += f", {row['decompositions']:,} shrunk, {row['evolutions']:,} grown"
            console.print(f"{row['dialogues']:>9,} dialogues: {status}", soft_wrap=True)
            last_printed_row = row

    with bar if console.is_terminal else nullcontext():
        yield update_progress


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. `title` is the heading of the first column, and `header` has the others."""
    columns = (Column(name, justify="right", overflow="fold") for name in header)
    table = Table(Column(title, overflow="fold"), *columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    _create_console().print(table)


def show_run(directory: RunDirectory) -> None:
    """Print the final scores of a finished run."""
    summary, config = directory.read(SUMMARY), directory.read_config()
    by_user = {"agenda": summary} | summary.get("by_user", {})
    names = (
        [f"{config.preset} with {user}" for user in by_user]
        if len(by_user) > 1
        else [config.preset]
    )
    _show_scores(
        f"{_format_goals([summary])}, {_format_channel(dict(config) | summary)}",
        names,
        list(by_user.values()),
    )
    print(
        f"Trained on {', '.join(summary['train_domains'])}: "
        f"{summary['train_dialogues']:,} dialogues in {summary['train_seconds']:.1f} s."
    )
    print(f"Run folder: {directory.path}")


def show_results(results: Sequence[Mapping[str, Any]]) -> None:
    """Print the results of `compare` side by side."""
    first, names = results[0], [_format_policy_name(result) for result in results]
    goals = _format_goals(results) + (f" of {first['goals']}" if first["goals"] else "")
    print(
        f"{first['task']}, domains: {first['domains']}, {first['backend']} backend, "
        f"{first['space']} space, {_format_user(first['user'])}, {_format_channel(first)}, "
        f"{goals}, seed {first['seed']}"
    )
    for result in results:
        if not result.get("finished", True):
            print(f"{result['policy']} is of an unfinished run.")
        if result["space"] != first["space"] or not result["mask"]:
            unmasked = "" if result["mask"] else ", with no mask"
            print(f"{result['policy']} plays in the {result['space']} space{unmasked}.")
    _show_scores("", names, results)
    for category in ("domain", "habit"):
        _show_breakdown(category, names, [result.get(f"by_{category}", {}) for result in results])
    counters = [
        Counter({(row["cause"], row["domain"]): row["dialogues"] for row in result["failures"]})
        for result in results
    ]
    if keys := sorted(set().union(*counters), key=lambda key: (-counters[0][key], key)):
        rows = (
            [f"{domain}: {cause}", *(f"{counter[cause, domain]:,}" for counter in counters)]
            for cause, domain in keys
        )
        show_table("first cause of failure", names, rows)
    for result in results:
        if "train_domains" in result:
            print(f"{result['policy']} was trained on {', '.join(result['train_domains'])}.")
        for episode in result.get("failed_dialogues", ()):
            print(f"\n{result['policy']} failed in {episode['domain']}: {episode['cause']}")
            print(f"  goal    {json.dumps(episode['goal'])}")
            for turn in episode["turns"]:
                _show_turn(*turn)


def _show_turn(speaker: str, acts: list[Act], message: Mapping[str, Any] | None = None) -> None:
    if not message:
        print(f"  {speaker:7} {format_acts(acts)}")
        return
    print(f"  {speaker:7} {message['text']}")
    print(f"    true acts        {format_acts(message['true_acts'])}")
    print(f"    understood acts  {format_acts(acts)}")


def _format_policy_name(result: Mapping[str, Any]) -> str:
    """Append the space to a built-in policy's name, because it differs between spaces."""
    is_baseline = result["policy"] in BUILT_IN_POLICIES and result["space"] != "summary"
    return f"{result['policy']} ({result['space']} space)" if is_baseline else result["policy"]


def _show_breakdown(
    category: str, names: Sequence[str], results: Sequence[Mapping[str, Any]]
) -> None:
    """Print strict success by `category`. The counts, which vary by policy, are the first's."""
    rows = [
        [name, f"{row['dialogues']:,}"]
        + [f"{result[name]['strict_success']:.3f}" if name in result else "-" for result in results]
        for name, row in results[0].items()
    ]
    if rows:
        show_table(f"strict success by {category}", ["dialogues", *names], rows)


def show_replay(results: Sequence[Mapping[str, Any]]) -> None:
    """Print the results of `replay` side by side."""
    from convlab_bpl.experiment.replay import REPLAY_SCORES

    def format_cell(count: int, of: int, ratio: float | None) -> str:
        return "-" if ratio is None else f"{ratio:.2f} ({count:,} of {of:,})"

    rows = (
        [label, *(format_cell(**result[name]) for result in results)]
        for name, label in REPLAY_SCORES.items()
    )
    title = "{turns:,} user turns of {dialogues:,} dialogues".format_map(results[0])
    show_table(title, [result["policy"] for result in results], rows)


def show_distillation(report: Mapping[str, Any]) -> None:
    """Print the result of `evaluate_distillation`."""
    names = ("original", "copy")
    rows = (
        [label, *("-" if (x := report[name][key]) is None else f"{x:.{digits}f}" for name in names)]
        for key, (label, digits) in SCORES.items()
        if key in report["copy"]
    )
    show_table(f"Distilled; {report['dialogues']:,} test goals", ["", *names], rows)
    print(f"The copy acts as the original does in {report['agreement']:.1%} of its turns.")


def show_bench(result: Mapping[str, Any]) -> None:
    """Print the benchmark's rates and times."""
    rows = (
        [name, *("-" if rate is None else f"{rate:,.0f}" for rate in rates.values())]
        for name, rates in result["acts_per_second"].items()
    )
    show_table("system acts a second", ["ours", "stock ConvLab-2", "ratio"], rows)
    if "waits" in result:
        show_table(
            "command",
            ["seconds"],
            ([command, f"{seconds:.1f}"] for command, seconds in result["waits"].items()),
        )
    print(result["convlab2_missing"] or result["machine"])


def _format_goals(results: Sequence[Mapping[str, Any]]) -> str:
    is_held_out = all(result["held_out"] for result in results)
    return "held-out goals" if is_held_out else "goals that training may have had"


def _format_user(user: Mapping[str, Any]) -> str:
    overrides = ", ".join(f"{key}={value}" for key, value in user.items() if key != "name")
    return f"{user['name']} user" + f" ({overrides})" * bool(overrides)


def _format_channel(settings: Mapping[str, Any]) -> str:
    if sentences := settings.get("sentences"):
        return f"{sentences['source']} sentences, {settings['nlu']} NLU"
    templates = {
        "slot_error": "slot error {slot_error:g} ({slot_error_mode})",
        "intent_error": "intent error {intent_error:g}",
    }
    parts = (template.format_map(settings) for key, template in templates.items() if settings[key])
    return ", ".join(parts) or "no noise"


def _show_scores(title: str, names: Sequence[str], results: Sequence[Mapping[str, Any]]) -> None:
    rows = {
        label: ["-" if result[key] is None else f"{result[key]:.{digits}f}" for result in results]
        for key, (label, digits) in SCORES.items()
    }
    rows["dialogues"] = [f"{result['dialogues']:,}" for result in results]
    if "text" in results[0]:
        for labels, template in ((CHANNEL_RATES, "{:.3f}"), (CHANNEL_COUNTS, "{:,}")):
            rows |= {
                label: [template.format(result["text"][key]) for result in results]
                for key, label in labels.items()
                if label
            }
    if invalid_count := len(results[0]["unplayable"]):
        total = get_goal_file_size(results[0])
        count = f"{invalid_count:,} of {total:,}" if total else f"{invalid_count:,}"
        rows["solvable, of those played"] = rows.pop(SCORES["ceiling"].label)
        rows["goals left out as unplayable"] = [count] * len(results)
    show_table(title, names, ([label, *cells] for label, cells in rows.items()))
