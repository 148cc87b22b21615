"""Compares two models on the same traces, from their predictions."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..plurals import counted
from ..records import Comparison, Difference, DifferenceAt
from .predictions import Prediction, read_predictions
from .state_reveal_accuracy.formulas import Z

MOST_LENGTHS = 24  # beyond which they are put in ranges that double


class Pair(NamedTuple):
    """How the two models did at one reveal."""

    trace: int
    length: int
    first: bool
    second: bool


def compare_predictions(first: str | os.PathLike, second: str | os.PathLike, *, choices: bool = False) -> Comparison:
    """Returns the first model's accuracy less the second's, with its 95% interval, in all and by length.

    Args:
        first, second: files of predictions, as `score` and `sweep_lengths` write them, for the same traces.
        choices: compare the choices among the values in play, and not the models' own answers.
    """
    ours, theirs = _in_order(Path(first)), _in_order(Path(second))
    _require_same(first, ours, second, theirs)
    pairs = [
        Pair(a["trace"], a["length"], _right(a, first, choices), _right(b, second, choices))
        for a, b in zip(ours, theirs, strict=True)
    ]
    many = len({pair.length for pair in pairs}) > MOST_LENGTHS
    groups = defaultdict(list)
    for pair in pairs:
        groups[_end_of_range(pair.length) if many else pair.length].append(pair)
    by_length = []
    for _, group in sorted(groups.items()):
        lengths = [pair.length for pair in group]
        by_length.append(DifferenceAt(shortest=min(lengths), length=max(lengths), **difference(group)))
    notes = [*_unanswered(first, ours), *_unanswered(second, theirs)]
    return Comparison(**difference(pairs), by_length=by_length, notes=notes)


def difference(pairs: Sequence[Pair]) -> Difference:
    """The interval takes its variance from whole traces, since the reveals of one are right or wrong together.

    Two traces are added for it: one that only the first model gets right, and one that only the second does. They keep
    it honest where the models seldom differ. Each has the size of the trace that a random reveal belongs to.
    """
    leads: dict[int, int] = defaultdict(int)
    sizes: dict[int, int] = defaultdict(int)
    for pair in pairs:
        leads[pair.trace] += pair.first - pair.second
        sizes[pair.trace] += 1
    added = sum(size**2 for size in sizes.values()) / len(pairs)
    traces = [*zip(leads.values(), sizes.values(), strict=True), (added, added), (-added, added)]
    reveals = len(pairs) + 2 * added
    centre = sum(leads.values()) / reveals
    spread = sum((lead - centre * size) ** 2 for lead, size in traces) * len(traces) / (len(traces) - 1)
    half = Z * math.sqrt(spread) / reveals
    return Difference(
        first_accuracy=sum(pair.first for pair in pairs) / len(pairs),
        second_accuracy=sum(pair.second for pair in pairs) / len(pairs),
        difference=sum(leads.values()) / len(pairs),
        interval=[max(centre - half, -1.0), min(centre + half, 1.0)],
        only_first=sum(pair.first > pair.second for pair in pairs),
        only_second=sum(pair.first < pair.second for pair in pairs),
        reveals=len(pairs),
        traces=len(sizes),
    )


def _end_of_range(length: int) -> int:
    """Rounds up to a power of two. Length 0 stays apart."""
    return 2 ** (length - 1).bit_length() if length else 0


def _in_order(path: Path) -> list[Prediction]:
    """The order depends only on what the traces are, so the data may have been shuffled between two runs."""
    return sorted(read_predictions(path), key=lambda each: (*_asked(each), each["trace"]))


def _asked(prediction: Prediction) -> tuple[str, int, int, str]:
    return prediction["checksum"], prediction["reveal"], prediction["length"], prediction["expected"]


def _require_same(first: object, ours: list[Prediction], second: object, theirs: list[Prediction]) -> None:
    if list(map(_asked, ours)) != list(map(_asked, theirs)):
        shared = set(map(_asked, ours)) & set(map(_asked, theirs))
        raise InputError(
            f"the files are of different traces: {first} has {counted(len(ours), 'reveal')} and {second} has "
            f"{len(theirs):,}, with {len(shared):,} different ones in common; score both models on the same data"
        )


def _right(prediction: Prediction, path: object, choices: bool) -> bool:
    if choices and "right_by_choice" not in prediction:
        raise InputError(f"{path} was not scored with --choices")
    return prediction["right_by_choice"] if choices else prediction["right"]


def _unanswered(path: object, predictions: list[Prediction]) -> list[str]:
    outcomes = [prediction.get("outcome") for prediction in predictions]
    cut_off = outcomes.count("cut_off")
    unreadable = outcomes.count("unreadable")
    note = f"Of the replies in {path}, {cut_off:,} were cut off and {unreadable:,} unreadable. None of those is right."
    return [note] if cut_off or unreadable else []
