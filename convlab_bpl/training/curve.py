"""Plots a run's learning curve."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from convlab_bpl.evaluation.metrics import SCORES


def draw_curve(metrics: Sequence[Mapping[str, Any]], title: str, goal_partition: str) -> bytes:
    """Return a PNG with the scores in the upper plot and the goal sizes in the lower one."""
    figure = Figure(figsize=(7, 5.5))
    score_axes, size_axes = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for axes, key, label, style in (
        (score_axes, "success", SCORES["success"].label, "-"),
        (score_axes, "strict_success", SCORES["strict_success"].label, "-"),
        (score_axes, "inform_f1", SCORES["inform_f1"].label, ":"),
        (size_axes, "subgoal_size", "as played", "-"),
        (size_axes, "goal_size", "entire", "--"),
    ):
        rows = [row for row in metrics if row.get(key) is not None]
        axes.plot(
            [row["dialogues"] for row in rows], [row[key] for row in rows], style, label=label
        )
    score_axes.set_title(title)
    score_axes.set(ylabel=f"on {goal_partition} goals", ylim=(-0.02, 1.02))
    size_axes.set(xlabel="training dialogues", ylabel="slots a goal", ylim=(0, None))
    for axes in (score_axes, size_axes):
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # dollar signs in a name are literal text
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
