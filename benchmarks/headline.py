"""Plots the README's figure from the benchmark's stored results.

python benchmarks/headline.py docs/results/headline.csv.gz docs/results/seven-domains.png
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from convlab_bpl.report.cells import UNIT_INTERVAL
from convlab_bpl.report.curves import compute_curve
from convlab_bpl.report.figures import plot_curve
from convlab_bpl.report.results import group_by_task, read_results
from convlab_bpl.report.tables import sort_by_mean

SUBPLOTS = {"PPO": ("convlab2", "ppo"), "DQN": ("convlab2-500", "dqn")}
STYLES = [("#0072b2", "-"), ("#d55e00", "--"), ("#009e73", "-."), ("#555555", ":")]


def select_methods(runs, baseline):
    """Return BPL, the two other methods with the highest final success, and `baseline`."""
    ranking = sort_by_mean({method: [run[-1].success for run in runs[method]] for method in runs})
    [bpl] = [method for method in runs if method in ("bpl-ppo", "bpl-ar")]
    other_methods = [method for method in ranking if "bpl" not in method and method != baseline]
    return [bpl, *other_methods[:2], baseline]


if __name__ == "__main__":
    tasks = group_by_task(read_results([Path(sys.argv[1])]))
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    subplots = figure.subplots(1, 2, sharey=True)
    for axes, (title, (space, baseline)) in zip(subplots, SUBPLOTS.items(), strict=True):
        runs = tasks[f"multiwoz domains=7 space={space}"]
        for method, style in zip(select_methods(runs, baseline), STYLES, strict=True):
            plot_curve(axes, compute_curve(runs[method], "success", UNIT_INTERVAL), *style, method)
        axes.set(title=f"{title}, seven domains", xlabel="training dialogues", ylim=(-0.02, 1.02))
        axes.grid(alpha=0.3)
        axes.legend(loc="upper left", frameon=False)
    subplots[0].set_ylabel("success on validation goals")
    figure.savefig(sys.argv[2], dpi=100)
