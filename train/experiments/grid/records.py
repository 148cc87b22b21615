"""What a study stores in study.json."""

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
    made_from: dict[str, str]  # see Trial
    search: list[CellRecord]  # every try on the first seed, without its tests
    runs: list[CellRecord]  # every seed, with the chosen try


def finished(row: Row) -> list[CellRecord]:
    return [run for run in row["runs"] if run["status"] == "finished"]
