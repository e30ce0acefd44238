"""The overview table: one row for each method, and a column group for each split of a task."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from convlab_bpl.evaluation.metrics import SCORES
from convlab_bpl.report.cells import describe_best, make_count_cell, make_mean_cell, mark_best
from convlab_bpl.report.curves import compute_sample_efficiency, select_methods_with_curves
from convlab_bpl.report.formats import MISSING_CELL, Cell, Table
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.results import RunsByMethod
from convlab_bpl.report.tables import INTERVAL_NOTE

_SPLIT_PATTERN = re.compile(r" domains=(\S+)")


def build_overview_tables(
    tasks: Mapping[str, RunsByMethod], options: ReportOptions
) -> Iterator[Table]:
    """Yield a table for each group of two or more tasks that differ only in `domains`."""
    task_groups: dict[str, dict[str, RunsByMethod]] = defaultdict(dict)
    for task, runs in tasks.items():
        match = _SPLIT_PATTERN.search(task)
        split = match[1] if match else "all"
        task_groups[_SPLIT_PATTERN.sub("", task)][f"{split} domain{'s' * (split != '1')}"] = runs
    for task, splits in task_groups.items():
        if len(splits) > 1:
            yield _build_overview_table(task, splits, options)


def _build_overview_table(
    task: str, splits: Mapping[str, RunsByMethod], options: ReportOptions
) -> Table:
    label = SCORES[options.metric].label
    columns = label, "F1", f"dialogues to {options.reach:g}"
    header = ["method", *(f"{split}: {column}" for split in splits for column in columns)]
    rows = [
        [Cell(method), *(c for runs in splits.values() for c in _make_cells(method, runs, options))]
        for method in sorted({method for runs in splits.values() for method in runs})
    ]
    score_columns, f1_columns, count_columns = (range(start, len(header), 3) for start in (1, 2, 3))
    marked_rows = mark_best(rows, [*score_columns, *f1_columns], count_columns)
    finding = "".join(
        describe_best(marked_rows, column, f"Highest {label} on {split}")
        for split, column in zip(splits, score_columns, strict=True)
    )
    note = (
        f"{INTERVAL_NOTE} Dialogues to {options.reach:g}: the median number of training dialogues "
        f"until {label} on the learning curve first reached {options.reach:g}, with the number of "
        "seeds that reached it if only some did."
    )
    return Table(f"{task}: by split", header, marked_rows, note, finding.strip())


def _make_cells(method: str, runs: RunsByMethod, options: ReportOptions) -> list[Cell]:
    """Return the score, F1 and sample efficiency cells of `method` on one split."""
    seed_runs = runs.get(method, [])
    score_cell = make_mean_cell([getattr(run[-1], options.metric) for run in seed_runs], 2)
    f1_cell = make_mean_cell([run[-1].inform_f1 for run in seed_runs], 2)
    count_cell = MISSING_CELL
    if method in select_methods_with_curves(runs):
        efficiency = compute_sample_efficiency(seed_runs, options)
        count_cell = make_count_cell(efficiency.median_count, "no")
        if 0 < efficiency.reached_count < len(seed_runs):
            text = f"{count_cell.text} ({efficiency.reached_count} of {len(seed_runs)})"
            count_cell = count_cell._replace(text=text)
    return [score_cell, f1_cell._replace(text=f1_cell.value_text), count_cell]
