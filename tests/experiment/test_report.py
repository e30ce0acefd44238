import csv
import json
import re
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from scipy import stats

from convlab_bpl.experiment.comparison import compare
from convlab_bpl.report import formats, statistics
from convlab_bpl.report.baseline import select_baseline
from convlab_bpl.report.build import Section, render_html
from convlab_bpl.report.cells import UNIT_INTERVAL, make_mean_cell
from convlab_bpl.report.external import save_result
from convlab_bpl.report.figures import plot_curve_grid
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.overview import build_overview_tables
from convlab_bpl.report.results import (
    Result,
    group_by_task,
    read_csv,
    read_results,
    serialize_results,
)
from convlab_bpl.report.tables import build_task_tables

FINAL_SCORES = {"dqn": [0.5, 0.6, 0.7], "bpl": [0.8, 0.9, 1.0], "idle": [0.7, 0.8, 0.6]}


def make_results(final_scores=FINAL_SCORES, budget=100, **overrides):
    """Return one run for each score. Success grows linearly from 0 over `budget` dialogues."""
    fields = {"task": "toy", "goals": "held-out", "reward": -1, "turns": 10, "split_version": 2}
    points = (("curve", 0), ("curve", budget // 2), ("curve", budget), ("final", budget))
    return [
        Result(
            **{"method": method, "seed": seed, "point": point, "dialogues": dialogue_count},
            **dict.fromkeys(("success", "strict_success"), score * dialogue_count / budget),
            **fields | overrides,
        )
        for method, scores in final_scores.items()
        for seed, score in enumerate(scores)
        for point, dialogue_count in points
    ]


def build_tables(results, **options):
    return list(build_task_tables("toy", group_by_task(results)["toy"], ReportOptions(**options)))


def write_results(path, results):
    Path(path).write_bytes(serialize_results(results).encode())
    return Path(path)


def read_names(*paths):
    return {(result.task, result.method) for result in read_results(list(map(Path, paths)))}


def read_cells():
    with Path("report/tables.csv").open(newline="") as file:
        return {(r["table"], r["row"], r["column"]): r["text"] for r in csv.DictReader(file)}


def test_statistics_match_reference_values():
    assert statistics.compute_ci_half_width([1, 2, 3]) == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert statistics.compute_ci_half_width([1]) is None
    # t = 3.674 on 4 degrees of freedom.
    p = statistics.compute_mean_difference_p_value([1, 2, 3], [4, 5, 6])
    assert p == pytest.approx(0.0213, abs=1e-4)
    assert statistics.compute_mean_difference_p_value([1], [2, 3]) is None
    adjusted = statistics.apply_holm_correction([0.01, None, 0.04, 0.03])
    assert adjusted == pytest.approx([0.03, None, 0.06, 0.06])
    assert statistics.compute_sign_test_p_value(9, 1) == pytest.approx(2 * 11 / 1024)
    assert statistics.compute_fisher_p_value([True] * 4, [False] * 4) == pytest.approx(2 / 70)
    assert statistics.compute_wilson_interval(8, 10) == pytest.approx((0.490, 0.943), abs=1e-3)


@pytest.mark.parametrize(
    "samples", [([1.0] * 5, [0.0] * 5), ([0.1] * 3, [0.7] * 6), ([0.5] * 2, [0.5] * 4)]
)
def test_constant_samples_use_exact_permutation_test(samples):
    expected = stats.permutation_test(
        samples, lambda a, b: abs(np.mean(a) - np.mean(b)), alternative="greater"
    )
    assert statistics.compute_mean_difference_p_value(*samples) == pytest.approx(expected.pvalue)


def test_constant_scores_differ_significantly():
    table, _ = build_tables(make_results({"dqn": [0.0] * 5, "bpl": [1.0] * 5}))
    assert table.rows[0][-1].value == pytest.approx(2 / 252)
    assert table.finding.endswith("Against dqn (0.000), at p < 0.05: bpl is higher.")


@pytest.mark.parametrize(
    ("final_scores", "expected"),
    [
        ({"dqn": [0.1, 0.2]}, "No test: the table has one method."),
        ({"dqn": [0.1], "bpl": [0.3, 0.4]}, "dqn and another method each need at least 2 seeds."),
    ],
)
def test_untested_table_states_reason(final_scores, expected):
    assert build_tables(make_results(final_scores))[0].finding.endswith(expected)


def test_report_writes_all_formats(cli, real_figures):
    write_results("results.csv", make_results())
    assert cli("report", "results.csv", "--at", 60, "--reach", 0.75)[0] == 0
    cells, final_title = read_cells(), "toy: at the end of training"
    assert cells[final_title, "bpl", "success"] == "0.900 (0.652 to 1.000)"
    assert cells[final_title, "bpl", "p"] == "0.043"  # twice 0.0213, as the smaller of two
    assert cells["toy: after 60 dialogues", "dqn", "success"] == "0.300 ± 0.124"
    assert cells["toy: after 60 dialogues", "dqn", "dialogues"] == "50"
    title = "toy: dialogues to reach strict success 0.75"
    medians = [cells[title, method, "dialogues"] for method in FINAL_SCORES]
    assert medians == ["not within 100", "100", "not within 100"]
    assert cells[title, "idle", "fastest seed"] == "100"
    page = Path("report/report.html").read_text()
    assert page.count('src="data:image/svg') == page.count("src=") == 2
    assert "<strong>0.900 (0.652 to 1.000)</strong>" in re.sub("</?span>", "", page)
    latex, markdown = (Path("report", name).read_text() for name in ("tables.tex", "tables.md"))
    assert r"bpl & 3 & 100 & \textbf{0.900 (0.652 to 1.000)}" in latex
    assert r"dqn & 3 & 100 & 0.600 $\pm$ 0.248" in latex
    assert "| bpl | 3 | 100 | **0.900 (0.652 to 1.000)** |" in markdown
    assert all("Highest strict success: bpl, with 0.900." in t for t in (page, latex, markdown))
    magic_bytes = {".pdf": b"%PDF", ".svg": b"<?xml", ".png": b"\x89PNG"}
    linked_paths = {Path("report", name) for name in re.findall(r'href="(figures/.+?)"', page)}
    assert len(linked_paths) == 6 and linked_paths == set(Path("report/figures").iterdir())
    assert all(path.read_bytes().startswith(magic_bytes[path.suffix]) for path in linked_paths)


def test_tables_are_sorted_and_summarize_differences():
    final_scores = FINAL_SCORES | {"bad": [0.0, 0.1, 0.2], "once": [0.75]}
    score_table, efficiency_table = build_tables(make_results(final_scores), reach=0.5)
    assert [row[0].text for row in score_table.rows] == ["bpl", "once", "idle", "dqn", "bad"]
    # All rewards and turns are equal, so neither column has a best cell.
    assert [sum(cell.best for cell in row) for row in score_table.rows] == [2, 0, 0, 0, 0]
    assert score_table.finding == (
        "Highest strict success: bpl, with 0.900. Against dqn (0.600), at p < 0.05: bpl is higher; "
        "bad is lower; no significant difference for 1 method; no test for 1 method with 1 seed."
    )
    assert efficiency_table.rows[-1][0].text == "bad"
    assert efficiency_table.finding.endswith("4 of 5 methods reached it on every seed.")


def test_baseline_with_shorter_budget_is_replaced_in_later_tables():
    results = make_results({"bpl": [0.1, 0.2]}) + make_results({"dqn": [0.5, 0.6]}, budget=40)
    results += make_results({"ppo": [0.8, 0.9]})
    final_table, late_table, _ = build_tables(results, at=[100])
    assert "Against dqn " in final_table.finding and "Against ppo " in late_table.finding


@pytest.mark.parametrize(
    ("settings_by_method", "requested_name", "expected"),
    [
        ({"acl": {}, "ppo": {}, "dqn": {}}, None, "dqn"),
        ({"acl": {}, "dqn dialogues=9": {}}, None, "dqn dialogues=9"),
        ({"dqn reward=a": {"reward": "a"}, "dqn x=1": {"reward": "paper"}}, None, "dqn x=1"),
        ({"acl": {"curriculum.name": "acl"}, "mine": {"curriculum.name": "none"}}, None, "mine"),
        ({"dqn": {}, "sdpl dialogues=9": {}}, "sdpl", "sdpl dialogues=9"),
        ({"acl": {}, "dqn": {}}, "sdpl", "dqn"),
    ],
)
def test_select_baseline(settings_by_method, requested_name, expected):
    runs = {
        method: [make_results({method: [0.5]}, settings=json.dumps(settings))]
        for method, settings in settings_by_method.items()
    }
    assert select_baseline(runs, requested_name) == expected


@given(scores=st.lists(st.integers(1, 5), min_size=2, max_size=6))
def test_interval_is_within_bounds(scores):
    cell = make_mean_cell(scores, 2, (1, 5))
    mean, *interval = map(Decimal, re.findall(r"[\d.]+", cell.text))
    low, high = (mean - interval[0], mean + interval[0]) if "±" in cell.text else interval
    assert 1 <= low <= mean <= high <= 5 and 1 <= cell.low <= cell.value <= cell.high <= 5
    assert [float(low), float(high)] == pytest.approx([cell.low, cell.high], abs=0.011)


def test_each_method_has_subplot_with_baseline():
    runs = group_by_task(make_results(FINAL_SCORES | {f"m{n}": [n / 20] for n in range(17)}))["toy"]
    figure = plot_curve_grid(runs, "dqn", "success", "success", UNIT_INTERVAL)
    final_y = {a.get_title(): [line.get_ydata()[-1] for line in a.lines] for a in figure.axes}
    assert len(final_y) == 19 and final_y["m4"] == [0.6, 0.2] and final_y["bpl"] == [0.6, 0.9]
    assert max(band.get_paths()[0].vertices[:, 1].max() for band in figure.axes[0].collections) == 1


def test_sweep_runs_get_distinct_names_and_results_csv_rebuilds_tables(cli):
    sweep = 'presets = "dqn"\nseeds = 2\n[settings]\ndialogues = 130\nlearner.hidden = [4, 80]'
    Path("sweep.toml").write_text(sweep + "\ntest_goals = 50\nvalidation_goals = 20")
    cli("sweep", "sweep.toml", "--out", "runs", "--workers", 1)
    first, second, *_ = sorted(Path("runs").glob("*/*/*"))
    shutil.copytree(first, "runs/a copy")
    shutil.copytree(second, "runs/unfinished", ignore=lambda *_: ["summary.json"])
    _, stdout, stderr = cli("report", "runs")
    assert "| dqn learner.hidden=4 | 2 |" in stdout and "| dqn | 2 |" in stdout
    assert "unfinished is not finished" in stderr
    cli("report", "runs/report/results.csv")
    for name in ("tables.md", "tables.csv", "tables.tex", "results.csv"):
        assert Path("report", name).read_bytes() == Path("runs/report", name).read_bytes()


def test_split_versions_are_separate_tasks(empty_directory):
    legacy_path = ROOT / "tests/data/format-2/results.csv"
    legacy_results = read_csv(legacy_path)
    [(task, method)] = read_names(legacy_path)
    new_results = [result.model_copy(update={"split_version": 2}) for result in legacy_results]
    expected = {(f"{task} split_version={version}", method) for version in (1, 2)}
    assert read_names(legacy_path, write_results("new.csv", new_results)) == expected
    assert read_names(write_results("concatenated.csv", legacy_results + new_results)) == expected
    write_results("merged.csv", read_results([legacy_path, Path("new.csv")]))
    assert read_results([Path("merged.csv"), legacy_path]) == read_results([Path("merged.csv")])
    assert read_names("merged.csv") == expected


def test_overview_does_not_span_split_versions(empty_directory):
    results = make_results(task="toy domains=1", split_version=1) + make_results()
    tasks = group_by_task(read_results([write_results("results.csv", results)]))
    assert len(tasks) == 2 and not list(build_overview_tables(tasks, ReportOptions()))


@pytest.mark.parametrize("source", ["format-1/results.csv.gz", "format-2/finished"])
def test_released_results_have_split_version_1(source):
    results = read_results([ROOT / "tests/data" / source])
    assert {result.split_version for result in results} == {1}
    assert not any("split_version" in result.task for result in results)


def test_run_is_reported_without_its_custom_module(empty_directory):
    path = shutil.copytree(ROOT / "tests/data/format-2/finished", "run") / Path("config.json")
    record = json.loads(path.read_text())
    record["config"] |= {"preset": "mine", "curriculum": {"name": "missing_module:Mine"}}
    path.write_text(json.dumps(record))
    assert [method for _, method in read_names("run")] == ["mine"]


def test_external_result_is_not_labeled_held_out_or_pooled(empty_directory):
    [result] = compare(lambda _, action_mask: np.zeros_like(action_mask), 5)
    save_result("external.csv", result, "dqn", seed=7, dialogues=100)
    write_results("results.csv", make_results(task="multiwoz", settings='{"version": "0"}'))
    [runs] = group_by_task(read_results([Path("external.csv"), Path("results.csv")])).values()
    assert next(build_task_tables("multiwoz", runs, ReportOptions())).note.startswith(
        "On held-out goals (bpl, dqn and idle) or possibly seen goals (dqn trained=outside). "
    )


def test_method_name_is_escaped_in_every_format(cli, real_figures):
    name = "=<script>$\\x$|_a&"
    write_results("results.csv", make_results({name: [0.5]}))
    assert cli("report", "results.csv")[0] == 0
    assert "<script>" not in Path("report/report.html").read_text()
    assert {row for _, row, _ in read_cells()} == {"'" + name}
    assert r"| =\<script\>\$\\x\$\|\_a\& |" in Path("report/tables.md").read_text()
    assert r"\$\textbackslash{}x\$\textbar{}\_a\&" in Path("report/tables.tex").read_text()


@given(name=st.text("=+-@' \t,\"\nab", min_size=1))
def test_method_name_round_trips_through_results_csv(tmp_path, name):
    results = make_results({name: [1.0]})
    assert read_csv(write_results(tmp_path / "results.csv", results)) == results
    [field] = next(csv.reader([formats.serialize_csv_rows([[name]])]))
    assert not field.strip().startswith(tuple("=+-@"))


VALID_CSV = serialize_results(make_results())


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (VALID_CSV, ["--baseline", "dqm"], "Did you mean 'dqn'"),
        (VALID_CSV, ["--reach", 80], "reach = 80"),
        (serialize_results(make_results()[:-1]), [], "got dialogues=0 and point='curve'"),
        (serialize_results(make_results() + make_results({"dqn": [0.1]})), [], "different results"),
        (VALID_CSV.replace("\n3,", "\n4,"), [], "format 4; upgrade"),
        (VALID_CSV.replace("0.25", "x"), [], "row 3: success = 'x'"),
        ("", [], "there is no finished run or study"),
    ],
    ids=range(7),
)
def test_invalid_input_exits_with_status_2(cli, text, options, message):
    Path("results.csv").write_text(text)
    status, _, stderr = cli("report", "results.csv", *options)
    assert status == 2 and message in stderr


def test_overview_has_column_group_for_each_split():
    results = make_results() + make_results({"dqn": [1, 1, 1]}, task="toy domains=1")
    [table] = build_overview_tables(group_by_task(results), ReportOptions(reach=0.7))
    cells = {row[0].text: dict(zip(table.header, row, strict=True)) for row in table.rows}
    assert cells["dqn"]["1 domain: strict success"].text == "1.00 ± 0.00"
    assert cells["bpl"]["all domains: strict success"].text == "0.90 (0.65 to 1.00)"
    assert cells["bpl"]["1 domain: strict success"].text == "n/a"
    medians = [cells[method]["all domains: dialogues to 0.7"].text for method in FINAL_SCORES]
    assert medians == ["no (1 of 3)", "100", "100 (2 of 3)"]


def test_every_column_fits_desktop_and_phone_viewports():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("requires chromium on PATH")
    long_name = "bpl-ppo curriculum.revisit=0.0 curriculum.by_domain=False learner.hidden=64"
    final_scores = {"dqn": [0.0, 0.1, 0.9], long_name: [0.8, 0.9, 1.0]}
    tasks = group_by_task(
        [
            result.model_copy(update={"inform_f1": result.success, "reward": -99 * result.seed})
            for split in (1, 3, 7)
            for result in make_results(final_scores, 100_000, task=f"toy domains={split}")
        ]
    )
    tables = [*build_overview_tables(tasks, ReportOptions())]
    tables += build_task_tables("toy", tasks["toy domains=7"], ReportOptions())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_content(render_html([Section("toy", tables)]))
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            right_edges = page.locator("td span").evaluate_all(
                "spans => spans.map(span => span.getBoundingClientRect().right)"
            )
            assert 0 < min(right_edges) <= max(right_edges) <= width
