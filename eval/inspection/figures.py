"""The figures of an inspection, as data that a page can embed."""

import base64
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib.axes import Axes

from ..plots import accuracy_line, column, log_ticks, panels

MARKERS = "os^Dv"


def head_name(head: dict[str, Any]) -> str:
    return f"layer {head['layer']}, head {head['number']}"


@contextmanager
def _drawn(image: io.BytesIO, count: int) -> Iterator[list[Axes]]:
    with panels(count, image, size=(8.8 / max(count, 2), 2.5)) as grid:
        yield grid


def _address(image: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def keys_figure(head: dict[str, Any]) -> str:
    with _drawn(image := io.BytesIO(), 4) as (first, second, shares, angles):
        for axes, (x, y) in ((first, (0, 1)), (second, (2, 3))):
            for index, (swap, points) in enumerate(head["points"].items()):
                across, up = ([point[at] if at < len(point) else 0 for point in points] for at in (x, y))
                style = f"C{index % 10}{MARKERS[index // 10 % len(MARKERS)]}"
                axes.plot(across, up, style, ms=4, label="↔".join(swap) if len(head["swaps"]) <= 28 else None)
            axes.set(title=f"components {x + 1} and {y + 1}", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
        largest = head["variance_shares"][: max(8, head["dimensions"] + 2)]
        shares.bar(range(1, len(largest) + 1), largest)
        shares.set(title="share of each component")
        shares.locator_params(axis="x", integer=True)
        angles.figure.colorbar(angles.imshow(head["angles"], vmin=0, vmax=90), ax=angles, ticks=[0, 30, 60, 90])
        ticks = range(0, len(head["swaps"]), 1 + len(head["swaps"]) // 16)
        angles.set_xticks(ticks, [head["swaps"][at] for at in ticks], rotation=90)
        angles.set_yticks(ticks, [head["swaps"][at] for at in ticks])
        angles.set_title("angles, in degrees")
    return _address(image)


def length_figure(rows: list[Any]) -> str:
    lengths, norms = column(rows, "length"), column(rows, "state_norms")
    with _drawn(image := io.BytesIO(), 2 if norms[0] else 1) as (accuracy, *rest):
        accuracy_line(accuracy, rows, None, colour="black")
        accuracy.set_xlabel("length")
        if "filter_accuracy" in rows[0]:
            accuracy.plot(lengths, column(rows, "filter_accuracy"), "-.", color="grey", label="exact filter")
        for axes, head in itertools.product(rest, zip(*norms, strict=True)):
            axes.plot(lengths, column(head, "norm"), ".-", label=head_name(head[0]) if len(norms[0]) <= 10 else None)
            axes.set(xlabel="length", ylabel="state norm")
            log_ticks(axes, lengths)
        for axes in rest:
            axes.set_ylim(bottom=0)
    return _address(image)
