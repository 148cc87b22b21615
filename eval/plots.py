"""Figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def plot_lengths(tests: Sequence[dict[str, Any]], trained_to: int, path: Path) -> None:
    """Blind accuracy against length, with its interval and both baselines."""
    lengths = [test["length"] for test in tests]
    figure = Figure(figsize=(6, 3.6), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot(lengths, [test["reveal_accuracy"] for test in tests], "o-", label="model, with 95% interval")
    low, high = zip(*(test["interval"] for test in tests), strict=True)
    axes.fill_between(lengths, low, high, alpha=0.2)
    axes.plot(lengths, [test["shortcut_accuracy"] for test in tests], ":", color="tab:orange", label="last seen value")
    axes.plot(lengths, [test["chance"] for test in tests], "--", color="grey", label="chance")
    axes.axvline(max(trained_to, 1), color="black", linewidth=0.8, label="longest in training")
    axes.set(xscale="log", xlabel="commands before the only reveal", ylabel="accuracy", ylim=(0, 1.03))
    axes.set_xticks(lengths, map(str, lengths))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, format="png")
