"""Where a study stands: each model's search, then its other seeds, and then the examination of those."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from ....errors import InputError
from ....storage.model_files import CONFIG
from ...recipe import Recipe
from ..store import Store
from ..trial import Record, Trial
from .cells import TESTS, Cell, Examination, judged_length
from .records import CellRecord, Row, best_of
from .study import Study

logger = logging.getLogger(__name__)
CELLS = "cells"


def row_folder(task: str, model: str) -> str:
    """Returns where the cells of a row are, within the study's folder."""
    name = quote(model.replace(" ", "-"), safe="=")
    return f"{CELLS}/{task}/{name}"


@dataclass
class Entrant:
    """One model on one task, which is a row of the table. It makes its cells, and chooses among its tries."""

    study: Study
    task: str
    model: str
    recipes: list[tuple[dict[str, Any], Recipe]]  # for each combination of the searched settings
    made_from: dict[str, str]
    trusts: bool = False  # see Trial
    _cells: dict[str, Cell] = field(default_factory=dict)

    def cell(self, learning_rate: float, searched: dict[str, Any], seed: int) -> Cell | None:
        """Returns None if those settings are not among its search."""
        settings = quote("".join(f"-{name}-{value}" for name, value in searched.items()), safe="")
        folder = f"{row_folder(self.task, self.model)}/rate-{learning_rate}{settings}-seed-{seed}"
        for each, recipe in self.recipes:
            if each == searched and folder not in self._cells:
                recipe = replace(recipe, learning_rate=learning_rate, seed=seed)
                self._cells[folder] = Cell(recipe, self.made_from, folder, searched, trusts=self.trusts)
        return self._cells.get(folder)

    def search(self) -> list[Cell]:
        """Returns the cell of every try, on the first seed."""
        tries, seeds = self.study.tries_and_seeds(self.model)
        return [cell for rate, searched in tries if (cell := self.cell(rate, searched, seeds[0]))]

    def chosen(self, store: Store) -> list[Cell]:
        """Returns a cell for every seed, with the try that did best in validation, once the search has ended."""
        tries, seeds = self.study.tries_and_seeds(self.model)
        records = [store.get(cell.key) for cell in self.search()]
        if len(records) > 1 and any(record["status"] in ("waiting", "failed") for record in records):
            return []
        if len(records) > 1 and all(record.get("validation") == {} for record in records):
            raise InputError(f"{self.task} has no validation scores to choose a try by; give it a validation_file")
        rate, searched = tries[best_of(records)]
        return [cell for seed in seeds if (cell := self.cell(rate, searched, seed))]

    @property
    def is_examined(self) -> bool:
        return self.study.report_verdicts or bool(self.study.further_tests_of(self.task, self.model))

    def examination(self, cell: Cell, store: Store) -> Examination | None:
        """Returns the one that is still to be made of a chosen cell's model, if it has a model."""
        record = store.get(cell.key)
        if "tests" not in record or not (store.root / record["folder"] / CONFIG).is_file():
            return None
        length = judged_length(self.study, self.task, record) if self.study.report_verdicts else None
        further = self.study.further_tests_of(self.task, self.model)
        examination = Examination(
            cell.recipe, cell.made_from, cell.folder, record["longest"], length, further, trusts=cell.trusts
        )
        return None if examination.is_in(record) else examination

    def trials(self) -> int:
        """Counts its cells, and the examinations of those that are chosen."""
        tries, seeds = self.study.tries_and_seeds(self.model)
        cells = len(tries) + len(seeds) - 1
        return cells + len(seeds) if self.is_examined else cells

    def settled(self, store: Store) -> int:
        """Counts those of its trials that have ended."""
        chosen = self.chosen(store)
        ended = {cell.key for cell in [*self.search(), *chosen] if store.get(cell.key)["status"] != "waiting"}
        if not self.is_examined:
            return len(ended)
        return len(ended) + sum(cell.key in ended and not self.examination(cell, store) for cell in chosen)

    def row(self, store: Store) -> Row:
        search = [_without_tests(_labelled(cell, store)) for cell in self.search()]
        runs = [_labelled(cell, store) for cell in self.chosen(store)]
        for run in runs:
            if run["status"] == "finished" and "tests" not in run:  # it is known only from a report of the search
                run["status"] = "waiting"
        row = Row(task=self.task, model=self.model, made_from=self.made_from, search=search, runs=runs)
        if swept := self.study.rows.get(self.model):
            row["swept"] = swept
        return row


def _labelled(cell: Cell, store: Store) -> CellRecord:
    label = {"learning_rate": cell.recipe.learning_rate, "seed": cell.recipe.seed}
    return label | ({"searched": cell.searched} if cell.searched else {}) | store.get(cell.key)


def _without_tests(record: CellRecord) -> Any:
    """The search never sees test scores, so it shows none."""
    return {name: value for name, value in record.items() if name not in (*TESTS, "evidence", "further")}


@dataclass
class Grid:
    """The study's policy."""

    entrants: Sequence[Entrant]  # those that this call runs
    store: Store
    after_each: Callable[[], None]

    def wanted(self) -> list[Trial]:
        searching = [cell for entrant in self.entrants for cell in entrant.search()]
        wanted: list[Trial] = [
            cell for cell in searching if self.store.get(cell.key)["status"] in ("waiting", "failed")
        ]
        for entrant in self.entrants:
            for cell in entrant.chosen(self.store):
                wanted += self._still_needed(entrant, cell)
        return wanted

    def _still_needed(self, entrant: Entrant, cell: Cell) -> list[Trial]:
        record = self.store.get(cell.key)
        if record["status"] == "diverged":
            return []
        if "tests" not in record:
            return [cell]
        examination = entrant.examination(cell, self.store)
        return [examination] if examination else []

    def ended(self, trial: Trial, record: Record) -> None:
        if "error" in record:
            logger.warning("A cell failed; see %s.log", self.store.root / record["folder"])
        self.after_each()
