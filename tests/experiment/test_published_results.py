"""The manual's `report` commands reproduce its tables from the stored per-seed results."""

import re
import shlex
from statistics import fmean

import pytest
import typer
from helpers import ROOT

from convlab_bpl.cli import app
from convlab_bpl.evaluation.metrics import SCORES
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.overview import build_overview_tables
from convlab_bpl.report.results import get_preset_name, group_by_task, read_results
from convlab_bpl.report.tables import build_task_tables

RESULTS_PAGE = (ROOT / "docs/results.md").read_text("utf-8")
README = (ROOT / "README.md").read_text("utf-8")
PAPER_BPL = "bpl-ppo curriculum.revisit=0.0 curriculum.by_domain=False curriculum.min_growth=0.0"
# The label of each row of the README's benchmark table, and its PPO and DQN methods.
README_METHODS = {
    "No curriculum": ("ppo", "dqn"),
    "Hindsight": ("ppo-her", "her"),
    "Reward each part": ("ppo-progress", "dqn-progress"),
    "Short goals first": ("ppo-cl-rule", None),
    "BPL as in its paper": (PAPER_BPL, "bpl-ar"),
    "BPL with our extensions": ("bpl-ppo", None),
}


def parse_row(markdown, label):
    """Return the cells after the first, of the only table row that starts with `label`."""
    [row] = re.findall(rf"^\| {re.escape(label)}.*", markdown, re.MULTILINE)
    return [cell.strip() for cell in row.split("|")[2:-1]]


def get_section(title):
    return RESULTS_PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def load_tasks(*sweep_names):
    return group_by_task(read_results([ROOT / f"docs/results/{n}.csv.gz" for n in sweep_names]))


@pytest.fixture(scope="module")
def benchmark_tasks():
    return load_tasks("benchmark")


def parse_documented_options(sweep_name):
    """Return the options of the manual's `report` command for a stored sweep."""
    pattern = rf"convlab-bpl report (docs/results/{sweep_name}.csv.gz.*)"
    [arguments] = re.findall(pattern, RESULTS_PAGE)
    command = typer.main.get_command(app).commands["report"]
    params = command.make_context("report", shlex.split(arguments)).params
    return ReportOptions.parse({k: params[k] for k in ReportOptions.model_fields if params[k]})


def format_interval_variants(cell):
    """The manual may publish an interval clipped or unclipped, with two or three decimals."""
    for spec in (".2f", ".3f"):
        yield f"{cell.value:{spec}} ± {cell.half_width:{spec}}"
        yield f"{cell.value:{spec}} ({cell.low:{spec}} to {cell.high:{spec}})"


@pytest.mark.parametrize("label", README_METHODS)
def test_readme_benchmark_cells_match_their_stored_runs(label):
    tasks = load_tasks("headline")
    expected = []
    for space, method in zip(("convlab2", "convlab2-500"), README_METHODS[label], strict=True):
        runs = tasks[f"multiwoz domains=7 space={space}"]
        expected.append(f"{fmean(run[-1].success for run in runs[method]):.2f}" if method else "")
    assert parse_row(README, label) == expected


@pytest.mark.parametrize("error_rate", ["0%", "20%"])
def test_readme_noise_cells_match_results_page(error_rate):
    trained, _, _, rule, _, _ = parse_row(RESULTS_PAGE, f"{error_rate}, `people`")
    assert parse_row(README, error_rate) == [trained.split()[0], rule]


def test_readme_speed_ratio_matches_speed_page():
    speed_page = (ROOT / "docs/speed.md").read_text("utf-8")
    thread_count, _, _, ratio, _ = parse_row(speed_page, "Training PPO in the `convlab2` space")
    assert thread_count == "1" and f"{ratio} times as fast as ConvLab-2's on one core" in README


def test_published_intervals_match_stored_results():
    options, computed = parse_documented_options("bpl-tables-2-6"), set()
    columns = SCORES[options.metric].label, "slots", "turns"
    for path in ROOT.glob("docs/results/*.csv.gz"):
        for task, runs in group_by_task(read_results([path])).items():
            computed |= {
                (get_preset_name(row[0].text), text)
                for table in build_task_tables(task, runs, options)
                for row in table.rows
                for column, cell in zip(table.header, row, strict=True)
                if column in columns and cell.half_width is not None
                for text in format_interval_variants(cell)
            }
    published = {
        (re.findall(r"`([a-z0-9+-]+)`", line)[-1], cell)
        for title in ("The benchmark", "BPL's paper", "SDPL's paper")
        for line in get_section(title).splitlines()
        for cell in re.findall(r"\S+ ± \S+|[\d.,]+ \([\d.,]+ to [\d.,]+\)", line)
    }
    assert len(published) > 200 and not published - computed


def test_documented_command_reproduces_benchmark_table(benchmark_tasks):
    tables = build_overview_tables(benchmark_tasks, parse_documented_options("benchmark"))
    rows = [row for table in tables for row in table.rows]
    page = re.sub(" [↑↓†]", "", RESULTS_PAGE)
    assert len(rows) == 17
    for method, *cells in rows:
        assert f"| `{method.text}` | {' | '.join(cell.text for cell in cells)} |" in page


def test_task_without_requested_baseline_keeps_its_default(benchmark_tasks):
    for space, expected_baseline in (("convlab2", "bpl-ppo"), ("convlab2-500", "dqn")):
        runs = benchmark_tasks[f"multiwoz domains=3 space={space}"]
        table = next(build_task_tables("task", runs, ReportOptions(baseline="bpl-ppo")))
        assert [row[0].text for row in table.rows if row[-1].value is None] == [expected_baseline]


def test_default_baseline_of_merged_sweeps_is_base_learner():
    runs = load_tasks("benchmark", "bpl-table-4")["multiwoz domains=3 space=convlab2-500"]
    table = next(build_task_tables("task", runs, ReportOptions()))
    [baseline_row] = [row for row in table.rows if row[-1].value is None]
    # Of the two dqn rows, this one has the budget of most other methods.
    assert (get_preset_name(baseline_row[0].text), baseline_row[2].value) == ("dqn", 1620)


def test_overview_and_task_table_agree_on_fastest_method(benchmark_tasks):
    options = ReportOptions(metric="success", reach=0.9)
    overview = next(build_overview_tables(benchmark_tasks, options))
    column = overview.header.index("3 domains: dialogues to 0.9")
    runs = benchmark_tasks["multiwoz domains=3 space=convlab2"]
    _final_table, table, _goal_usage_table = build_task_tables("task", runs, options)
    medians = {row[0].text: (row[2].value, row[2].best) for row in table.rows}
    assert medians == {row[0].text: (row[column].value, row[column].best) for row in overview.rows}
    assert table.finding.startswith("Fewest dialogues: ppo-lp, with 8,064. ")
