"""Figures of scores against length or spacing. Each has its baselines, and the longest length in training."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ...records import Sweep, Test, TrainedRun
from ...storage.files import staged
from ..standing import Standing, standing

Tests = Sequence[Test]
Runs = Mapping[str, Mapping[int, TrainedRun]]  # by model, and then by seed
Target = Path | BinaryIO | Sequence[Path]  # one PNG, or files in the formats that their suffixes name
X_LABEL = "length, with no earlier reveal"
INTERVALS = "a line for each seed, with its 95% interval"
PANELS_IN_A_ROW = 6
COLOURS = 10
MARKERS = "osv^D<>PXh"
LINE_WIDTH = 1.7
STRIPE = 3  # its length, in widths of its line


def column(tests: Iterable[Mapping[str, Any]], name: str) -> list[Any]:
    return [test[name] for test in tests]


def log_ticks(axes: Axes, ticks: Iterable[int]) -> None:
    ticks = sorted(set(ticks))
    if 0 in ticks:
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    else:
        axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick // 1000}k" if tick >= 10_000 and not tick % 1000 else str(tick) for tick in ticks])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


@contextmanager
def panels(
    count: int,
    path: Target,
    title: str = "",
    *,
    columns: int | None = None,
    size: tuple[float, float] = (3.2, 2.7),
) -> Iterator[list[Axes]]:
    """Yields axes to draw in. They get one legend, and the figure is saved, when the block ends."""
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
    if not isinstance(path, Sequence):
        figure.savefig(path, format="png")
        return
    for file in path:
        # Publishers refuse matplotlib's own kind of font. Without a date, the same results give the same bytes.
        with staged(file) as partial, matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(partial, metadata={"CreationDate": None})
        figure.set_layout_engine("none")  # the next format keeps the layout, which is most of the work


def for_screen_and_print(folder: Path, name: str) -> list[Path]:
    return [folder / f"{name}.png", folder / f"{name}.pdf"]


def training_line(axes: Axes, trained_to: int | None) -> None:
    """Marks the longest length in training, if the model trained on any command."""
    if trained_to:
        axes.axvline(trained_to, color="silver", linewidth=1, label="longest in training")


def baselines(axes: Axes, tests: Tests, trained_to: int | None, against: str = "length") -> None:
    ticks = column(tests, against)
    axes.plot(ticks, column(tests, "shortcut_accuracy"), ":", color="black", label="shortcut")
    if all("chance" in test for test in tests):
        axes.plot(ticks, column(tests, "chance"), "--", color="grey", label="chance")
    training_line(axes, trained_to)
    axes.set_ylim(0, 1.04)
    log_ticks(axes, ticks)


def interval_band(axes: Axes, tests: Sequence[Mapping[str, Any]], colour: str, against: str = "length") -> None:
    if tests:
        low, high = zip(*column(tests, "interval"), strict=True)
        axes.fill_between(column(tests, against), low, high, color=colour, alpha=0.2, linewidth=0)


def accuracy_line(axes: Axes, tests: Tests, trained_to: int | None, colour: str = "C0") -> None:
    lengths = column(tests, "length")
    axes.plot(lengths, column(tests, "reveal_accuracy"), "o-", color=colour, label="model, with 95% interval")
    interval_band(axes, tests, colour)
    baselines(axes, tests, trained_to)
    axes.set(xlabel=X_LABEL, ylabel="accuracy")


def plot_run(run: TrainedRun, path: Path) -> None:
    """Draws one model's accuracy with its interval, or its excess log-loss."""
    if "stream" in run["tests"][0]:
        plot_excess({"model": {0: run}}, "", path)
        return
    with panels(1, path, size=(6, 3)) as (axes,):
        accuracy_line(axes, run["tests"], run["longest"])


def plot_sweep(sweep: Sweep, path: Target) -> None:
    """Draws what a model says by itself, and how it chooses among the values in play."""
    tests, lengths = sweep["tests"], column(sweep["tests"], "length")
    count = 1 + all("tokens_per_reveal" in test for test in tests)
    with panels(count, path, f"{sweep['model']} on {sweep['config']}", size=(6.4, 3)) as (axes, *further):
        for spent in further:
            spent.plot(lengths, column(tests, "tokens_per_reveal"), "o-", color="C3")
            spent.set(xlabel=X_LABEL, ylabel="tokens written for each answer", ylim=(0, None))
            log_ticks(spent, lengths)
        accuracy_line(axes, tests, None)
        if all("answers_in_play" in test for test in tests):
            axes.plot(lengths, column(tests, "answers_in_play"), "x-", color="C2", lw=1, label="answers in play")
        if "choice_accuracy" in tests[0]:
            axes.plot(lengths, column(tests, "choice_accuracy"), "s-", color="C1", mfc="none", label="by choice")
            interval_band(axes, [{"length": t["length"], "interval": t["choice_interval"]} for t in tests], "C1")
        axes.set_ylim(-0.04, 1.04)


def _every(runs: Runs) -> list[TrainedRun]:
    return [run for by_seed in runs.values() for run in by_seed.values()]


def _undertrained(runs: Iterable[TrainedRun]) -> bool:
    return any(standing(run) is Standing.UNDERTRAINED for run in runs)


def _label(model: str, runs: Runs) -> str:
    return model + Standing.UNDERTRAINED.value if _undertrained(runs[model].values()) else model


def _titled(title: str, runs: Runs) -> str:
    return f"{title}; {Standing.UNDERTRAINED.value} is undertrained" if title and _undertrained(_every(runs)) else title


def _longest(runs: Iterable[TrainedRun]) -> int:
    return max(run["longest"] for run in runs)


def _stalled_lines(axes: Axes, runs: Sequence[TrainedRun]) -> None:
    """Marks the lengths at which runs ended that never reached the longest."""
    for length in sorted({run["longest"] for run in runs} - {0, _longest(runs)}):
        axes.axvline(length, color="silver", linewidth=1, linestyle="-.", label="longest in a run that stalled")


def plot_models(runs: Runs, title: str, path: Target) -> None:
    """Draws a panel for each model, and in it a line for each seed."""
    seeds = sorted({seed for by_seed in runs.values() for seed in by_seed})
    tests = max((run["tests"] for run in _every(runs)), key=len)  # so that all have the same axes
    with panels(len(runs), path, _titled(f"{title}: {INTERVALS}", runs), size=(2.4, 2.2)) as grid:
        for axes, (model, by_seed) in zip(grid, runs.items(), strict=True):
            for seed, run in by_seed.items():
                lengths, accuracies = column(run["tests"], "length"), column(run["tests"], "reveal_accuracy")
                colour = f"C{seeds.index(seed) % COLOURS}"
                axes.plot(lengths, accuracies, f"{colour}o-", label=f"seed {seed}", ms=3)
                interval_band(axes, run["tests"], colour)
            baselines(axes, tests, _longest(by_seed.values()))
            _stalled_lines(axes, list(by_seed.values()))
            axes.set(title=_label(model, runs), xlabel="length, blind", ylabel="accuracy")
            axes.tick_params(axis="x", labelrotation=90 if len(tests) > 5 else 0)


def _stripes(axes: Axes, xs: Sequence[float], ys: Sequence[float], index: int, count: int) -> None:
    """Draws one stripe in every `count` again, above all whole lines. Lines that coincide then take turns to show.

    The pattern starts anew at each point, so it is in step for two lines that came there by different ways.
    """
    segments = list(itertools.pairwise(zip(xs, ys, strict=True)))
    dashes = (STRIPE * index, (STRIPE, STRIPE * (count - 1)))
    stripes = LineCollection(segments, color=f"C{index % COLOURS}", linewidth=LINE_WIDTH, linestyle=dashes, zorder=2.5)
    axes.add_collection(stripes, autolim=False)


def _seed_lines(axes: Axes, runs: Runs, x: str, y: str, spaced: bool = False, **only: object) -> Tests:
    """Draws a colour for each model and a line for each seed, of the tests that match. Returns the most of those."""
    fullest: Tests = []
    for index, (model, by_seed) in enumerate(runs.items()):
        style = f"C{index % COLOURS}{MARKERS[index % COLOURS]}-"
        for run in by_seed.values():
            tests = run.get("spaced_tests", []) if spaced else run["tests"]
            tests = [test for test in tests if y in test and only.items() <= test.items()]
            xs, ys = column(tests, x), column(tests, y)
            axes.plot(xs, ys, style, label=_label(model, runs), ms=5, mfc="none", mew=0.8, lw=LINE_WIDTH)
            _stripes(axes, xs, ys, index, len(runs))
            if y == "reveal_accuracy":
                interval_band(axes, tests, f"C{index % COLOURS}", x)
            fullest = max(fullest, tests, key=len)
    return fullest


def plot_together(runs: Runs, title: str, path: Target) -> None:
    """Draws all models in the same axes: blind, and against spacing or length wherever spaced tests vary just that."""
    spaced = sorted({(test["length"], test["spacing"]) for run in _every(runs) for test in run.get("spaced_tests", [])})
    lengths, spacings = Counter(length for length, _ in spaced), Counter(spacing for _, spacing in spaced)
    plan: list[tuple[str, str, dict[str, Any]]] = [
        *((f"{n} commands", "spacing", {"spaced": True, "length": n}) for n, count in lengths.items() if count > 2),
        *((f"spacing {n}", "length", {"spaced": True, "spacing": n}) for n, count in spacings.items() if count > 2),
        ("blind", "length", {}),
    ]
    with panels(len(plan), path, _titled(f"{title}: {INTERVALS}", runs), size=(max(3.6, 8 / len(plan)), 3)) as grid:
        for axes, (name, x, chosen) in zip(grid, plan, strict=True):
            tests = _seed_lines(axes, runs, x, "reveal_accuracy", **chosen)
            baselines(axes, tests, _longest(_every(runs)) if x == "length" else None, x)
            if x == "length":
                _stalled_lines(axes, _every(runs))
            axes.set(title=name, xlabel="commands between reveals" if x == "spacing" else x, ylabel="reveal accuracy")


def plot_excess(runs: Runs, title: str, path: Target) -> None:
    """Draws a panel for each stream. The shortcut is sure of its guess, so it has no finite log-loss to draw."""
    streams = list(dict.fromkeys(test["stream"] for run in _every(runs) for test in run["tests"]))
    with panels(len(streams), path, _titled(title, runs), columns=2, size=(4, 2.8)) as grid:
        for axes, stream in zip(grid, streams, strict=True):
            axes.sharey(grid[0])
            tests = _seed_lines(axes, runs, "length", "excess_log_loss", stream=stream)
            lengths = column(tests, "length")
            axes.plot(lengths, column(tests, "chance_excess_log_loss"), "--", color="grey", label="chance")
            training_line(axes, _longest(_every(runs)))
            _stalled_lines(axes, _every(runs))
            axes.set(title=stream, yscale="log", xlabel="commands", ylabel="excess log-loss, nats")
            log_ticks(axes, lengths)
