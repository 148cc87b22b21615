"""Lets a study's folder go on as it was started, although a built-in study or recipe has changed since."""

import logging
from dataclasses import asdict
from pathlib import Path

from ..recipe import Recipe
from .fingerprints import stored_recipe
from .grid import Study
from .report import stored_results

logger = logging.getLogger(__name__)


def as_started(root: Path, name: str, today: Study, *, built_in: bool) -> Study:
    """Returns today's study, but with whatever built-in part has changed as the folder has it."""
    results = stored_results(root)
    if results.get("name") != name or "terms" not in results:
        return today
    started = Study(**results["study"])
    study = started if built_in and not _only_adds(today, started) else today
    recipes = {
        task: stored_recipe(results["terms"][task])
        for task in study.tasks
        if results["terms"].get(task) and _is_same_task(study, started, task)
    }
    if study is today and all(recipe == today.task_recipe(task) for task, recipe in recipes.items()):
        return today
    logger.warning("%s goes on as it was started, although a built-in study or recipe has changed since.", root)
    return _with_recipes(study, recipes)


def _with_recipes(study: Study, recipes: dict[str, Recipe]) -> Study:
    class Started(Study):
        def task_recipe(self, task: str) -> Recipe:
            return recipes.get(task) or super().task_recipe(task)

    return Started(**asdict(study))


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
