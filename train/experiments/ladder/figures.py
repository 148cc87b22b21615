"""A probe's figures."""

from collections.abc import Sequence
from pathlib import Path

from ....eval.reports.plots import X_LABEL, column, interval_band, log_ticks, panels, training_line
from . import rounds
from .records import ProbeResults
from .tables import cell_text, in_order, verdict_text
from .tries import shown_scores

STYLES = {"tracks": ("C0", "o"), "fails": ("C3", "X"), "undecided": ("C7", "s")}


def plot_verdicts(probes: Sequence[ProbeResults], rungs: Sequence[str], paths: Sequence[Path]) -> None:
    """Draws a panel for each rung, and in it each architecture's best score. The first is the user's."""
    size = (1.5 + 2.5 / len(rungs), 0.2 * len(probes) + 0.8)
    title = "The best try on each rung, with its 95% interval"
    with panels(len(rungs), paths, title, columns=len(rungs), size=size) as grid:
        for axes, name in zip(grid, rungs, strict=True):
            axes.axhspan(-0.5, 0.5, color="gold", alpha=0.3, linewidth=0)
            for row, results in enumerate(probes):
                result = results["rungs"].get(name)
                if row and "theory" in probes[0]["rungs"][name]:
                    result = None
                if result and (score := result.get("score")) and (verdict := result["verdict"]):
                    colour, marker = STYLES[verdict]
                    axes.plot(score["interval"], [row, row], color=colour)
                    axes.plot(score["accuracy"], row, marker, color=colour, ms=5, label=verdict)
                else:
                    text = cell_text(probes[0], results, name)
                    axes.text(0.5, row, text, color="grey", size="x-small", ha="center", va="center")
            axes.set_title(name, parse_math=False)
            axes.set(xlim=(-0.06, 1.06), ylim=(len(probes) - 0.5, -0.5), yticks=[])
            axes.set_xlabel(f"accuracy at {rounds.TARGET}")
        grid[0].set_yticks(range(len(probes)), [results["name"] for results in probes], parse_math=False)
        grid[0].set_ylabel("architecture")


def plot_lengths(results: ProbeResults, paths: Sequence[Path]) -> None:
    """Draws a panel for each rung, with every try against length."""
    rungs = in_order(results)
    with panels(len(rungs), paths, results["name"], columns=min(len(rungs), 3), size=(3.2, 2.4)) as grid:
        for axes, (name, result) in zip(grid, rungs.items(), strict=True):
            for index, attempt in enumerate(result["tries"]):
                scores = shown_scores(attempt)
                lengths = column(scores, "length")
                accuracies = column(scores, "accuracy")
                if index != result["best"]:
                    axes.plot(lengths, accuracies, color="C0", alpha=0.3, lw=0.8, label="another try")
                elif scores:
                    axes.plot(lengths, accuracies, "C0o-", ms=4, label="best try, with 95% interval")
                    interval_band(axes, scores, "C0")
                    axes.plot(lengths, column(scores, "chance"), "--", color="grey", label="its chance")
            training_line(axes, rounds.TRAINED)
            log_ticks(axes, rounds.TEST_LENGTHS)
            axes.set_title(f"{name}: {verdict_text(result)}", parse_math=False)
            axes.set(ylim=(0, 1.04), xlabel=X_LABEL, ylabel="accuracy")
