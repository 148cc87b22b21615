"""Figures of blind accuracy against length. Each has both baselines, and the longest length in training."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Tests = Sequence[dict[str, Any]]
X_LABEL = "commands before the only reveal"
PANELS_IN_A_ROW = 6


def _column(tests: Tests, name: str) -> list[Any]:
    return [test[name] for test in tests]


def _frame(axes: Axes, tests: Tests, trained_to: int) -> None:
    lengths = _column(tests, "length")
    axes.plot(lengths, _column(tests, "shortcut_accuracy"), ":", color="black", label="last seen value")
    axes.plot(lengths, _column(tests, "chance"), "--", color="grey", label="chance")
    axes.axvline(max(trained_to, 1), color="silver", linewidth=1, label="longest in training")
    axes.set(xscale="log", ylim=(0, 1.04))
    axes.set_xticks(lengths, map(str, lengths))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def plot_lengths(tests: Tests, trained_to: int, path: Path) -> None:
    """One model, with its interval."""
    figure = Figure(figsize=(6, 3.6), dpi=150, layout="constrained")
    axes, lengths = figure.subplots(), _column(tests, "length")
    low, high = zip(*_column(tests, "interval"), strict=True)
    axes.plot(lengths, _column(tests, "reveal_accuracy"), "o-", label="model, with 95% interval")
    axes.fill_between(lengths, low, high, alpha=0.2)
    _frame(axes, tests, trained_to)
    axes.set(xlabel=X_LABEL, ylabel="accuracy")
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, format="png")


def plot_models(runs: Mapping[str, Sequence[dict[str, Any]]], title: str, path: Path) -> None:
    """A panel for each model, and in it a line for each seed. A model's name ends in a star if it is undertrained."""
    rows = math.ceil(len(runs) / PANELS_IN_A_ROW)
    columns = math.ceil(len(runs) / rows)
    figure = Figure(figsize=(max(2.3 * columns, 6), 2 * rows + 1.4), dpi=110, layout="constrained")
    seeds = sorted({run["seed"] for each in runs.values() for run in each})
    legend: dict[str, Any] = {}
    for index, (name, each) in enumerate(runs.items(), start=1):
        axes = figure.add_subplot(rows, columns, index)
        for run in each:
            lengths, accuracies = _column(run["tests"], "length"), _column(run["tests"], "reveal_accuracy")
            axes.plot(lengths, accuracies, f"C{seeds.index(run['seed']) % 10}o-", label=f"seed {run['seed']}", ms=3)
        _frame(axes, each[0]["tests"], max(run["longest"] for run in each))
        axes.set_title(name, fontsize="medium")
        axes.tick_params(labelsize="x-small")
        legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    starred = "; * is undertrained" if any(name.endswith("*") for name in runs) else ""
    figure.suptitle(f"{title}: accuracy against {X_LABEL}{starred}", fontsize="medium")
    figure.legend([*legend.values()], [*legend], loc="outside lower center", ncols=2 + columns, frameon=False)
    figure.savefig(path, format="png")
