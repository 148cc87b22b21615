"""A recipe: everything that decides a training run, read from a YAML file."""

import dataclasses
import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..dataset_scripts.automata import Automaton, load_automaton
from ..dataset_scripts.builder import BLIND_LENGTHS
from ..dataset_scripts.draws import require_whole
from ..dataset_scripts.generator import Settings, TraceSettings
from ..dataset_scripts.pfsa import SWAP_FIELDS, SWAP_PROBABILITIES, PfsaSettings
from ..dataset_scripts.words import WordSettings
from ..errors import InputError, check_names
from ..modeling.architectures import ARCHITECTURES
from ..modeling.config import PREFIX, has_type
from ..yaml_files import read_fields

FOLDER = Path(__file__).parent / "recipes"
LOSSES = ("next_token", "reveals")
OPTIMIZERS = ("adamw", "muon")
PENALTIES = ("gate_sparsity", "gate_penalty", "logit_penalty")
SHARES = ("cooldown", "advance_at", "test_floor")
MAY_BE_ZERO = (*SHARES, "seed", "max_train_steps", "weight_decay", "num_warmup_steps", "automaton", *PENALTIES)
TASKS: dict[str, type[Settings]] = {"repl": TraceSettings, "pfsa": PfsaSettings, "word_problem": WordSettings}
GENERATOR = (  # what stored data would decide
    *("variables", "commands", "digits", "repeats", "random_spacing"),
    *("swap_probabilities", "random_start", "generators"),
)
DEFAULT_RECIPES = {"pfsa": "s3-belief", "word_problem": "s3-words"}


@dataclass(frozen=True)
class Stage:
    """One stage of a curriculum. Where there are lists, the steps take every combination in turn."""

    length: int | list[int]
    spacing: int | list[int | None] | None  # None is blind
    moved: int | None = None
    full_spacing: int | list[int | None] | None = None
    period: int | list[int | None] | None = None
    min_steps: int = 0

    def __post_init__(self) -> None:
        require_whole("min_steps", self.min_steps, 0, 10**9)

    def options(self) -> dict[str, Any]:
        """Those of its traces."""
        return {name: value for name, value in vars(self).items() if name != "min_steps"}

    def combinations(self) -> list[dict[str, Any]]:
        options = {name: value if isinstance(value, list) else [value] for name, value in self.options().items()}
        return [dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """docs/training.md describes each field."""

    model_type: str = "deltaproduct"
    model: dict[str, Any] = field(default_factory=dict)
    tokenizer: str = "syntax"
    model_name_or_path: str | None = None

    task: str = "repl"
    variables: int = 5
    commands: str = "swaps"
    digits: int = 1
    repeats: bool = False
    random_spacing: bool = True
    swap_probabilities: list[float] = field(default_factory=lambda: list(SWAP_PROBABILITIES))
    random_start: bool = False
    automaton: str | int | None = None
    problem: str = "S5"
    generators: bool = False
    curriculum: list[Stage] = field(default_factory=lambda: [Stage(64, 8)])
    advance_at: float = 0.9
    max_stage_steps: int | None = None

    dataset_name: str | None = None
    dataset_config_name: str | None = None
    train_file: str | None = None
    validation_file: str | None = None

    loss: str = "next_token"
    gate_sparsity: float = 0.0
    gate_penalty: float = 0.0
    logit_penalty: float = 0.0
    seed: int = 0
    max_train_steps: int = 2000
    tokens_per_step: int = 2048
    optimizer: str = "adamw"
    learning_rate: float = 4e-3
    weight_decay: float = 0.0
    dropout: bool = True
    num_warmup_steps: int = 30
    cooldown: float = 0.4
    cooldown_power: float = 1.0
    max_grad_norm: float = 1.0
    gradient_accumulation_steps: int = 1
    gradient_checkpointing: bool = False

    logging_steps: int = 25
    eval_steps: int = 500
    checkpointing_steps: int = 500
    validation_traces: int = 128
    test_traces: int = 500
    test_lengths: list[int] = field(default_factory=lambda: list(BLIND_LENGTHS))
    test_floor: float = 0.0
    spaced_tests: list[list[int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            self._require(each.name, has_type(value, each.type), f"of type {getattr(each.type, '__name__', each.type)}")
            if has_type(value, float):
                zero = each.name in MAY_BE_ZERO
                self._require(each.name, value >= 0 if zero else value > 0, "0 or more" if zero else "positive")
        self._require("seed", self.seed < 2**31, "below 2^31")
        for name in SHARES:
            self._require(name, getattr(self, name) <= 1, "at most 1")
        for name, choices in {"loss": LOSSES, "optimizer": OPTIMIZERS, "task": TASKS}.items():
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        lengths = all(type(length) is int and 0 < length < 10**7 - 32 for length in self.test_lengths)
        self._require("test_lengths", lengths, "a list of positive whole numbers, each under 10 million")
        self._require("curriculum", bool(self.curriculum), "a list of at least one stage")
        self._require("train_file", not (self.train_file and self.dataset_name), "left out if there is a dataset_name")
        stored = self.dataset_name or self.train_file
        self._require("dataset_config_name", bool(stored or not self.dataset_config_name), "that of a dataset_name")
        pairs = all(isinstance(pair, list) and list(map(type, pair)) == [int, int] for pair in self.spaced_tests)
        pairs = pairs and all(TraceSettings(length=length, spacing=spacing) for length, spacing in self.spaced_tests)
        self._require("spaced_tests", pairs, "a list of [length, spacing]")
        for name in [*GENERATOR, "problem", *([] if stored else ["automaton"])]:
            if not hasattr(TASKS[self.task], name):
                self._require(name, getattr(self, name) == _default(name), f"left out for the task {self.task}")
        self._require("spaced_tests", self.task == "repl" or not self.spaced_tests, "left out unless the task is repl")
        if self.task == "word_problem":
            self._require("tokenizer", self.tokenizer == _default("tokenizer"), "left out: a word problem has its own")
        if self.task == "pfsa" and len(self.curriculum) > 1:
            self._require("max_stage_steps", bool(self.max_stage_steps), "set, since chance limits the accuracy here")
        for stage in range(len(self.curriculum)):
            self._require("curriculum", bool(self.stage_settings(stage)), "free of empty lists")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"{name} is {getattr(self, name)!r}, but must be {expected}")

    def stage_settings(self, index: int) -> list[Settings]:
        """But for the automaton, whose file is read when a run starts."""
        kind, stage = TASKS[self.task], self.curriculum[index]
        for name, value in stage.options().items():
            self._require(
                "curriculum", value is None or hasattr(kind, name), f"without {name} for the task {self.task}"
            )
        shared = {name: getattr(self, name) for name in (*GENERATOR, "problem")}
        return [
            kind(**{name: value for name, value in (shared | each).items() if hasattr(kind, name)})
            for each in stage.combinations()
        ]

    def load_automaton(self) -> Automaton | None:
        return None if self.automaton is None else load_automaton(self.automaton)

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Recipe":
        check_names(fields, [each.name for each in dataclasses.fields(cls)], "a field of a recipe")
        if isinstance(stages := fields.get("curriculum"), list):
            fields = fields | {"curriculum": list(map(_stage, stages))}
        return cls(**fields)


def _default(name: str) -> Any:
    (each,) = (each for each in dataclasses.fields(Recipe) if each.name == name)
    return each.default if each.default_factory is dataclasses.MISSING else each.default_factory()


def _stage(fields: Any) -> Stage:
    if not isinstance(fields, dict) or not {"length", "spacing"} <= fields.keys():
        raise InputError(f"the curriculum's stage {fields!r} needs a length and a spacing")
    check_names(fields, [each.name for each in dataclasses.fields(Stage)], "a field of a stage")
    return Stage(**fields)


def default_recipe(overrides: dict[str, Any]) -> str:
    plain = "fine-tune" if overrides.get("model_name_or_path") else "s5-swaps"
    return DEFAULT_RECIPES.get(str(overrides.get("task")), plain)


def load_recipe(recipe: str | os.PathLike | None = None, **overrides: Any) -> Recipe:
    """A built-in recipe or a file, with some fields replaced. An override of `model` is merged into the recipe's.

    Another `model_type` drops those of the recipe's settings that it does not have. The default is `s5-swaps`,
    or `fine-tune` if there is a `model_name_or_path`; another `task` has its own.
    """
    recipe = recipe or default_recipe(overrides)
    fields = read_fields(recipe, FOLDER)
    try:
        loaded = Recipe.from_dict(fields)
    except InputError as error:
        raise InputError(f"{recipe}: {error}") from None
    return override(loaded, overrides)


def _inherited(recipe: Recipe, model_type: object, own: dict[str, Any]) -> dict[str, Any]:
    """The recipe's settings, less those that belong to its own architecture and not to `model_type`."""
    old, new = (ARCHITECTURES.get(str(name).removeprefix(PREFIX)) for name in (recipe.model_type, model_type))
    if not old or not new or old is new:
        return recipe.model
    dropped = old.config_class.settings().keys() - new.config_class.settings().keys()
    if new is ARCHITECTURES["hybrid"] and ("mixers" in own or recipe.model.get("num_hidden_layers") == 1):
        dropped.add("num_hidden_layers")  # its mixers decide that
    return {name: value for name, value in recipe.model.items() if name not in dropped}


def override(recipe: Recipe, overrides: dict[str, Any]) -> Recipe:
    if isinstance(own := overrides.get("model", {}), dict):
        overrides = overrides | {"model": _inherited(recipe, overrides.get("model_type"), own) | own}
    changed = Recipe.from_dict(recipe.as_dict() | overrides)
    for decided_by, names in (
        (changed.model_name_or_path, ("model_type", "model", "tokenizer")),
        (changed.dataset_name or changed.train_file, (*GENERATOR, "curriculum")),
        (changed.automaton is not None and "the automaton", SWAP_FIELDS),
    ):
        for name in names:
            if decided_by and getattr(changed, name) != getattr(recipe, name):
                raise InputError(f"{name} would have no effect, since {decided_by} decides it")
    return changed
