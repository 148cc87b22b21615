"""Figures that have a swept setting on an axis."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from ....eval.reports.plots import COLOURS, panels
from ..report import Draw
from ..trial import settings_text, typed
from .means import find_test, mean_over_seeds
from .records import Row, finished
from .study import model_of

LOG_AXIS_FROM = 16  # the ratio of the largest value to the smallest


def sweep_figures(rows: Sequence[Row], length: int) -> dict[str, Draw]:
    """Returns one for each task and each setting that is swept on it."""
    by_axis: dict[tuple[str, str], list[Row]] = {}
    for row in filter(finished, rows):
        for setting in row.get("swept", {}):
            by_axis.setdefault((row["task"], setting), []).append(row)
    return {
        f"{task}-by-{setting}": functools.partial(_plot, swept, setting, length)
        for (task, setting), swept in by_axis.items()
    }


def _plot(rows: Sequence[Row], setting: str, length: int, paths: Sequence[Path]) -> None:
    """Draws a line for each model, and a panel for each stream if the task has streams."""
    lines: dict[str, list[Row]] = {}
    for row in rows:
        others = {name: value for name, value in row["swept"].items() if name != setting}
        lines.setdefault(f"{model_of(row['model'])} {settings_text(others)}".strip(), []).append(row)
    tests = [test for row in rows for run in finished(row) for test in run["tests"]]
    streams = list(dict.fromkeys(test.get("stream") for test in tests)) or [None]
    title = f"{rows[0]['task']}: each seed, and their mean with its 95% interval"
    with panels(len(streams), paths, title, columns=min(len(streams), 2), size=(4, 2.8)) as grid:
        for axes, stream in zip(grid, streams, strict=True):
            only: dict[str, Any] = {"length": length} | ({"stream": stream} if stream else {})
            figure, chance = ("excess_log_loss", "chance_excess_log_loss") if stream else ("reveal_accuracy", "chance")
            places = _axis(axes, setting, [row["swept"][setting] for row in rows])
            for index, (label, line) in enumerate(lines.items()):
                means = {places[row["swept"][setting]]: mean_over_seeds(row, figure, **only) for row in line}
                _line(
                    axes, {place: mean for place, mean in sorted(means.items()) if mean}, f"C{index % COLOURS}", label
                )
            if level := find_test(tests, **only).get(chance):
                axes.axhline(level, linestyle="--", color="grey", label="chance")
            axes.set_title(stream or "", parse_math=False)
            axes.set_ylabel(f"excess log-loss near {length}" if stream else f"blind accuracy at {length}")
            axes.set_ylim(0, None if stream else 1.04)


def _axis(axes: Axes, setting: str, given: Sequence[Any]) -> dict[Any, float]:
    """Labels the axis, and returns each value's place on it. Values that are not all numbers are evenly spaced."""
    values = list(dict.fromkeys(given))
    are_numbers = all(type(value) in (int, float) for value in values)
    places = {value: value if are_numbers else index for index, value in enumerate(values)}
    if are_numbers and 0 < LOG_AXIS_FROM * min(values) <= max(values):
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(list(places.values()), list(map(typed, values)), parse_math=False)
    axes.set_xlabel(setting, parse_math=False)
    return places


def _line(axes: Axes, means: dict[float, Any], colour: str, label: str) -> None:
    shown = label.replace("$", r"\$")  # a legend would take a user's value for a formula
    axes.plot(list(means), [mean.value for mean in means.values()], "o-", color=colour, label=shown)
    for place, mean in means.items():
        axes.plot([place] * len(mean.by_seed), mean.by_seed, "x", color=colour, alpha=0.6)
        if mean.interval:
            axes.vlines(place, *mean.interval, color=colour, alpha=0.4, linewidth=4)
