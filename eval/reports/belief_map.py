"""The exact belief over time, as a heat map."""

from pathlib import Path

import numpy as np

from ...dataset_scripts.tasks.transcripts.session import Transcript
from ...dataset_scripts.tasks.transcripts.statements import Print, start_and_rest
from .plots import panels

COLUMNS = 800  # a longer trace is sampled at even steps
LABELLED_ROWS = 64


def plot_belief(trace: Transcript, path: Path) -> None:
    """Draws a row for each state of an automaton, or for each value that each variable can hold."""
    snapshots = trace.filtered(COLUMNS).snapshots
    rows = list(dict.fromkeys(row for belief in snapshots.values() for row in belief))
    if not trace.automaton:
        rows.sort(key=lambda row: row.split()[0])  # a value that a reset brings stays with its variable
    image = np.array([[belief.get(row, 0.0) for belief in snapshots.values()] for row in rows])
    times = list(snapshots)
    half = (times[1] - times[0]) / 2 if len(times) > 1 else 0.5
    size = (9, 1 + 0.18 * min(len(rows), LABELLED_ROWS))
    with panels(1, [path], "the exact belief", size=size) as (axes,):
        extent = (-half, times[-1] + half, len(rows) - 0.5, -0.5)
        drawn = axes.imshow(image, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
        axes.figure.colorbar(drawn, ax=axes, label="probability")
        every = -(-len(rows) // LABELLED_ROWS)
        axes.set_yticks(range(0, len(rows), every), [row[:30] for row in rows[::every]], parse_math=False)
        axes.set_xlabel("statements since the set-up")
        axes.locator_params(axis="x", integer=True)
        if times[-1] <= COLUMNS / 4:
            rest = start_and_rest(trace.statements)[1]
            reveals = [count for count, statement in enumerate(rest, start=1) if isinstance(statement, Print)]
            axes.plot(reveals, [-0.5] * len(reveals), "C1v", ms=5, clip_on=False, label="reveal")
