"""A recipe: everything that decides a training run. Each field is also a flag, and its docstring is the flag's help."""

import dataclasses
import itertools
import math
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator
from pydantic_core import ArgsKwargs

from ..dataset_scripts import Automaton, load_automaton
from ..dataset_scripts.task import BLIND_LENGTHS, AnySettings, Task, find_task
from ..dataset_scripts.tasks.automata.files import is_deterministic
from ..dataset_scripts.tasks.built_in import BUILT_IN_TASKS, DEFAULT_TASK
from ..dataset_scripts.trace import MAX_LENGTH
from ..errors import InputError, brief, check_names
from ..settings.validation import checked, field_names, from_fields, require

STAGE_TASK_FIELDS = ("moved", "full_spacing", "period")
# The settings of the built-in tasks may be written as fields of a recipe. By name, the first class that declares each.
TASK_FIELDS = {
    name: task.Settings for task in BUILT_IN_TASKS[::-1] for name in task.recipe_fields if name not in STAGE_TASK_FIELDS
}
TASK_DEFAULTS = {name: DEFAULT_TASK.settings_row(kind())[name] for name, kind in TASK_FIELDS.items()}
TASK_DEFAULTS["random_spacing"] = True  # or a model may learn one spacing as a rule
PENALTIES = ("gate_sparsity", "gate_penalty", "logit_penalty")
TEST_FIELDS = ("test_traces", "test_lengths", "test_floor", "spaced_tests", "verify")
STOCK = "hf:"  # before a model_type of transformers
MAX_COMBINATIONS = 10_000  # of a whole curriculum

Count = Annotated[int, Field(gt=0)]
Steps = Annotated[int, Field(ge=0, le=10**9)]
Traces = Annotated[int, Field(gt=0, le=10**6)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Choices = int | list[int | None] | None


@checked()
class Stage:
    """One stage of a curriculum. Where there are lists, the steps take every combination in turn."""

    length: int | list[int]
    """The number of steps in a trace."""
    spacing: Choices
    """The steps between reveals. None is blind."""
    moved: int | None = None
    """A full permutation shuffles only this many of the variables."""
    full_spacing: Choices = None
    """The commands between full reveals, in probabilistic traces."""
    period: Choices = None
    """This many random commands repeat to the end of the trace."""
    min_steps: Steps = 0
    """The stage lasts at least this many optimiser steps."""

    def options(self) -> dict[str, list[Any]]:
        """Returns the values that this stage gives each setting of its traces."""
        given = {name: getattr(self, name) for name in ("length", "spacing", *STAGE_TASK_FIELDS)}
        return {name: value if isinstance(value, list) else [value] for name, value in given.items()}

    def combinations(self) -> list[dict[str, Any]]:
        options = self.options()
        return [dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())]


def _as_stage(given: Any) -> Stage:
    if isinstance(given, Stage):
        return given
    if not isinstance(given, dict) or not {"length", "spacing"} <= given.keys():
        raise InputError(f"the curriculum's stage {brief(given)} needs a length and a spacing")
    return from_fields(Stage, given, "a field of a stage")


@checked(kw_only=True)
class Recipe:
    """Everything that decides a training run. Each field's docstring describes it.

    A built-in task's settings may also be given, and read, by their own names, as in `Recipe(variables=3)`. They are
    held in `task_settings`, where they differ from their defaults.
    """

    model_type: str = "deltaproduct"
    """The architecture: ours, as deltanet; a type of transformers, as hf:mamba2; or a config, folder or Hub name."""
    stock_config: dict[str, Any] = field(default_factory=dict)
    """The config that such a model_type named. A run fills it in, and from then on reads only this."""
    model: dict[str, Any] = field(default_factory=dict)
    """The architecture's settings, such as hidden_size=128."""
    tokenizer: str = "syntax"
    """The tokenizer of a new model: syntax, pfsa, code or character."""
    model_name_or_path: str | None = None
    """Fine-tune this causal LM, with its own tokenizer."""

    task: str = DEFAULT_TASK.name
    """A built-in task, such as repl, programs, pfsa, word_problem or automaton, or one of your own."""
    task_settings: dict[str, Any] = field(default_factory=dict)
    """The task's settings, such as construct=loops."""
    curriculum: list[Annotated[Stage, BeforeValidator(_as_stage)]] = field(default_factory=lambda: [Stage(64, 8)])
    """The stages, in YAML, such as '[{length: 4, spacing: 1}, {length: 16, spacing: 4}]'."""
    advance_at: Share = 0.9
    """The running reveal accuracy that ends a stage."""
    max_stage_steps: Count | None = None
    """End a stage after this many steps in any case."""

    dataset_name: str | None = None
    """Train on this stored corpus: a folder or a Hub id."""
    dataset_config_name: str | None = None
    """The corpus's config."""
    train_file: str | None = None
    """Train on this file or folder."""
    validation_file: str | None = None
    """Validate on this file or folder."""
    trust_outputs: bool = False
    """Take any Python session in the stored data as it stands, with its recorded outputs as the answers."""
    prompt_field: str | None = None
    """The field of each stored row that holds its prompt, or several with commas between."""
    completion_field: str | None = None
    """The field of each stored row that holds its answer."""

    loss: Literal["next_token", "reveals"] = "next_token"
    """The loss covers every token, or only each revealed value and the token that ends it."""
    gate_sparsity: Weight = 0.0
    """While a stage that is learnt lasts out its min_steps, shut gates with this weight."""
    gate_penalty: Weight = 0.0
    """In the last stage, pull β, choices and bits to their ends, and write gates to 0, with this weight."""
    logit_penalty: Weight = 0.0
    """In the last stage, pull the logits to a fixed margin with this weight."""
    hard_steps: Share = 0.0
    """In the last stage, this share of the steps makes the exact choices of eval mode, with the soft gradients."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The seed of the weights and the training traces."""
    max_train_steps: Steps = 2000
    """The optimiser steps, from the start or from a restart. With 0, a run only tests."""
    max_restarts: Annotated[int, Field(ge=0, le=100)] = 0
    """Start again from new weights, at most this often, while validation has an answer wrong. The best is kept."""
    restart_unless_proved: bool = False
    """Also start again while statetrack verify finds no proof, on a task that can have one."""
    tokens_per_step: Annotated[int, Field(gt=0, le=2**27)] = 2048
    """The global batch, over all processes."""
    optimizer: Literal["adamw", "muon", "muon_stacks"] = "adamw"
    """AdamW, or Muon for the hidden matrices and AdamW for the rest. muon_stacks adds each head's square matrices."""
    learning_rate: Positive = 4e-3
    """The peak learning rate."""
    weight_decay: Weight = 0.0
    """The decay of matrices."""
    dropout: bool = True
    """Keep a pretrained model's dropout."""
    num_warmup_steps: Steps = 30
    """The steps of linear warm-up."""
    cooldown: Share = 0.4
    """The last share of the steps, over which the learning rate falls to zero."""
    cooldown_power: Positive = 1.0
    """1 falls linearly, and 2 spends longer at low learning rates."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this norm."""
    gradient_accumulation_steps: Annotated[int, Field(gt=0, le=2**16)] = 1
    """Cut each process's batch into this many parts, to save memory."""
    gradient_checkpointing: bool = False
    """Recompute activations, to save memory."""

    logging_steps: Count = 25
    """The steps between lines of the metrics file."""
    eval_steps: Count = 500
    """The steps between validations."""
    checkpointing_steps: Count = 500
    """The steps between checkpoints."""
    validation_traces: Traces = 128
    """The most traces in a validation set."""
    test_traces: Traces = 500
    """The blind traces at each test length."""
    test_lengths: list[Annotated[int, Field(gt=0, lt=MAX_LENGTH)]] = field(default_factory=lambda: list(BLIND_LENGTHS))
    """The lengths of the final blind tests."""
    test_floor: Share = 0.0
    """Skip the longer blind tests once one scores below this."""
    spaced_tests: list[Annotated[list[int], Field(min_length=2, max_length=2)]] = field(default_factory=list)
    """Further tests, in YAML, each a length and a spacing: '[[64, 4], [64, 16]]'."""
    verify: bool = False
    """At the end, do what statetrack verify does, and put the verdict in the card."""

    @model_validator(mode="before")
    @classmethod
    def _read_flat_fields(cls, given: ArgsKwargs) -> ArgsKwargs:
        fields = dict(given.kwargs or {})
        flat = {name: fields.pop(name) for name in TASK_FIELDS if name in fields}
        settings = fields.get("task_settings", {})
        require("task_settings", settings, isinstance(settings, dict), "a mapping")
        task = find_task(str(fields.get("task", DEFAULT_TASK.name)))
        own = _flat_names(task, fields.get("dataset_name") or fields.get("train_file"))
        for name, value in flat.items():
            require(name, value, name in own or _is_default(name, value), f"left out for the task {task.name}")
        settings = settings | {name: value for name, value in flat.items() if name in own}
        changed = {name: value for name, value in settings.items() if not (name in own and _is_default(name, value))}
        return ArgsKwargs(given.args, fields | {"task_settings": changed})

    def __post_init__(self) -> None:
        task = self.find_task()
        self._require("train_file", not (self.train_file and self.dataset_name), "left out if there is a dataset_name")
        self._require("dataset_config_name", self.stored or not self.dataset_config_name, "that of a dataset_name")
        is_its_own = not self.stock_config or self.model_type == f"{STOCK}{self.stock_config.get('model_type')}"
        self._require("stock_config", is_its_own, f"left out, or that of {self.model_type}")
        restarts = self.max_restarts or not self.restart_unless_proved
        self._require("restart_unless_proved", restarts, "left out, since max_restarts is 0")
        reads = self.stored or self.validation_file
        for name in ("trust_outputs", "prompt_field", "completion_field"):
            self._require(name, reads or not getattr(self, name), "left out unless stored data is read")
        known = [*self.flat_fields, *(() if task.recipe_fields else task.own_settings(task.Settings()))]
        check_names(self.task_settings, known, f"one of the task_settings of {task.name}")
        automaton = self.flat_fields.get("automaton")
        require("automaton", automaton, automaton is None or type(automaton) in (str, int), "a file's name, or a seed")
        if task.has_own_tokenizer:
            self._require("tokenizer", self.tokenizer == Recipe.tokenizer, "left out: the task has its own")
        if task.probabilistic:
            self._require("spaced_tests", not self.spaced_tests, "left out, since the traces are probabilistic")
            self._require("verify", not self.verify, "left out, since the traces are probabilistic")
            self._require("max_restarts", not self.max_restarts, "left out, since the traces are probabilistic")
            limited = self.max_stage_steps or len(self.curriculum) < 2
            self._require("max_stage_steps", limited, "set, since chance limits the accuracy here")
        self._check_curriculum(task)

    def _require(self, name: str, holds: object, expected: str) -> None:
        require(name, getattr(self, name), holds, expected)

    def _check_curriculum(self, task: Task) -> None:
        sizes = [math.prod(map(len, stage.options().values())) for stage in self.curriculum]
        self._require("curriculum", sizes and all(sizes), "a list of at least one stage, with no empty list")
        self._require("curriculum", sum(sizes) <= MAX_COMBINATIONS, f"of at most {MAX_COMBINATIONS:,} combinations")
        for index, stage in enumerate(self.curriculum):
            for name in STAGE_TASK_FIELDS:
                allowed = getattr(stage, name) is None or name in task.recipe_fields
                self._require("curriculum", allowed, f"without {name} for the task {task.name}")
            self.stage_settings(index, read_files=False)

    @property
    def stored(self) -> str | None:
        """The corpus or file to train on, or None if the traces are generated."""
        return self.dataset_name or self.train_file

    def find_task(self) -> Task:
        return find_task(self.task)

    @property
    def flat_fields(self) -> dict[str, Any]:
        """The value of each of TASK_FIELDS that means something here."""
        names = _flat_names(self.find_task(), self.stored)
        return {name: self.task_settings.get(name, TASK_DEFAULTS[name]) for name in names}

    if not TYPE_CHECKING:  # which would then take any misspelt field

        def __getattr__(self, name: str) -> Any:
            if name not in TASK_FIELDS:
                raise AttributeError(f"a recipe has no field {name}")
            return self.flat_fields.get(name, TASK_DEFAULTS[name])

    def stage_settings(self, index: int, *, read_files: bool = True) -> list[AnySettings]:
        """Returns the settings of each combination in a stage. A recipe stays valid after its files have gone."""
        task = self.find_task()
        shared = self.flat_fields | self.task_settings
        if "automaton" in self.flat_fields and not (read_files and "automaton" in task.recipe_fields):
            del shared["automaton"]
        own = ("length", "spacing", *task.recipe_fields)
        return [
            task.training_settings(**shared, **{name: value for name, value in each.items() if name in own})
            for each in self.curriculum[index].combinations()
        ]

    def test_settings(self) -> AnySettings:
        """Returns the settings of the final tests' traces, which lack whatever only a curriculum varies."""
        return self.find_task().for_tests(max(self.stage_settings(-1), key=lambda settings: settings.length))

    def load_automaton(self) -> Automaton | None:
        """Returns the `m` of probabilistic traces. A deterministic automaton is among the task's settings."""
        name = self.flat_fields.get("automaton")
        return None if name is None or is_deterministic(name) else load_automaton(name)

    def as_dict(self) -> dict[str, Any]:
        """Returns the recipe as its file is written: with every field, and a built-in task's settings among them."""
        flat = self.flat_fields
        others = {name: value for name, value in self.task_settings.items() if name not in flat}
        return dataclasses.asdict(self) | {"task_settings": others} | flat

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Recipe":
        check_names(fields, FIELDS, "a field of a recipe")
        recipe = cls(**fields)
        if twice := recipe.flat_fields.keys() & fields.keys() & fields.get("task_settings", {}).keys():
            raise InputError(f"{min(twice)} is given twice: by itself, and among the task_settings")
        return recipe


FIELDS = [*field_names(Recipe), *TASK_FIELDS]  # all that a recipe's file may have


def _flat_names(task: Task, stored: object) -> list[str]:
    """Stored traces of any task may need an automaton."""
    return [name for name in TASK_FIELDS if name in task.recipe_fields or (name == "automaton" and stored)]


def _is_default(name: str, value: object) -> bool:
    return type(value) is type(TASK_DEFAULTS[name]) and value == TASK_DEFAULTS[name]
