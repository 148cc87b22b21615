"""The figures of an inspection, as data that a page can embed."""

import base64
import io
import itertools
from typing import Any

from ..reports.plots import accuracy_line, column, log_ticks, panels
from .programs import lines_of

MARKERS = "os^Dv"
FLOW_TOKENS = 200
LINE = 32  # the characters of a line that are drawn
CODE: dict[str, Any] = {"family": "monospace", "size": 8, "parse_math": False}


def head_name(head: dict[str, Any]) -> str:
    return f"layer {head['layer']}, head {head['number']}"


def _address(image: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def keys_figure(head: dict[str, Any]) -> str:
    with panels(4, image := io.BytesIO(), size=(2.2, 2.5)) as (first, second, shares, angles):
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


def flow_figure(flow: dict[str, Any], tokens: list[str], aligned: bool) -> str:
    """Draws tokens across and slots down, with a colour for each place at which a value was written."""
    tokens = tokens[:FLOW_TOKENS]
    colours: dict[tuple[int, ...], str] = {}
    moves = [move for move in flow["moves"] if move["token"] < len(tokens)]
    rows = {slot: row for row, slot in enumerate(sorted({move["slot"] for move in moves}))}
    with panels(1, image := io.BytesIO(), size=(11, 1.2 + 0.22 * len(rows))) as (axes,):
        for move in moves:
            t = move["token"]
            row = rows[move["slot"]]
            colour = colours.setdefault(tuple(move["origin"]), f"C{len(colours) % 10}")
            if move["source"] is None or t == 0:
                axes.plot(t, row, "o", color=colour, ms=5)
            else:
                axes.plot([t - 1, t], [rows[move["source"]], row], color=colour, lw=1.5)
            if move["read"]:
                axes.plot(t, row, "^", color=colour, ms=8, mec="black")
        lines = {at[-1]: _printable(text)[:LINE] for text, at in lines_of(tokens, aligned)}
        axes.set_xticks(list(lines), list(lines.values()), rotation=60, ha="right", parse_math=False)
        axes.set_yticks(range(len(rows)), map(str, rows))
        axes.set(title=f"layer {flow['layer']}", ylabel="slot", xlim=(-1, len(tokens)))
        axes.invert_yaxis()
        axes.grid(axis="x", color="0.92")
    return _address(image)


def slots_figure(layer: dict[str, Any]) -> str:
    """Draws lines down and slots across, with a colour for each content."""
    lines = layer["lines"]
    slots = layer["slots"]
    colours: dict[str, str] = {}
    longest = max((len(bits) for line in lines for bits in line["bits"]), default=0)
    size = (2.6 + (0.2 + 0.08 * longest) * len(slots), 0.8 + 0.22 * len(lines))
    with panels(1, image := io.BytesIO(), size=size) as (axes,):
        for row, place in itertools.product(range(len(lines)), range(len(slots))):
            if bits := lines[row]["bits"][place]:
                colour = colours.setdefault(bits, f"C{len(colours) % 10}")
                is_new = row == 0 or bits != lines[row - 1]["bits"][place]
                axes.barh(row, 0.94, 0.9, place - 0.47, color=colour, alpha=0.65 if is_new else 0.22)
                axes.text(place, row, bits, ha="center", va="center", weight="bold" if is_new else None, **CODE)
        titles = [" ".join(map(_shown, slot["named_by"][:2])) or slot["slot"] for slot in slots]
        width = max(len(_shown(line["text"])) for line in lines)
        axes.set_xticks(range(len(slots)), titles, **CODE)
        axes.set_yticks(range(len(lines)), [_printable(line["text"])[:LINE].ljust(width) for line in lines], **CODE)
        axes.set(xlim=(-0.5, max(len(slots), 1) - 0.5), ylim=(len(lines) - 0.5, -0.5), frame_on=False)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
    return _address(image)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _shown(token: str) -> str:
    return _printable(token.replace("\n", "↵")).strip()[:LINE]


def length_figure(rows: list[Any]) -> str:
    lengths = column(rows, "length")
    norms = column(rows, "state_norms")
    with panels(2 if norms[0] else 1, image := io.BytesIO(), size=(4.4, 2.5)) as (accuracy, *rest):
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
