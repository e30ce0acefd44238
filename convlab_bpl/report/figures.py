"""The figures of one task, each rendered as SVG, PDF and PNG."""

import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from convlab_bpl.evaluation.metrics import SCORES
from convlab_bpl.experiment.method_names import compute_short_hash
from convlab_bpl.report.baseline import select_baseline
from convlab_bpl.report.cells import NON_NEGATIVE, UNIT_INTERVAL, Bounds
from convlab_bpl.report.curves import Curve, compute_curve, select_methods_with_curves
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.results import RunsByMethod
from convlab_bpl.report.tables import INTERVAL_NOTE, sort_by_mean

_MAX_COLUMNS = 4
_METHOD_STYLE: dict[str, Any] = {"color": "#0b5cad", "linestyle": "-"}
_BASELINE_STYLE: dict[str, Any] = {"color": "#c25e00", "linestyle": "--"}
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.3,
    "text.parse_math": False,  # method names may contain dollar signs
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "svg.hashsalt": "",  # makes the output deterministic
}
# Timestamps are omitted to make the output deterministic.
_METADATA_BY_FORMAT = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class RenderedFigure(NamedTuple):
    """A figure serialized in each file format."""

    name: str
    """The file name without its suffix."""
    caption: str
    files: dict[str, bytes]
    """The file content for each suffix."""


def render_task_figures(
    task: str, runs: RunsByMethod, options: ReportOptions
) -> list[RenderedFigure]:
    """Render the figures of one task, with methods in the order of its final score table."""
    # The hash distinguishes tasks whose names differ only in characters that the stem omits.
    stem = "-".join([*re.findall(r"[a-z0-9]+", task.lower()[:80]), compute_short_hash(task)])
    metric, label = options.metric, SCORES[options.metric].label
    baseline = select_baseline(runs, options.baseline)
    scores = {method: [getattr(run[-1], metric) for run in runs[method]] for method in runs}
    scores = {method: scores[method] for method in sort_by_mean(scores)}
    runs = select_methods_with_curves({method: runs[method] for method in scores})
    with rc_context(_RC_PARAMS):
        figures = []
        if runs:
            figure = plot_curve_grid(runs, baseline, metric, label, UNIT_INTERVAL)
            caption = f"Learning curves: {label}. {INTERVAL_NOTE}"
            figures.append(_render_figure(figure, f"{stem}-curves", caption))
        figure = _plot_final_scores(scores, baseline, label)
        figures.append(_render_figure(figure, f"{stem}-seeds", f"Final {label} of each seed."))
        if any(row.subgoal_size for seed_runs in runs.values() for run in seed_runs for row in run):
            figure = plot_curve_grid(runs, baseline, "subgoal_size", "slots per goal", NON_NEGATIVE)
            caption = "The size of the goals that were played."
            figures.append(_render_figure(figure, f"{stem}-goal-sizes", caption))
    return figures


def _render_figure(figure: Figure, name: str, caption: str) -> RenderedFigure:
    files = {}
    for suffix, metadata in _METADATA_BY_FORMAT.items():
        figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=150, metadata=metadata)
        figure.set_layout_engine(None)  # reuse the first layout for the other formats
        files[suffix] = buffer.getvalue()
    return RenderedFigure(name, caption, files)


def plot_curve_grid(
    runs: RunsByMethod, baseline: str, metric: str, label: str, bounds: Bounds
) -> Figure:
    """Plot each method's curve of `metric` in a separate subplot, over the baseline's curve."""
    curves = {method: compute_curve(runs[method], metric, bounds) for method in runs}
    x_max = max(1, *(count for curve in curves.values() for count in curve.dialogue_counts))
    y_max = max(curve.upper_bounds.max(initial=1) for curve in curves.values())
    baseline_curve = curves.pop(baseline, None) if len(curves) > 1 else None
    figure, subplots = _create_subplots(list(curves), label)
    for axes, curve in zip(subplots, curves.values(), strict=True):
        if baseline_curve:
            plot_curve(axes, baseline_curve, **_BASELINE_STYLE)
        plot_curve(axes, curve, **_METHOD_STYLE)
        axes.set(xlim=(0, x_max), ylim=(-0.02 * y_max, 1.02 * y_max))
    if baseline_curve:
        handles = [Line2D([], [], **style) for style in (_METHOD_STYLE, _BASELINE_STYLE)]
        labels = ["the panel's method", f"baseline: {baseline}"]
        figure.legend(handles, labels, loc="upper center", ncols=2, frameon=False)
    return figure


def _create_subplots(titles: Sequence[str], y_label: str) -> tuple[Figure, list[Axes]]:
    """Create a grid with fixed margins in inches. Automatic layout is slower than the drawing."""
    row_count = math.ceil(len(titles) / _MAX_COLUMNS)
    column_count = math.ceil(len(titles) / row_count)
    width, axes_height = (9, 1.35) if column_count > 2 else (7, 2.4)
    titles = [textwrap.fill(title, int(11 * width / column_count)) for title in titles]
    row_gap = 0.3 + 0.15 * max(len(title.splitlines()) for title in titles)
    height = row_count * (axes_height + row_gap) + 0.75
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        left=0.7 / width,
        right=1 - 0.25 / width,
        bottom=0.55 / height,
        top=1 - (row_gap + 0.2) / height,
        wspace=0.16,
        hspace=row_gap / axes_height,
    )
    subplots = [figure.add_subplot(row_count, column_count, i + 1) for i in range(len(titles))]
    for index, (axes, title) in enumerate(zip(subplots, titles, strict=True)):
        axes.set_title(title, fontsize="medium", y=1, pad=4)
        axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=EngFormatter(sep=""))
        axes.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 2.5, 5]))
        axes.tick_params(labelleft=index % column_count == 0, length=0)
        axes.grid()
    figure.supxlabel("training dialogues", fontsize="medium", y=0.08 / height)
    figure.supylabel(y_label, fontsize="medium", x=0.08 / width)
    return figure, subplots


def plot_curve(axes: Axes, curve: Curve, color: str, linestyle: str, label: str = "") -> None:
    """Plot the mean of `curve` as a line, and its confidence interval as a band."""
    x = curve.dialogue_counts
    axes.plot(x, curve.means, linewidth=1.3, color=color, linestyle=linestyle, label=label)
    axes.fill_between(
        x, curve.lower_bounds, curve.upper_bounds, color=color, alpha=0.16, linewidth=0
    )


def _plot_final_scores(scores: Mapping[str, list[float]], baseline: str, label: str) -> Figure:
    figure = Figure(figsize=(9, 0.8 + 0.28 * len(scores)), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(
        list(scores.values()),
        orientation="horizontal",
        tick_labels=[textwrap.fill(method, 60) for method in scores],
        showfliers=False,
        medianprops={"color": "black"},
    )
    for position, (method, values) in enumerate(scores.items(), 1):
        color = (_BASELINE_STYLE if method == baseline else _METHOD_STYLE)["color"]
        axes.plot(values, [position] * len(values), ".", color=color)
    x_min, x_max = axes.get_xlim()
    axes.set(xlabel=label, xlim=(max(x_min, -0.005), min(x_max, 1.005)))
    axes.invert_yaxis()
    axes.grid(axis="x")
    return figure
