"""A study's cells on disk. Each is an ordinary run's folder, and all that the study reports is read from them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast
from urllib.parse import quote

from ...errors import InputError
from ...eval.scoring.tallies import BELIEF_FIGURES
from ...records import TrainedRun
from ...storage.files import read_json
from ..folder.run_folder import RunFolder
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
    searched: NotRequired[dict[str, Any]]  # the values that this cell has of the model's searched settings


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
    search: list[Record]  # every try on the first seed, without its tests
    runs: list[Record]  # every seed, with the chosen try


class Cell(NamedTuple):
    root: Path
    task: str
    model: str
    learning_rate: float
    seed: int
    searched: dict[str, Any] | None = None

    @property
    def folder(self) -> RunFolder:
        settings = "".join(f"-{name}-{value}" for name, value in (self.searched or {}).items())
        name = f"rate-{self.learning_rate}{quote(settings, safe='')}-seed-{self.seed}"
        return RunFolder(self.root / CELLS / self.task / self.model / name)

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
        record |= {"searched": self.searched} if self.searched else {}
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
    """Returns the cells of every try, on the first seed."""
    tries, seeds = study.tries_and_seeds(model)
    return [Cell(root, task, model, rate, seeds[0], settings) for rate, settings in tries]


def chosen(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Returns a cell for every seed, with the try that did best in validation, once the search has ended."""
    records = [cell.record() for cell in search(root, study, task, model)]
    if len(records) > 1 and not all(map(_is_settled, records)):
        return []
    if len(records) > 1 and all(record.get("validation") == {} for record in records):
        raise InputError(f"{task} has no validation scores to choose a learning rate by; give it a validation_file")
    best = max(records, key=_merit)
    seeds = study.tries_and_seeds(model)[1]
    return [Cell(root, task, model, best["learning_rate"], seed, best.get("searched")) for seed in seeds]
