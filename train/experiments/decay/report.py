"""The table and figures of a decay study, drawn from its results alone."""

import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from ....dataset_scripts.tasks.pfsa.trackers import PRECISIONS, TRACKERS
from ....eval.reports.plots import log_ticks, panels
from ....eval.reports.tables import Part, Table, Text
from ..report import Report

LEGEND = (
    "Each cell has the mean error of a tracker's predictions: their total variation distance from the exact filter's. "
    "A tracker is lost when its state has underflowed or overflowed, and then its error counts as 1. Where that "
    "happened, the cell says on how many of the traces, and after how many commands."
)
FIGURES = {
    "mass": ("log2_masses", "log₂ of each tracker's mass, against commands; a line ends where it is lost"),
    "error": ("errors", "each tracker's error (total variation), against commands"),
    "full-reveals": (None, "each tracker's mean error, against the commands between full reveals"),
}
SMALLEST_ERROR = 1e-6  # the error axis is linear below this


def _rows(results: dict[str, Any], **only: object) -> list[dict[str, Any]]:
    return [row for row in results["rows"] if only.items() <= row.items()]


def _cell(row: dict[str, Any]) -> str:
    lost = sorted(at for at in row["lost_at"] if at is not None)
    when = " to ".join(map(str, dict.fromkeys(lost[:1] + lost[-1:])))
    return f"{row['error']:.4f}" + (f"; {len(lost)} of {len(row['lost_at'])} lost at {when}" if lost else "")


def _tables(results: dict[str, Any]) -> list[Part]:
    groups = itertools.groupby(_rows(results, full_spacing=None), key=lambda row: (row["stream"], row["tracker"]))
    lines = [(Text(stream), tracker, *map(_cell, rows)) for (stream, tracker), rows in groups]
    return [Table(("stream", "tracker", *PRECISIONS), lines), LEGEND]


def _scores(results: dict[str, Any]) -> Table:
    names = ("tracker", "precision", "full_spacing", "error")
    lines = []
    for row in results["rows"]:
        lost = sum(at is not None for at in row["lost_at"])
        lines.append((Text(row["stream"]), *(row[name] for name in names), len(row["lost_at"]), lost))
    return Table(("stream", *names, "traces", "lost"), lines)


def _line(axes: Axes, x: list[int], y: list[float | None], tracker: str) -> None:
    """Later trackers are thinner, so that lines that coincide all show."""
    index = TRACKERS.index(tracker)
    axes.plot(x, [math.nan if value is None else value for value in y], f"C{index}", label=tracker, lw=4 - 0.75 * index)


def _draw(rows: list[dict[str, Any]], steps: list[int], curve: str | None, title: str, paths: Sequence[Path]) -> None:
    """Draws a panel for each stream and precision: that curve, or else the error against full spacing."""
    cells = list(itertools.product(dict.fromkeys(row["stream"] for row in rows), PRECISIONS))
    with panels(len(cells), paths, title, columns=4, size=(2.8, 2.1)) as grid:
        for index, (axes, (stream, precision)) in enumerate(zip(grid, cells, strict=True)):
            axes.sharey(grid[index - index % 4])
            for tracker in TRACKERS:
                if own := _rows({"rows": rows}, stream=stream, precision=precision, tracker=tracker):
                    x = steps if curve else [row["full_spacing"] for row in own]
                    _line(axes, x, own[0][curve] if curve else [row["error"] for row in own], tracker)
                    log_ticks(axes, x[:1] + x[-1::-6] if curve else x)
            axes.set_title(f"{stream}, {precision}", parse_math=False)
            axes.set_xlabel("commands" if curve else "commands between full reveals")
            if curve == "log2_masses":
                axes.set_ylabel("log₂ of the mass")
                axes.set_yscale("symlog", linthresh=10, linscale=0.5)
            else:
                axes.set_yscale("symlog", linthresh=SMALLEST_ERROR)
                axes.set(ylabel="error", ylim=(-SMALLEST_ERROR / 2, 2), yticks=[0, 1e-4, 1e-2, 1])


def decay_report(results: dict[str, Any]) -> Report:
    figures = {}
    for name, (curve, title) in FIGURES.items():
        if rows := [row for row in results["rows"] if bool(row["full_spacing"]) != bool(curve)]:
            figures[name] = functools.partial(_draw, rows, results["steps"], curve, title)
    parts = _tables(results)
    return Report(parts, latex={"table": parts}, sheets={"scores": _scores(results)}, figures=figures)
