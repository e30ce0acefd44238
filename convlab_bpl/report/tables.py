"""The tables of one task: one row for each method, with confidence intervals over seeds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TypeAlias

from convlab_bpl.evaluation.metrics import CURVE_SCORES
from convlab_bpl.report.baseline import select_baseline
from convlab_bpl.report.cells import (
    CORRELATION_BOUNDS,
    NON_NEGATIVE,
    UNBOUNDED,
    UNIT_INTERVAL,
    Rows,
    describe_best,
    format_count,
    join_names,
    make_count_cell,
    make_mean_cell,
    make_p_value_cell,
    mark_best,
)
from convlab_bpl.report.curves import compute_sample_efficiency, select_methods_with_curves
from convlab_bpl.report.formats import MISSING_CELL, Cell, Table
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.results import DIFFICULTY_INDICATORS, Result, RunsByMethod
from convlab_bpl.report.statistics import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_mean_difference_p_value,
)

# For each method, one evaluation of each seed.
_ResultsByMethod: TypeAlias = Mapping[str, Sequence[Result]]

_SHARED_GOALS_NOTE = (
    "All seeds play the same goals, so the intervals do not cover the draw of those goals."
)
INTERVAL_NOTE = f"Means over seeds with 95% t intervals. {_SHARED_GOALS_NOTE}"
_METRIC_BOUNDS = {"reward": UNBOUNDED, "turns": NON_NEGATIVE}
# A curriculum is flagged as inactive if it is below the first threshold and above the second.
# Sampling noise in pool usage is about 0.05.
SHORTENED_THRESHOLD, POOL_USAGE_THRESHOLD = 0.05, 0.9
_GOAL_USAGE_NOTE = (
    "Shortened: the fraction of training dialogues that played a subgoal. "
    "Pool in use: the fraction of the training goals sampled from at a time, estimated from how "
    "often recent goals recurred. Uniform sampling gives about 1. A curriculum did next to nothing "
    f"if it shortened under {SHORTENED_THRESHOLD:.0%} and used over {POOL_USAGE_THRESHOLD:.0%}. "
    "Means over seeds with 95% t intervals."
)


def sort_by_mean(scores: Mapping[str, Sequence[float]]) -> list[str]:
    """Return the methods in descending order of mean score."""
    return sorted(scores, key=lambda method: -fmean(scores[method]))


def build_task_tables(task: str, runs: RunsByMethod, options: ReportOptions) -> Iterator[Table]:
    """Yield the score, sample efficiency, correlation and goal usage tables of one task."""
    final_results = {method: [run[-1] for run in seed_runs] for method, seed_runs in runs.items()}
    baseline = select_baseline(runs, options.baseline)
    yield _build_score_table(f"{task}: at the end of training", final_results, baseline, options)
    curve_runs = select_methods_with_curves(runs)
    for dialogue_count in options.at:
        results = {
            method: [
                [r for r in run[:-1] if r.dialogues <= dialogue_count][-1] for run in seed_runs
            ]
            for method, seed_runs in curve_runs.items()
            if all(run[-1].dialogues >= dialogue_count for run in seed_runs)
        }
        if results:
            title = f"{task}: after {dialogue_count:,} dialogues"
            baseline = select_baseline({m: runs[m] for m in results}, options.baseline)
            yield _build_score_table(title, results, baseline, options)
    if curve_runs:
        yield _build_sample_efficiency_table(task, curve_runs, options)
    yield from _build_correlation_tables(task, final_results)
    yield from _build_goal_usage_tables(task, final_results)


def _build_score_table(
    title: str, results: _ResultsByMethod, baseline: str, options: ReportOptions
) -> Table:
    label = CURVE_SCORES[options.metric].label
    scores = {method: [getattr(r, options.metric) for r in results[method]] for method in results}
    methods = sort_by_mean(scores)
    p_values = apply_holm_correction(
        [
            None if m == baseline else compute_mean_difference_p_value(scores[m], scores[baseline])
            for m in methods
        ]
    )
    rows: Rows = [
        [Cell(method), *_make_score_cells(results[method]), make_p_value_cell(p)]
        for method, p in zip(methods, p_values, strict=True)
    ]
    all_results = [result for method in methods for result in results[method]]
    unplayable_count = max(result.unplayable or 0 for result in all_results)
    ceiling = min(result.ceiling or 1 for result in all_results)
    note = f"On {_describe_goal_sets(results)}"
    note += f", of which {ceiling:.3f} can be solved. " if ceiling < 1 else ". "
    if any(result.split_version == 1 and result.goals != "training" for result in all_results):
        note += "With split_version=1, a curriculum's subgoals may equal test goals. "
    if unplayable_count:
        note += f"Left out as unplayable: {unplayable_count:,} of the file's goals. "
    note += (
        f"{INTERVAL_NOTE} p: Welch's test of {label} against {baseline}, or the exact "
        "permutation test if neither method's seeds vary, with Holm's correction over this table."
    )
    header = ["method", "seeds", "dialogues", *(label for label, _ in CURVE_SCORES.values()), "p"]
    # Turns are not marked: a policy that fails immediately has the fewest.
    max_columns = [header.index(s.label) for key, s in CURVE_SCORES.items() if key != "turns"]
    rows, column = mark_best(rows, max_columns), header.index(label)
    finding = describe_best(rows, column, f"Highest {label}")
    return Table(title, header, rows, note, finding + _describe_differences(rows, column, baseline))


def _make_score_cells(seed_results: Sequence[Result]) -> Iterator[Cell]:
    yield make_count_cell(len(seed_results))
    # Dialogue counts vary over seeds if an external learner's budget is in steps.
    yield make_count_cell(round(fmean(result.dialogues for result in seed_results)))
    for metric, (_, digits) in CURVE_SCORES.items():
        values = [getattr(result, metric) for result in seed_results]
        yield make_mean_cell(values, digits, _METRIC_BOUNDS.get(metric, UNIT_INTERVAL))


def _describe_differences(rows: Rows, column: int, baseline: str) -> str:
    """Summarize how each row differs from `baseline` in `column`. p-values are the last column."""
    if len(rows) == 1:
        return "No test: the table has one method."
    tested_rows = [row for row in rows if row[-1].value is not None]
    if not tested_rows:
        return f"No test: {baseline} and another method each need at least 2 seeds."
    [baseline_cell] = [row[column] for row in rows if row[0].text == baseline]
    names_by_direction = defaultdict(list)
    for row in tested_rows:
        if (row[-1].value or 0) < SIGNIFICANCE_LEVEL:
            is_higher = (row[column].value or 0) > (baseline_cell.value or 0)
            names_by_direction["higher" if is_higher else "lower"].append(row[0].text)
    clauses = [
        f"{join_names(names)} {'are' if names[1:] else 'is'} {direction}"
        for direction, names in names_by_direction.items()
    ]
    if insignificant_count := len(tested_rows) - sum(map(len, names_by_direction.values())):
        clauses.append(
            f"no significant difference for {format_count(insignificant_count, 'method')}"
        )
    if untested_count := len(rows) - len(tested_rows) - 1:
        clauses.append(f"no test for {format_count(untested_count, 'method')} with 1 seed")
    return (
        f"Against {baseline} ({baseline_cell.value_text}), at p < {SIGNIFICANCE_LEVEL}: "
        f"{'; '.join(clauses)}."
    )


def _build_sample_efficiency_table(task: str, runs: RunsByMethod, options: ReportOptions) -> Table:
    efficiencies = {method: compute_sample_efficiency(runs[method], options) for method in runs}
    rows = []
    for method, efficiency in sorted(
        efficiencies.items(), key=lambda item: (item[1].median_count, -item[1].reached_count)
    ):
        counts, reached_count = efficiency.dialogue_counts, efficiency.reached_count
        infinite_text = f"not within {min(run[-1].dialogues for run in runs[method]):,}"
        rows.append(
            [
                Cell(method),
                Cell(f"{reached_count} of {len(counts)}", reached_count),
                *(
                    make_count_cell(count, infinite_text)
                    for count in (efficiency.median_count, min(counts), max(counts))
                ),
            ]
        )
    title = f"{task}: dialogues to reach {CURVE_SCORES[options.metric].label} {options.reach:g}"
    header = ["method", "seeds that did", "dialogues", "fastest seed", "slowest seed"]
    goal_sets = _describe_goal_sets({method: [run[0] for run in runs[method]] for method in runs})
    note = (
        f"Dialogues: the median over seeds of the first evaluation on {goal_sets} that reached "
        f"{options.reach:g}. A seed that never reached it counts as the slowest. "
        + _SHARED_GOALS_NOTE
    )
    marked_rows = mark_best(rows, min_columns=[2])
    complete_count = sum(row[-1].value is not None for row in rows)
    finding = describe_best(marked_rows, 2, "Fewest dialogues")
    finding += f"{complete_count} of {format_count(len(rows), 'method')} reached it on every seed."
    return Table(title, header, marked_rows, note, finding)


def _build_correlation_tables(task: str, final_results: _ResultsByMethod) -> Iterator[Table]:
    """Yield one table if any method recorded learned difficulty, and otherwise none."""
    rows = []
    for method, results in final_results.items():
        cells = [
            make_mean_cell([getattr(r, f"with_{name}") for r in results], 2, CORRELATION_BOUNDS)
            for name in DIFFICULTY_INDICATORS
        ]
        if set(cells) != {MISSING_CELL}:
            rows.append([Cell(method), *cells])
    if rows:
        header = ["method", *(name.replace("_", " ") for name in DIFFICULTY_INDICATORS)]
        _, method, indicator, value_text = max(
            (abs(cell.value), row[0].text, indicator, cell.value_text)
            for row in rows
            for indicator, cell in zip(header, row, strict=True)
            if cell.value is not None
        )
        finding = f"The strongest correlation is that of {method} with {indicator}, {value_text}."
        note = (
            "Spearman's correlation over the training goals that the curriculum scored. "
            "Means over seeds with 95% t intervals."
        )
        yield Table(f"{task}: learned difficulty against other signs", header, rows, note, finding)


def _build_goal_usage_tables(task: str, final_results: _ResultsByMethod) -> Iterator[Table]:
    """Yield one table if any method recorded its goal usage, and otherwise none."""
    rows = []
    for method, results in final_results.items():
        shortened = make_mean_cell([result.shortened_goals for result in results], 2)
        usage = make_mean_cell([result.pool_in_use for result in results], 2)
        if shortened.value is not None and usage.value is not None:
            inactive = shortened.value < SHORTENED_THRESHOLD and usage.value > POOL_USAGE_THRESHOLD
            rows.append([Cell(method), shortened, usage, Cell("did next to nothing" * inactive)])
    if rows:
        header = ["method", "shortened", "pool in use", "flag"]
        flagged_names = join_names([row[0].text for row in rows if row[-1].text]) or "none"
        finding = f"Curricula that left the goals almost as they were: {flagged_names}."
        yield Table(
            f"{task}: how much the curriculum changed the goals",
            header,
            rows,
            _GOAL_USAGE_NOTE,
            finding,
        )


def _describe_goal_sets(results: _ResultsByMethod) -> str:
    """Name the evaluation goal set. If there are several, list the methods of each."""
    methods_by_goal_set = defaultdict(list)
    for method, seed_results in results.items():
        for goal_set in {result.goals for result in seed_results}:
            methods_by_goal_set[goal_set].append(method)
    return " or ".join(
        f"{goal_set} goals" + f" ({join_names(methods)})" * (len(methods_by_goal_set) > 1)
        for goal_set, methods in sorted(methods_by_goal_set.items())
    )
