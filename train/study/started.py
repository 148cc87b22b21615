"""Lets a folder of a built-in study go on as it was started, although the study or its recipe has changed since."""

import logging
from dataclasses import field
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
        known = field_names(Recipe)
        return Recipe.from_dict({name: value for name, value in self.terms[task].items() if name in known})


def as_started(root: Path, name: str, today: Study) -> Study:
    """Returns the study that the folder holds under this name, unless today's is the same or only adds to it."""
    results = read_versioned(root / RESULTS, STUDY_FORMAT) if (root / RESULTS).is_file() else {}
    if results.get("name") != name or "terms" not in results:
        return today
    started = _Started(**results["study"], terms=results["terms"])
    if not started.tasks.keys() <= started.terms.keys() or _only_adds(today, started):
        return today
    logger.warning("%s goes on as it was started, which differs from the built-in study %s of today.", root, name)
    return started


def _only_adds(today: Study, started: Study) -> bool:
    return (
        set(started.pairs()) <= set(today.pairs())
        and all(getattr(started, name) == getattr(today, name) for name in ("seeds", "learning_rates", "parameters"))
        and all(started.models[model] == today.models[model] for model in started.models)
        and all(started.task_recipe(task) == today.task_recipe(task) for task in started.tasks)
    )
