"""Lets a study's folder go on as it was started, although a built-in study or recipe has changed since."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...recipe import Recipe
from .study import Study

logger = logging.getLogger(__name__)


def as_started(stored: Mapping[str, Any], today: Study, *, built_in: bool) -> tuple[Study, dict[str, Recipe]]:
    """Returns the study and each task's recipe. Whatever built-in part has changed since is as the folder has it."""
    started = Study(**stored["study"])
    study = started if built_in and not _only_adds(today, started) else today
    recipes = {
        task: Recipe.from_dict(stored["recipes"][task])
        for task in study.tasks
        if task in stored["recipes"] and _is_same_task(study, started, task)
    }
    if study is not today or any(recipe != today.task_recipe(task) for task, recipe in recipes.items()):
        logger.warning("The study goes on as it was started, although a built-in study or recipe has changed since.")
    return study, recipes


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
