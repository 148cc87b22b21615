"""Figures of scores against length or spacing. Each has its baselines, and the longest length in training."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Tests = Sequence[dict[str, Any]]
Runs = Mapping[str, Sequence[dict[str, Any]]]  # by model, each with its seed, longest and tests
X_LABEL = "length, with no earlier reveal"
PANELS_IN_A_ROW = 6
COLOURS = 10
SPACED = "spaced_tests"


def column(tests: Iterable[dict[str, Any]], name: str) -> list[Any]:
    return [test[name] for test in tests]


def log_ticks(axes: Axes, ticks: Iterable[int]) -> None:
    axes.set_xscale("log")
    ticks = sorted(set(ticks))
    axes.set_xticks(ticks, [f"{tick // 1000}k" if tick >= 10_000 and not tick % 1000 else str(tick) for tick in ticks])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


@contextmanager
def panels(
    count: int,
    path: Path | BinaryIO,
    title: str = "",
    *,
    columns: int | None = None,
    size: tuple[float, float] = (3.2, 2.7),
) -> Iterator[list[Axes]]:
    """Axes to draw in. They get one legend, and the figure is saved, when the block ends."""
    rows = math.ceil(count / (columns or PANELS_IN_A_ROW))
    columns = columns or math.ceil(count / rows)
    width = max(size[0] * columns, 6)
    figure = Figure(figsize=(width, size[1] * rows + 1), dpi=110, layout="constrained")
    each = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    yield each
    legend: dict[str, Any] = {}
    for axes in each:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize="small")
        axes.title.set_fontsize("medium")
        legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if title:
        figure.suptitle(title, fontsize="medium", parse_math=False)
    if legend:
        ncols = int(width * 12 // (9 + sum(map(len, legend)) / len(legend))) or 1
        figure.legend([*legend.values()], [*legend], loc="outside lower center", ncols=ncols, frameon=False)
    figure.savefig(path, format="png")


def training_line(axes: Axes, trained_to: int | None) -> None:
    """A model that trained on no command has none."""
    if trained_to:
        axes.axvline(trained_to, color="silver", linewidth=1, label="longest in training")


def baselines(axes: Axes, tests: Tests, trained_to: int | None, against: str = "length") -> None:
    ticks = column(tests, against)
    axes.plot(ticks, column(tests, "shortcut_accuracy"), ":", color="black", label="shortcut")
    axes.plot(ticks, column(tests, "chance"), "--", color="grey", label="chance")
    training_line(axes, trained_to)
    axes.set_ylim(0, 1.04)
    log_ticks(axes, ticks)


def accuracy_line(axes: Axes, tests: Tests, trained_to: int | None, colour: str = "C0") -> None:
    lengths, (low, high) = column(tests, "length"), zip(*column(tests, "interval"), strict=True)
    axes.plot(lengths, column(tests, "reveal_accuracy"), "o-", color=colour, label="model, with 95% interval")
    axes.fill_between(lengths, low, high, color=colour, alpha=0.2, linewidth=0)
    baselines(axes, tests, trained_to)
    axes.set(xlabel=X_LABEL, ylabel="accuracy")


def plot_run(results: dict[str, Any], path: Path) -> None:
    """One model: its accuracy with the interval, or its excess log-loss."""
    tests = results["tests"]
    if "stream" in tests[0]:
        return plot_excess({"model": [results]}, "", path)
    with panels(1, path, size=(6, 3)) as (axes,):
        accuracy_line(axes, tests, results["longest"])


def starred(runs: Runs) -> str:
    return "; * is undertrained" if any(name.endswith("*") for name in runs) else ""


def plot_models(runs: Runs, title: str, path: Path) -> None:
    """A panel for each model, and in it a line for each seed. A model's name ends in a star if it is undertrained."""
    seeds = sorted({run["seed"] for each in runs.values() for run in each})
    tests = max((run["tests"] for each in runs.values() for run in each), key=len)  # so that all have the same axes
    with panels(len(runs), path, f"{title}: accuracy against {X_LABEL}{starred(runs)}", size=(2.3, 2)) as grid:
        for axes, (name, each) in zip(grid, runs.items(), strict=True):
            for run in each:
                style, label = f"C{seeds.index(run['seed']) % 10}o-", f"seed {run['seed']}"
                axes.plot(
                    column(run["tests"], "length"), column(run["tests"], "reveal_accuracy"), style, label=label, ms=3
                )
            baselines(axes, tests, max(column(each, "longest")))
            axes.set_title(name)
            axes.tick_params(axis="x", labelrotation=90 if len(tests) > 5 else 0)


def seed_lines(axes: Axes, runs: Runs, key: str, x: str, y: str, **only: object) -> Tests:
    """A colour for each model, and a line for each seed, of those of its `key` that match. Returns the fullest."""
    fullest: Tests = []
    for index, (name, each) in enumerate(runs.items()):
        for run in each:
            tests = [test for test in run.get(key, []) if y in test and only.items() <= test.items()]
            style = f"C{index % 10}{'osv^D<>PXh'[index % 10]}-"
            axes.plot(column(tests, x), column(tests, y), style, label=name, ms=3.5, lw=1, alpha=0.8)
            fullest = max(fullest, tests, key=len)
    return fullest


def longest(runs: Runs) -> int:
    return max(run["longest"] for each in runs.values() for run in each)


def plot_together(runs: Runs, title: str, path: Path) -> None:
    """All models in the same axes: blind, and against spacing or length wherever the spaced tests vary just that."""
    spaced = {
        (test["length"], test["spacing"]) for each in runs.values() for run in each for test in run.get(SPACED, [])
    }
    lengths, spacings = (Counter(pair[index] for pair in sorted(spaced)) for index in (0, 1))
    plan = [
        *((SPACED, "spacing", {"length": n}, f"{n} commands") for n, count in lengths.items() if count > 2),
        *((SPACED, "length", {"spacing": n}, f"spacing {n}") for n, count in spacings.items() if count > 2),
        ("tests", "length", {}, "blind"),
    ]
    with panels(len(plan), path, title + starred(runs), size=(max(3.6, 8 / len(plan)), 3)) as grid:
        for axes, (key, x, only, name) in zip(grid, plan, strict=True):
            tests = seed_lines(axes, runs, key, x, "reveal_accuracy", **only)
            baselines(axes, tests, longest(runs) if x == "length" else None, x)
            axes.set(title=name, xlabel="commands between reveals" if x == "spacing" else x, ylabel="reveal accuracy")


def plot_excess(runs: Runs, title: str, path: Path) -> None:
    """A panel for each stream. The shortcut is sure of its guess, so it has no finite log-loss to draw."""
    streams = list(dict.fromkeys(test["stream"] for each in runs.values() for run in each for test in run["tests"]))
    with panels(len(streams), path, title and title + starred(runs), columns=2, size=(4, 2.8)) as grid:
        for axes, stream in zip(grid, streams, strict=True):
            axes.sharey(grid[0])
            tests = seed_lines(axes, runs, "tests", "length", "excess_log_loss", stream=stream)
            axes.plot(
                column(tests, "length"), column(tests, "chance_excess_log_loss"), "--", color="grey", label="chance"
            )
            training_line(axes, longest(runs))
            axes.set(title=stream, yscale="log", xlabel="commands", ylabel="excess log-loss, nats")
            log_ticks(axes, column(tests, "length"))
