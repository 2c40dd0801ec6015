"""Draw the paper's Figures 6 and 7: accuracy against the number of prototypes, and against the words in a window."""

import statistics
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reproduction.plan import Plan, Table
from reproduction.published import SETS
from reproduction.results import Results
from reproduction.tables import values_of

_MARKERS = "osD^v"


def _draw_sweep(axes: Axes, sweep: Table, results: Results) -> None:
    """A data set has the same colour and marker in both. A bar is the standard deviation over the seeds."""
    for number, (data, title) in enumerate(SETS.items()):
        points = {int(value): values_of(row[data], results) for value, row in sweep.items() if data in row}
        points = {value: accuracies for value, accuracies in points.items() if accuracies}
        if points:
            means = list(map(statistics.mean, points.values()))
            spreads = list(map(statistics.stdev, points.values()))
            axes.errorbar(
                list(points), means, spreads, color=f"C{number}", marker=_MARKERS[number], capsize=3, label=title
            )
    axes.set_xticks(list(map(int, sweep)))
    axes.grid(alpha=0.3)


def draw_sweeps(plan: Plan, results: Results, path: Path) -> None:
    figure = Figure((9, 3.2), layout="constrained")
    of_k, of_n = figure.subplots(1, 2)
    _draw_sweep(of_k, plan.sweep_of_k(), results)
    _draw_sweep(of_n, plan.sweep_of_n(), results)
    of_k.set(xlabel="Prototypes, K", ylabel="Test accuracy")
    of_n.set(xlabel="Words in a window, n")
    lines, names = of_k.get_legend_handles_labels()
    if lines:
        figure.legend(lines, names, loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
