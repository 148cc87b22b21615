"""A study's folder: it goes on from the study.json that is there, and loses none of its rows unasked."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ....errors import InputError
from ....storage.files import write_json
from ....storage.upgrades import newest
from ...folder.fingerprint import first_change
from ...recipe import Recipe
from ..store import Store
from ..trial import digest
from .policy import Entrant
from .records import Row, finished
from .report import RESULTS, add_verdicts, stored_results, study_report
from .study import SEARCH_FIELDS, Study

ELSEWHERE = "choose another --output_dir, or pass --overwrite_output_dir"
OF_THE_TASK = ("train", "validation", "automaton", "task")  # the part of `made_from` that all models share
LABELS = ("learning_rate", "seed", "searched", "verdict", "reason")  # which a report adds to a trial's record


@dataclass
class StudyFolder:
    """Writes the rows of its entrants from the store. The folder's other rows stay as an earlier call left them."""

    store: Store
    name: str
    study: Study
    recipes: Mapping[str, Recipe]  # by task
    entrants: Sequence[Entrant]

    def take_over(self, stored: Mapping[str, Any], overwrite: bool) -> None:
        """Puts the stored records in the store, and writes the first table. Refuses if a row has no place in that."""
        rows = stored.get("rows", []) if "kind" not in stored else []
        conflicts = [self._conflict(row, stored) for row in rows]
        for row, conflict in zip(rows, conflicts, strict=True):
            came_to_nothing = row["search"] and all("error" in run for run in row["search"])
            if conflict and not came_to_nothing and not overwrite:
                raise InputError(f"{conflict} since the cells in {self.store.root} ran; {ELSEWHERE}")
        for row, conflict in zip(rows, conflicts, strict=True):
            self._keep(row, self._entrant(row) if not conflict or conflict == self._lost_cell(row) else None)
        self._write([row for row, conflict in zip(rows, conflicts, strict=True) if not conflict])

    def write(self) -> None:
        self._write(stored_results(self.store.root)["rows"])

    def _write(self, earlier: Sequence[Row]) -> None:
        rows = [entrant.row(self.store) for entrant in self.entrants] + [
            row for row in earlier if not self._entrant(row)
        ]
        tasks = list(self.study.tasks)
        models = [*self.study.rows, *sorted(row["model"] for row in rows)]
        rows.sort(key=lambda row: (tasks.index(row["task"]), models.index(row["model"])))
        recipes = {task: recipe.as_dict() for task, recipe in self.recipes.items()}
        results = {"format_version": newest("study"), "name": self.name, "study": asdict(self.study)}
        results |= {"recipes": recipes, "rows": rows}
        add_verdicts(results)
        write_json(self.store.root / RESULTS, results)
        study_report(results).write_tables(self.store.root)

    def _entrant(self, row: Row) -> Entrant | None:
        return next((each for each in self.entrants if (each.task, each.model) == (row["task"], row["model"])), None)

    def _keep(self, row: Row, entrant: Entrant | None) -> None:
        """A record that is no cell of the entrant is set aside in the store, so that its folder stays its own."""
        for record in (each for each in [*row["runs"], *row["search"]] if "folder" in each):
            cell = entrant and entrant.cell(record["learning_rate"], record.get("searched", {}), record["seed"])
            if cell:
                bare: Any = {name: value for name, value in record.items() if name not in LABELS}
                self.store.keep(cell.key, bare)
            elif record["folder"] not in self.store.folders():
                self.store.keep(digest(record["folder"]), record)

    def _conflict(self, row: Row, stored: Mapping[str, Any]) -> str | None:
        """Says why a stored row has no place in today's table."""
        task, model = row["task"], row["model"]
        started = Study(**stored["study"])
        if task not in self.study.tasks or (model in started.rows and (task, model) not in self.study.pairs()):
            return f"{model} on {task} has left the study"
        recipe = Recipe.from_dict(stored["recipes"][task]) if task in stored["recipes"] else started.task_recipe(task)
        for name, before, now in (
            (task, recipe.as_dict(), self.recipes[task].as_dict()),
            (model, _own_fields(started, model), _own_fields(self.study, model)),
        ):
            if changed := next((field for field in before | now if before.get(field) != now.get(field)), None):
                return f"the {changed} of {name} has changed"
        for entrant in (each for each in self.entrants if each.task == task):
            names = entrant.made_from if entrant.model == model else entrant.made_from.keys() & OF_THE_TASK
            if changed := first_change(row["made_from"], {name: entrant.made_from[name] for name in names}):
                return f"for {model} on {task}, {changed} has changed"
        return self._lost_cell(row)

    def _lost_cell(self, row: Row) -> str | None:
        tries, seeds = self.study.tries_and_seeds(row["model"])
        for run in finished(row):
            if run["seed"] not in seeds or (run["learning_rate"], run.get("searched", {})) not in tries:
                return f"a seed or the chosen try of {row['model']} on {row['task']} has left the study"
        return None


def _own_fields(study: Study, model: str) -> dict[str, Any]:
    """A search may grow, since each of its tries is a trial of its own."""
    own = {name: value for name, value in study.entry(model).items() if name not in SEARCH_FIELDS}
    return own | {"parameters": study.parameters_of(model)}
