"""A study's file, and the recipe of each of its cells."""

import dataclasses
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ...errors import InputError, check_names
from ...modeling.config import HeadsConfig, has_type
from ...yaml_files import read_fields
from ..models import starting_model
from ..recipe import PENALTIES, Recipe, load_recipe, override
from .decay import DecayStudy

FOLDER = Path(__file__).parents[1] / "studies"
MODEL_FIELDS = ("model_type", "model", "model_name_or_path")
# A model may have its own of these too, and the table then says so.
TRAINING_FIELDS = ("max_train_steps", "max_stage_steps", "curriculum", "loss", *PENALTIES)
WIDTH_STEP = 8


@dataclass(frozen=True)
class Study:
    """docs/studies.md describes each field."""

    models: dict[str, dict[str, Any] | None]
    tasks: dict[str, dict[str, Any] | None]
    recipe: str = "s5-swaps"
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])
    learning_rates: list[float] = field(default_factory=lambda: [0.002, 0.006])
    parameters: int | None = None
    report_length: int = 64
    report_horizon: bool = False
    models_for: dict[str, list[str]] | None = None

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            if not has_type(value, each.type) or not (value or value is each.default):
                raise InputError(f"{each.name} is {value!r}, but must be of type {each.type}, and not empty or 0")
        for values in (self.seeds, self.learning_rates):
            if len(set(map(repr, values))) < len(values):
                raise InputError(f"{values} holds one value twice")
        for name, fields in [*self.models.items(), *self.tasks.items()]:
            if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", str(name)) or not isinstance(name, str):
                raise InputError(f"the name {name!r} must be text of lower-case letters, digits, _, . and -")
            if not isinstance(fields, dict | None):
                raise InputError(f"{name} must hold a mapping of a recipe's fields")
        for fields in self.models.values():
            check_names(fields or {}, MODEL_FIELDS + TRAINING_FIELDS, "a field in which models may differ")
        check_names(self.models_for or {}, list(self.tasks), "one of the tasks")
        for models in (self.models_for or {}).values():
            check_names(models if isinstance(models, list) else [[models]], list(self.models), "one of the models")
        if idle := self.models.keys() - {model for _, model in self.pairs()}:
            raise InputError(f"models_for leaves {min(idle)} with no task")
        for name, fields in self.tasks.items():
            if fixed := {"seed", "learning_rate"} & (fields or {}).keys():
                raise InputError(f"the task {name} cannot set {fixed.pop()}, which the grid decides")
            if isinstance(shared := (fields or {}).get("model"), dict):
                check_names(shared, list(HeadsConfig.settings()), "a setting that a task can give to every model")
        for name, fields in [*self.models.items(), *self.tasks.items()]:
            settings = (fields or {}).get("model")
            if (
                self.parameters
                and isinstance(settings, dict)
                and {"hidden_size", "intermediate_size"} & settings.keys()
            ):
                raise InputError(f"{name} sets a width, which `parameters` would replace")

    def pairs(self, models: Sequence[str] = ()) -> list[tuple[str, str]]:
        """Each task with each of its models, or only with these. Any other name is a model_type, for every task."""
        return [
            (task, model)
            for task in self.tasks
            for model in dict.fromkeys(models or self.models)
            if model not in self.models or model in (self.models_for or {}).get(task, self.models)
        ]

    def rates_and_seeds(self, model: str) -> tuple[list[float], list[int]]:
        """A loaded model that takes no step would give the same result with each, so it runs once."""
        own = self.models.get(model) or {}
        count = 1 if own.get("model_name_or_path") and own.get("max_train_steps") == 0 else None
        return self.learning_rates[:count], self.seeds[:count]

    def task_recipe(self, task: str) -> Recipe:
        return override(load_recipe(self.recipe), self.tasks[task] or {})

    def recipe_for(self, task: str, model: str) -> Recipe:
        """But for its seed and learning rate."""
        own = self.models.get(model) or {}
        try:
            recipe = self.task_recipe(task)
            if not own.get("model_name_or_path"):
                recipe = override(recipe, {"model_type": model} | own)
                recipe = _sized(recipe, self.parameters) if self.parameters else recipe
                _count(recipe)
            else:
                recipe = override(recipe, own)
            for seed, rate in [(seed, rate) for seed in self.seeds for rate in self.learning_rates]:
                override(recipe, {"seed": seed, "learning_rate": rate})
        except InputError as error:
            raise InputError(f"{model} on {task}: {error}") from None
        if self.report_length not in recipe.test_lengths:
            raise InputError(f"report_length is {self.report_length}, which is not among the test_lengths of {task}")
        return recipe


def load_study(name_or_file: str | os.PathLike) -> Study | DecayStudy:
    fields = read_fields(name_or_file, FOLDER)
    try:
        check_names([kind := str(fields.pop("kind", "training"))], ("training", "decay"), "a kind of study")
        if kind == "decay":
            check_names(fields, [each.name for each in dataclasses.fields(DecayStudy)], "a field of a decay study")
            return DecayStudy(**fields)
        check_names(fields, [each.name for each in dataclasses.fields(Study)], "a field of a study")
        return Study(fields.pop("models", {}), fields.pop("tasks", {}), **fields)
    except InputError as error:
        raise InputError(f"{name_or_file}: {error}") from None


def _count(recipe: Recipe) -> int:
    with torch.device("meta"):
        return starting_model(recipe)[0].num_parameters()


def _sized(recipe: Recipe, parameters: int) -> Recipe:
    """The widest model that fits with an MLP of at least its own width. The MLP then takes up the rest."""

    def with_sizes(width: int, inner: int) -> Recipe:
        return override(recipe, {"model": {"hidden_size": width, "intermediate_size": inner}})

    width = 0
    while _count(with_sizes(width + WIDTH_STEP, width + WIDTH_STEP)) <= parameters:
        width += WIDTH_STEP
    if not width:
        raise InputError(f"even a width of {WIDTH_STEP} has more than {parameters:,} parameters")
    least = _count(with_sizes(width, width))
    return with_sizes(width, width + round((parameters - least) / (_count(with_sizes(width, width + 1)) - least)))
