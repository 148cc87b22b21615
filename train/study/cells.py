"""A study's cells on disk. Each is an ordinary run's folder, and all that the study reports is read from them."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ...files import read_json
from ..run_folder import RunFolder
from .grid import Study

CELLS = "cells"
KEPT = (
    "parameters",
    "steps",
    "tokens",
    "seconds",
    "hardware",
    "versions",
    "finished_curriculum",
    "undertrained",
    "longest",
)
TEST_FIGURES = ("length", "traces", "reveal_accuracy", "interval", "chance", "shortcut_accuracy")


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

    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"learning_rate": self.learning_rate, "seed": self.seed}
        if results := self.folder.results():
            record |= {"status": "finished"} | {name: results[name] for name in (*KEPT, "validation")}
            tests = [{name: test[name] for name in TEST_FIGURES} for test in results["tests"]]
            return record | {"model": results["recipe"]["model"], "tests": tests}
        return record | (
            {"status": "failed"} | read_json(self.failure) if self.failure.is_file() else {"status": "waiting"}
        )


def search(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Every learning rate, on the first seed."""
    return [Cell(root, task, model, rate, study.seeds[0]) for rate in study.learning_rates]


def chosen(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Every seed, at the rate whose validation sets add up to the best accuracy. None until the search has ended."""
    records = [cell.record() for cell in search(root, study, task, model)]
    if len(records) > 1 and any(record["status"] == "waiting" for record in records):
        return []
    if len(records) > 1 and all(record.get("validation") == {} for record in records):
        raise InputError(f"{task} has no validation scores to choose a learning rate by; give it a validation_file")
    best = max(records, key=lambda each: sum(each["validation"].values()) if "validation" in each else -math.inf)
    return [Cell(root, task, model, best["learning_rate"], seed) for seed in study.seeds]
