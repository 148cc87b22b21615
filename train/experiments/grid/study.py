"""A study's file, and the recipe of each of its cells."""

import functools
import itertools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ....dataset_scripts.task import TASKS
from ....dataset_scripts.tasks.built_in import DEFAULT_TASK
from ....dataset_scripts.trace import MAX_LENGTH
from ....errors import InputError, check_names
from ....modeling.config import HeadsConfig
from ....settings.validation import checked, field_names, from_fields, require, require_whole
from ....settings.yaml_files import read_fields
from ...recipe import PENALTIES, STOCK, Count, Recipe, Traces
from ...recipe_files import load_recipe, override, with_task
from ..decay.study import DecayStudy
from ..trial import combinations, settings_text
from .sizing import WIDTHS, sized

FOLDER = Path(__file__).parents[2] / "studies"
MODEL_FIELDS = ("model_type", "model", "model_name_or_path")
# A model may have its own of these too, and the table then says so.
TRAINING_FIELDS = (
    *("max_train_steps", "max_stage_steps", "curriculum", "advance_at", "loss", "tokens_per_step"),
    *("optimizer", "weight_decay", "cooldown", "cooldown_power", "max_restarts", "random_spacing", *PENALTIES),
    *("hard_steps", "restart_unless_proved", "task_settings"),
)
MAX_TRIES = 1000  # seeds, or learning rates
Entries = Annotated[dict[str, dict[str, Any] | None], Field(min_length=1)]
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1, max_length=MAX_TRIES)]
# A whole number stays one, since it is part of a cell's name.
Rates = Annotated[list[Annotated[int | float, Field(gt=0)]], Field(min_length=1, max_length=MAX_TRIES)]
Value = bool | int | float | str | None
Values = Annotated[list[Value], Field(min_length=1)]


@checked()
class Search:
    """What a model tries on the first seed. Its entry in a study may have these fields."""

    learning_rates: Rates
    search: dict[str, Values] = field(default_factory=dict)
    """Settings of the model, each with the values to try. Every combination is tried at every learning rate."""
    variants: Annotated[list[dict[str, Value]], Field(min_length=1, max_length=MAX_TRIES)] | None = None
    """Sets of settings that go together. Each is tried with every combination in `search`."""

    def __post_init__(self) -> None:
        lists: dict[str, list[Any]] = {"learning_rates": self.learning_rates, **self.search}
        for name, values in lists.items():
            require(name, values, len(set(values)) == len(values), "without any value twice")
        variants = self.variants or [{}]
        distinct = {frozenset(variant.items()) for variant in variants}
        require("variants", variants, len(distinct) == len(variants), "without any set twice")
        apart = not any(variant.keys() & self.search.keys() for variant in variants)
        require("variants", variants, apart, "without a setting that is also in `search`")
        tries = len(self.learning_rates) * len(variants) * math.prod(map(len, self.search.values()))
        require("the number of tries in a search", tries, tries <= MAX_TRIES, f"at most {MAX_TRIES:,}")

    def settings(self) -> list[dict[str, Any]]:
        return [variant | each for variant in self.variants or [{}] for each in combinations(self.search)]


@checked()
class Sweep:
    """Settings of which a model keeps every value, each as a row of its own. Its entry may have this field."""

    sweep: dict[str, Values]

    def __post_init__(self) -> None:
        for name, values in self.sweep.items():
            distinct = min(len(set(values)), len(set(map(str, values))))
            require(name, values, distinct == len(values), "without any value twice")
        rows = math.prod(map(len, self.sweep.values()))
        require("the number of rows in a sweep", rows, rows <= MAX_TRIES, f"at most {MAX_TRIES:,}")


def _with_swept(entry: dict[str, Any], swept: dict[str, Any]) -> dict[str, Any]:
    """Returns a model's entry as it would be written with those values, and no sweep."""
    own = {name: value for name, value in entry.items() if name != "sweep"}
    for name, value in swept.items():
        if name == "learning_rate":
            own["learning_rates"] = [value]
        elif name in (*TRAINING_FIELDS, "parameters"):
            own[name] = value
        elif isinstance(own.get("model", {}), dict):
            own["model"] = own.get("model", {}) | {name: value}
    return own


@checked(kw_only=True)
class FurtherTest:
    """Blind traces that each chosen model is also given, as `statetrack eval --lengths` would give them."""

    lengths: Annotated[list[Annotated[int, Field(ge=0, lt=MAX_LENGTH)]], Field(min_length=1)]
    traces: Traces | None = None
    """By default, the recipe's test_traces."""
    task_settings: dict[str, Any] = field(default_factory=dict)
    """Settings of the task, in place of those in training."""
    model: dict[str, Any] = field(default_factory=dict)
    """Settings of the model that change no weight, in place of those in training."""
    choices: bool = False
    num_fewshot: Annotated[int, Field(ge=0, le=1000)] = 0
    chat_template: bool = False
    only: list[str] | None = None
    """The tasks and models that get it: a row must be among any that are named of each."""


SEARCH_FIELDS = tuple(field_names(Search))
GRID_FIELDS = (*SEARCH_FIELDS, "parameters")


@checked()
class Study:
    """A study's file. It gives each model its recipe on each task, its tries and its seeds."""

    models: Entries
    """By name, the fields of a recipe in which each model differs. A name alone is a model_type."""
    tasks: Entries
    """By name, the fields that each task gives to every model, and any `recipe`. A name alone may be a user's task."""
    recipe: str | None = None
    """What every cell starts from. By default it is the quickstart's, or that of a user's task."""
    seeds: Seeds = field(default_factory=lambda: [0, 1, 2])
    learning_rates: Rates = field(default_factory=lambda: [0.002, 0.006])
    parameters: Count | None = None
    """Each model is made as wide as gives it this many."""
    report_length: Count = 64
    """The blind test that the table shows."""
    report_horizon: bool = False
    """Also show the longest length that is solved."""
    report_verdicts: bool = False
    """Also show each seed's verdict, by the one rule."""
    verdict_lengths: dict[str, Count] | None = None
    """By task, the length at which it is judged. By default it is the shortest of its tests that can give a verdict."""
    models_for: dict[str, list[str]] | None = None
    """By task, the models that run on it. A task that is not named runs them all."""
    further_tests: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By name, the fields of a FurtherTest."""
    stock_configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By name, the config of each stock architecture. A run fills them in."""

    def __post_init__(self) -> None:
        require("seeds", self.seeds, len(set(self.seeds)) == len(self.seeds), "without any value twice")
        Search(self.learning_rates)
        for name in [*self.models, *self.tasks]:
            is_plain = re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", name.removeprefix(STOCK) if name in self.models else name)
            require("a name", name, is_plain, "of lower-case letters, digits, _, . and -")
        for fields in self.models.values():
            may_differ = (*MODEL_FIELDS, *TRAINING_FIELDS, *GRID_FIELDS, "sweep", "verify")
            check_names(fields or {}, may_differ, "a field in which models may differ")
        for name, swept in self.rows.items():
            searched = set().union(*self.search_of(name).settings())
            if both := searched & swept.keys():
                raise InputError(f"{model_of(name)} both sweeps and searches {min(both)}")
            if (size := self.parameters_of(name)) is not None:
                require_whole("parameters", size, 1, 10**15)
            if size and WIDTHS & searched:
                raise InputError(f"{name} searches for a width, which `parameters` would replace")
        for by_task in (self.models_for, self.verdict_lengths):
            check_names(by_task or {}, list(self.tasks), "one of the tasks")
        for models in (self.models_for or {}).values():
            check_names(models, list(self.models), "one of the models")
        for test in self._further_tests().values():
            check_names(test.only or [], [*self.tasks, *self.models], "one of the tasks or models")
        if idle := self.models.keys() - {model_of(row) for _, row in self.pairs()}:
            raise InputError(f"models_for leaves {min(idle)} with no task")
        for name, fields in self.tasks.items():
            if fixed := {"seed", "learning_rate"} & (fields or {}).keys():
                raise InputError(f"the task {name} cannot set {fixed.pop()}, which the grid decides")
            require(f"the recipe of {name}", own := (fields or {}).get("recipe", ""), isinstance(own, str), "text")
            if isinstance(shared := (fields or {}).get("model"), dict):
                check_names(shared, list(HeadsConfig.settings()), "a setting that a task can give to every model")
        for task, model in self.pairs():
            for name, fields in ((model, self.entry(model)), (task, self.tasks[task])):
                settings = (fields or {}).get("model")
                if self.parameters_of(model) and isinstance(settings, dict) and WIDTHS & settings.keys():
                    raise InputError(f"{name} sets a width, which `parameters` would replace")

    @functools.cached_property
    def rows(self) -> dict[str, dict[str, Any]]:
        """By the name of each row that a task can have, its swept values. A model with no sweep is one row."""
        return {
            f"{model} {settings_text(swept)}".strip(): swept
            for model, entry in self.models.items()
            for swept in combinations(Sweep((entry or {}).get("sweep", {})).sweep)
        }

    def entry(self, row: str) -> dict[str, Any]:
        """Returns the fields in which that row's model differs."""
        own = _with_swept(self.models.get(model_of(row)) or {}, self.rows.get(row, {}))
        stock = self.stock_configs.get(model_of(row))
        return own | {"model_type": STOCK + stock["model_type"], "stock_config": stock} if stock else own

    def pairs(self, models: Sequence[str] = ()) -> list[tuple[str, str]]:
        """Pairs each task with the rows of its models, or only of these. Any other name is a model_type."""
        return [
            (task, row)
            for task in self.tasks
            for model in dict.fromkeys(models or self.models)
            if model not in self.models or model in (self.models_for or {}).get(task, self.models)
            for row in [row for row in self.rows if model_of(row) == model] or [model]
        ]

    def search_of(self, model: str) -> Search:
        own = {name: value for name, value in self.entry(model).items() if name in SEARCH_FIELDS}
        return from_fields(Search, {"learning_rates": self.learning_rates} | own, "a field of a search")

    def parameters_of(self, model: str) -> int | None:
        return self.entry(model).get("parameters", self.parameters)

    def tries_and_seeds(self, model: str) -> tuple[list[tuple[float, dict[str, Any]]], list[int]]:
        """A try is a learning rate and settings. A loaded model that takes no step has one try and one seed."""
        own = self.entry(model)
        search = self.search_of(model)
        count = 1 if own.get("model_name_or_path") and own.get("max_train_steps") == 0 else None
        return list(itertools.product(search.learning_rates, search.settings()))[:count], self.seeds[:count]

    def _further_tests(self) -> dict[str, FurtherTest]:
        return {name: from_fields(FurtherTest, each, "a field of a test") for name, each in self.further_tests.items()}

    def further_tests_of(self, task: str, model: str) -> dict[str, FurtherTest]:
        def applies(only: list[str]) -> bool:
            kinds = [(task, self.tasks), (model_of(model), self.models)]
            return all(name in only or not kind.keys() & only for name, kind in kinds)

        return {name: test for name, test in self._further_tests().items() if applies(test.only or [])}

    def _task_fields(self, task: str) -> dict[str, Any]:
        own = self.tasks[task] or {}
        fields = {name: value for name, value in own.items() if name != "recipe"}
        if task in TASKS and TASKS[task].source_file:
            return {"task": task} | fields
        return fields if self.recipe or own.keys() & {"task", "recipe"} else with_task(fields)

    def base_recipe(self, task: str) -> str:
        """Returns the name or the file of the recipe that the task's fields change."""
        own = self.tasks[task] or {}
        named = TASKS.get(str(self._task_fields(task).get("task")), DEFAULT_TASK)
        brings_recipe = named.source_file or own.get("task") in (None, "automaton")
        return own.get("recipe") or self.recipe or (named if brings_recipe else DEFAULT_TASK).recipe

    def task_recipe(self, task: str) -> Recipe:
        return override(load_recipe(self.base_recipe(task)), self._task_fields(task))

    def recipe_for(
        self,
        task: str,
        model: str,
        searched: dict[str, Any] | None = None,
        base: Recipe | None = None,
        trusts: bool = False,
    ) -> Recipe:
        """Returns the recipe of that model's cells with those searched settings, but for seed and learning rate.

        `base` stands in for the task's recipe, and `trusts` lets a config's own code run.
        """
        own = {name: value for name, value in self.entry(model).items() if name not in GRID_FIELDS}
        if searched and isinstance(own.get("model", {}), dict):
            own["model"] = own.get("model", {}) | searched
        try:
            recipe = base or self.task_recipe(task)
            if "task_settings" in own:
                _require_same_tests(recipe, own["task_settings"])
            if own.get("model_name_or_path"):
                recipe = override(recipe, own)
            else:
                recipe = override(recipe, {"model_type": model_of(model)} | own)
                if parameters := self.parameters_of(model):
                    recipe = sized(recipe, parameters, trusts)
        except InputError as error:
            raise InputError(f"{model} on {task}: {error}") from None
        if self.report_length not in recipe.test_lengths:
            raise InputError(f"report_length is {self.report_length}, which is not among the test_lengths of {task}")
        if self.report_verdicts and recipe.find_task().probabilistic:
            raise InputError(f"report_verdicts needs answers that are certain, and chance decides those of {task}")
        return recipe


def _require_same_tests(recipe: Recipe, task_settings: Any) -> None:
    changed = override(recipe, {"task_settings": task_settings})
    same = changed.test_settings() == recipe.test_settings()
    require("task_settings", task_settings, same, "only those that change no test, such as drills")


def model_of(row: str) -> str:
    """A row's name is its model's, and then any swept values."""
    return row.partition(" ")[0]


def load_study(name_or_file: str | os.PathLike) -> Study | DecayStudy:
    fields = read_fields(name_or_file, FOLDER)
    try:
        kind = str(fields.pop("kind", "training"))
        check_names([kind], ("training", "decay"), "a kind of study")
        if kind == "decay":
            return from_fields(DecayStudy, fields, "a field of a decay study")
        return from_fields(Study, fields, "a field of a study")
    except InputError as error:
        raise InputError(f"{name_or_file}: {error}") from None
