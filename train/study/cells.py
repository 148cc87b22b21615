"""A study's cells on disk. Each is an ordinary run's folder, and all that the study reports is read from them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast

from ...errors import InputError
from ...eval.tallies import BELIEF_FIGURES
from ...files import read_json
from ...records import TrainedRun
from ..run_folder import RunFolder
from .grid import Study

CELLS = "cells"
TESTS = ("tests", "spaced_tests")
TEST_FIGURES = (
    *("stream", "first", "length", "spacing", "traces"),
    *("reveal_accuracy", "interval", "chance", "shortcut_accuracy", *BELIEF_FIGURES),
)


class _Place(TypedDict):
    learning_rate: float
    seed: int


class Waiting(_Place):
    status: Literal["waiting"]


class Failed(_Place):
    status: Literal["failed"]
    error: str
    diverged: NotRequired[bool]  # otherwise the failure says nothing of the learning rate


class Finished(_Place, TrainedRun):
    status: Literal["finished"]
    model: dict[str, Any]
    test_lengths: list[int]


Record = Waiting | Failed | Finished


class Row(TypedDict):
    """One model on one task."""

    task: str
    model: str
    search: list[Record]  # every learning rate on the first seed, without its tests
    runs: list[Record]  # every seed, at the chosen learning rate


class Cell(NamedTuple):
    root: Path
    task: str
    model: str
    learning_rate: float
    seed: int

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.root / CELLS / self.task / self.model / f"rate-{self.learning_rate}-seed-{self.seed}")

    def beside(self, suffix: str) -> Path:
        return self.folder.path.with_name(self.folder.path.name + suffix)

    @property
    def failure(self) -> Path:
        return self.beside(".failure.json")

    @property
    def summary(self) -> Path:
        """The file that stands in for a finished cell whose folder is gone."""
        return self.beside(".summary.json")

    @property
    def lost_its_tests(self) -> bool:
        """study.json keeps no test scores of a learning rate that was not chosen."""
        return self.summary.is_file() and not self.folder.results() and not self.record().get("tests")

    def record(self) -> Record:
        record: dict[str, Any] = {"learning_rate": self.learning_rate, "seed": self.seed, "status": "waiting"}
        if results := self.folder.results():
            record |= {"status": "finished"} | _pick(results, tuple(TrainedRun.__annotations__))
            record |= _pick(results["recipe"], ("model", "test_lengths"))
            record |= {kind: [_pick(test, TEST_FIGURES) for test in record.get(kind, [])] for kind in TESTS}
        elif self.summary.is_file():
            record = read_json(self.summary)
        elif self.failure.is_file():
            record |= {"status": "failed"} | read_json(self.failure)
        return cast(Record, record)


def _pick(figures: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: figures[name] for name in names if name in figures}


def finished(row: Row) -> list[Finished]:
    return [run for run in row["runs"] if run["status"] == "finished"]


def _merit(record: Record) -> tuple[int, int, float]:
    """Ranks first by how many validation sets have a finite score, and then by accuracy or excess log-loss."""
    if record["status"] != "finished":
        return -1, 0, 0
    accuracy, excess = record["validation"], record.get("validation_excess", {})
    return len(accuracy), len(excess), -sum(excess.values()) if excess else sum(accuracy.values())


def _is_settled(record: Record) -> bool:
    return record.get("diverged", True) is True if record["status"] == "failed" else record["status"] == "finished"


def search(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Returns the cells that try every learning rate, on the first seed."""
    return [Cell(root, task, model, rate, study.seeds[0]) for rate in study.rates_and_seeds(model)[0]]


def chosen(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Returns a cell for every seed, at the learning rate that did best in validation, once the search has ended."""
    records = [cell.record() for cell in search(root, study, task, model)]
    if len(records) > 1 and not all(map(_is_settled, records)):
        return []
    if len(records) > 1 and all(record.get("validation") == {} for record in records):
        raise InputError(f"{task} has no validation scores to choose a learning rate by; give it a validation_file")
    best = max(records, key=_merit)
    return [Cell(root, task, model, best["learning_rate"], seed) for seed in study.rates_and_seeds(model)[1]]
