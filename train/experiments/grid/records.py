"""What a study stores in study.json, and which of its records is best."""

import math
from collections.abc import Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

from ....records import Test, TrainedRun
from ..trial import Record
from ..verdict import Evidence, Verdict


class Further(TypedDict):
    """One of a study's `further_tests`."""

    asked: dict[str, Any]  # its entry in the study
    tests: list[Test]


class CellRecord(Record, TrainedRun):
    """Until it has finished, it has only a status and the next three."""

    learning_rate: float
    seed: int
    searched: NotRequired[dict[str, Any]]  # the values that this cell has of the model's searched settings
    model: dict[str, Any]
    test_lengths: list[int]
    further: NotRequired[dict[str, Further]]
    evidence: NotRequired[Evidence]  # without it, the cell is judged by its tests
    verdict: NotRequired[Verdict]
    reason: NotRequired[str]  # why it is undecided


class Row(TypedDict):
    """One model on one task."""

    task: str
    model: str
    swept: NotRequired[dict[str, Any]]  # the values that this row has of its model's sweep
    made_from: dict[str, str]  # see Trial
    search: list[CellRecord]  # every try on the first seed, without its tests
    runs: list[CellRecord]  # every seed, with the chosen try


def finished(row: Row) -> list[CellRecord]:
    return [run for run in row["runs"] if run["status"] == "finished"]


def best_of(records: Sequence[CellRecord]) -> int:
    """Returns the index of the best in validation. The loss decides between equal scores, if each of them has one."""
    best = max(map(_merit, records))
    tied = [index for index, record in enumerate(records) if _merit(record) == best]
    if all("validation_loss" in records[index] for index in tied):
        return min(tied, key=lambda index: _loss(records[index]))
    return tied[0]


def _merit(record: CellRecord) -> tuple[int, int, float]:
    """Ranks first by how many validation sets have a finite score, and then by accuracy or excess log-loss."""
    if record["status"] != "finished":
        return -1, 0, 0
    accuracy = record["validation"]
    excess = record.get("validation_excess", {})
    return len(accuracy), len(excess), -math.fsum(excess.values()) if excess else math.fsum(accuracy.values())


def _loss(record: CellRecord) -> float:
    return sum(record["validation_loss"].get(name, math.inf) for name in record["validation"])
