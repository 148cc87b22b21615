"""Reads a recipe from a file or by its built-in name, and replaces some of its fields."""

import os
from pathlib import Path
from typing import Any

from ..dataset_scripts.task import find_task
from ..dataset_scripts.tasks.automata.files import is_deterministic
from ..dataset_scripts.tasks.built_in import DEFAULT_TASK, task_for
from ..errors import InputError
from ..settings.yaml_files import read_fields
from .recipe import TASK_FIELDS, Recipe

FOLDER = Path(__file__).parent / "recipes"
FINE_TUNE = "fine-tune"
DECIDED_BY_DATA = (
    *(name for name in TASK_FIELDS if name not in ("automaton", "problem")),
    "curriculum",
    "task_settings",
)
DECIDED_BY_AUTOMATON = ("variables", "swap_probabilities", "random_start")
DECIDED_BY_MODEL = ("model_type", "stock_config", "model", "tokenizer")


def load_recipe(recipe: str | os.PathLike | None = None, **overrides: Any) -> Recipe:
    """Returns a recipe, with some fields replaced.

    Args:
        recipe: a built-in name or a YAML file. By default it is the task's own, such as `s5-swaps`, with the training
            settings of `fine-tune` if there is a `model_name_or_path`.
        overrides: any fields of Recipe. `model` and `task_settings` are merged into the recipe's. Another
            `model_type` drops those of the recipe's settings that it does not have.
    """
    overrides = overrides if recipe else with_task(overrides)
    fields = read_fields(recipe, FOLDER) if recipe else _default_fields(overrides)
    try:
        loaded = Recipe.from_dict(fields if "task" in fields else with_task(fields))
    except InputError as error:
        raise InputError(f"{recipe}: {error}") from None
    return override(loaded, overrides)


def with_task(fields: dict[str, Any]) -> dict[str, Any]:
    """Adds the task that the fields' automaton implies. A probabilistic one implies none for stored traces."""
    automaton = fields.get("automaton")
    is_stored = fields.get("train_file") or fields.get("dataset_name")
    if automaton is None or (is_stored and not is_deterministic(automaton)):
        return fields
    return fields | {"task": task_for(automaton, fields.get("task"))}


def default_name(overrides: dict[str, Any]) -> str:
    """Returns what a run with no named recipe is called."""
    task = find_task(str(with_task(overrides).get("task", DEFAULT_TASK.name)))
    if task is DEFAULT_TASK and overrides.get("model_name_or_path"):
        return FINE_TUNE
    return task.recipe if task.recipe_fields else task.name


def _default_fields(overrides: dict[str, Any]) -> dict[str, Any]:
    task = find_task(str(overrides.get("task", DEFAULT_TASK.name)))
    fields = read_fields(FOLDER / f"{task.recipe}.yaml", FOLDER)
    if not overrides.get("model_name_or_path"):
        return fields
    gentle = read_fields(FOLDER / f"{FINE_TUNE}.yaml", FOLDER)
    if task is DEFAULT_TASK:
        return gentle
    # The task keeps its traces. Its stages are shortened to fit in the fewer steps.
    traces = {name: value for name, value in fields.items() if name in ("task", "curriculum", "loss", *TASK_FIELDS)}
    return gentle | traces | {"max_stage_steps": gentle["max_train_steps"] // len(fields["curriculum"])}


def override(recipe: Recipe, overrides: dict[str, Any]) -> Recipe:
    """Refuses a change that would have no effect."""
    fields = recipe.as_dict() | overrides
    if fields["model_type"] != recipe.model_type:
        fields["stock_config"] = overrides.get("stock_config", {})
    if isinstance(own := overrides.get("model", {}), dict):
        fields["model"] = _inherited(recipe, fields["model_type"], own) | own
    if isinstance(own := overrides.get("task_settings", {}), dict):
        fields["task_settings"] = recipe.as_dict()["task_settings"] | own if fields["task"] == recipe.task else own
        for name in own.keys() & recipe.flat_fields.keys() - overrides.keys():
            del fields[name]
    changed = Recipe.from_dict(fields)
    for decided_by, names in (
        (changed.model_name_or_path, DECIDED_BY_MODEL),
        (changed.stored, DECIDED_BY_DATA),
        (changed.flat_fields.get("automaton") is not None and "the automaton", DECIDED_BY_AUTOMATON),
    ):
        for name in names:
            if decided_by and _value(changed, name) != _value(recipe, name):
                raise InputError(f"{name} would have no effect, since {decided_by} decides it")
    return changed


def _value(recipe: Recipe, name: str) -> Any:
    return recipe.as_dict()[name] if name == "task_settings" else getattr(recipe, name)


def _inherited(recipe: Recipe, model_type: object, own: dict[str, Any]) -> dict[str, Any]:
    """Returns the recipe's settings, less those that belong to its own architecture and not to `model_type`."""
    if model_type == recipe.model_type:
        return recipe.model
    from ..modeling.architectures import ARCHITECTURES
    from ..modeling.config import PREFIX
    from .stock.sizes import SHARED
    from .stock.sources import is_stock

    old, new = (ARCHITECTURES.get(str(name).removeprefix(PREFIX)) for name in (recipe.model_type, model_type))
    if is_stock(recipe.model_type) and is_stock(str(model_type)):
        return recipe.model
    if is_stock(recipe.model_type) or is_stock(str(model_type)):
        shared = [name for name in SHARED if not new or name in new.config_class.settings()]
        kept = {name: value for name, value in recipe.model.items() if name in shared}
        if not new and kept.get("num_hidden_layers") == 1:
            del kept["num_hidden_layers"]  # its kinds of layer decide that
        return kept
    if not old or not new or old is new:
        return recipe.model
    dropped = old.config_class.settings().keys() - new.config_class.settings().keys()
    if new is ARCHITECTURES["hybrid"] and ("mixers" in own or recipe.model.get("num_hidden_layers") == 1):
        dropped.add("num_hidden_layers")  # its mixers decide that
    return {name: value for name, value in recipe.model.items() if name not in dropped}
