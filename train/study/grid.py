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
from ..recipe import Recipe, load_recipe, override
from .decay import DecayStudy

FOLDER = Path(__file__).parents[1] / "studies"
MODEL_FIELDS = ("model_type", "model", "model_name_or_path")  # all that may differ between models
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

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            if not has_type(value, each.type) or not (value or value is None):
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
            check_names(fields or {}, MODEL_FIELDS, "a field in which models may differ")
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

    def only(self, models: Sequence[str]) -> "Study":
        """A name that the study does not have is taken for a model_type."""
        return dataclasses.replace(self, models={name: self.models.get(name) for name in models})

    def task_recipe(self, task: str) -> Recipe:
        return override(load_recipe(self.recipe), self.tasks[task] or {})

    def recipe_for(self, task: str, model: str) -> Recipe:
        """But for its seed and learning rate."""
        own = self.models[model] or {}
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
