"""A study's cells on disk. Each is an ordinary run's folder, and all that the study reports is read from them."""

from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ...eval.tallies import BELIEF_FIGURES
from ...files import read_json
from ..run_folder import RunFolder
from .grid import Study

CELLS = "cells"
KEPT = (
    *("parameters", "steps", "tokens", "seconds", "hardware", "versions"),
    *("finished_curriculum", "undertrained", "longest", "validation", "validation_excess"),
)
TESTS = ("tests", "spaced_tests")
TEST_FIGURES = (
    *("stream", "first", "length", "spacing", "traces"),
    *("reveal_accuracy", "interval", "chance", "shortcut_accuracy", *BELIEF_FIGURES),
)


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
        """Stands in for a finished cell whose folder is gone."""
        return self.beside(".summary.json")

    @property
    def lost_its_tests(self) -> bool:
        """study.json keeps no test scores of a rate that was not chosen."""
        return self.summary.is_file() and not self.folder.results() and not self.record()["tests"]

    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"learning_rate": self.learning_rate, "seed": self.seed}
        if results := self.folder.results():
            tests = {kind: [_pick(test, TEST_FIGURES) for test in results.get(kind, [])] for kind in TESTS}
            return (
                record
                | {"status": "finished"}
                | _pick(results, KEPT)
                | _pick(results["recipe"], ("model", "test_lengths"))
                | tests
            )
        if self.summary.is_file():
            return read_json(self.summary)
        return record | (
            {"status": "failed"} | read_json(self.failure) if self.failure.is_file() else {"status": "waiting"}
        )


def _pick(figures: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: figures[name] for name in names if name in figures}


def _merit(record: dict[str, Any]) -> tuple[int, int, float]:
    """First how many validation sets have a finite score. Then their accuracies, or their excess log-losses."""
    accuracy, excess = record.get("validation", {}), record.get("validation_excess", {})
    return len(accuracy), len(excess), -sum(excess.values()) if excess else sum(accuracy.values())


def search(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Every learning rate, on the first seed."""
    return [Cell(root, task, model, rate, study.seeds[0]) for rate in study.rates_and_seeds(model)[0]]


def chosen(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Every seed, at the rate that did best in validation. None until the search has ended."""
    records = [cell.record() for cell in search(root, study, task, model)]
    if len(records) > 1 and any(record["status"] == "waiting" for record in records):
        return []
    if len(records) > 1 and all(record.get("validation") == {} for record in records):
        raise InputError(f"{task} has no validation scores to choose a learning rate by; give it a validation_file")
    best = max(records, key=_merit)
    return [Cell(root, task, model, best["learning_rate"], seed) for seed in study.rates_and_seeds(model)[1]]
