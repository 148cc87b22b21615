"""Lets a study's folder go on as it was started, although a built-in study or recipe has changed since."""

import logging
from dataclasses import asdict, field
from pathlib import Path
from typing import Any

from ...formats import STUDY_FORMAT, read_versioned
from ...validation import checked, field_names
from ..recipe import Recipe
from .grid import Study
from .report import RESULTS

logger = logging.getLogger(__name__)


@checked()
class _Started(Study):
    terms: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The stored fingerprints. That of a task holds its whole recipe."""

    def task_recipe(self, task: str) -> Recipe:
        if task not in self.terms:
            return super().task_recipe(task)
        known = field_names(Recipe)
        return Recipe.from_dict({name: value for name, value in self.terms[task].items() if name in known})


def as_started(root: Path, name: str, today: Study, *, built_in: bool) -> Study:
    """Returns today's study, but with whatever built-in part has changed as the folder has it."""
    results = read_versioned(root / RESULTS, STUDY_FORMAT) if (root / RESULTS).is_file() else {}
    if results.get("name") != name or "terms" not in results:
        return today
    started = Study(**results["study"])
    study = started if built_in and not _only_adds(today, started) else today
    terms = {
        task: results["terms"][task]
        for task in study.tasks
        if results["terms"].get(task) and _is_same_task(study, started, task)
    }
    kept = _Started(**asdict(study), terms=terms)
    if study is today and all(kept.task_recipe(task) == today.task_recipe(task) for task in terms):
        return today
    logger.warning("%s goes on as it was started, although a built-in study or recipe has changed since.", root)
    return kept


def _only_adds(today: Study, started: Study) -> bool:
    shared = ("recipe", "seeds", "learning_rates", "parameters")
    return (
        set(started.pairs()) <= set(today.pairs())
        and all(getattr(started, name) == getattr(today, name) for name in shared)
        and all(started.models[model] == today.models[model] for model in started.models)
        and all(started.tasks[task] == today.tasks.get(task) for task in started.tasks)
    )


def _is_same_task(study: Study, started: Study, task: str) -> bool:
    """Whether the task is written as it was, on a built-in recipe. A change to a user's recipe is still refused."""
    if task not in started.tasks or (study.recipe, study.tasks[task]) != (started.recipe, started.tasks[task]):
        return False
    return not Path(study.base_recipe(task)).is_file()
