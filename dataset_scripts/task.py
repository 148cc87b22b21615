"""The interface through which everything else reaches a task, and the registry of tasks."""

import itertools
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..errors import InputError, brief, check_names
from ..records import CorpusText
from ..storage.files import without_folders
from .draws import rng_for
from .language import Language
from .tokenizer import build_tokenizer
from .trace import Trace
from .trained_on import TrainedOn, TrainedOnText

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

    from .encoding import Encoded, Encoder

AnySettings = Any  # an instance of some task's `Settings`
BLIND_LENGTHS = (8, 16, 32, 64, 128, 256, 512)
WINDOW = 32  # steps. What a guess from only so many last ones scores is a baseline
SHORT = 4  # the length of the easiest validation traces


class Column(NamedTuple):
    kind: Any  # int, float, bool, str, or a list of one of these or of lists
    meaning: str = ""  # for the card


class PlannedTest(NamedTuple):
    split: str
    settings: AnySettings
    stream: str | None = None  # if it has this name, it is one long test that is reported in parts, by position


TEXT_COLUMNS = {
    "text": Column(str, "The trace"),
    "reveal_spans": Column(list[list[int]], "The start and end, in characters, of each answer in `text`"),
    "reveal_values": Column(list[str], "Those answers, as text"),
}


class Task(ABC):
    """A task needs a `name`, `Settings` and `generate`. Everything else has a default."""

    name: str
    Settings: type  # a frozen dataclass with `length` and `spacing`, whose every field has a default

    recipe: str = "any-task"  # the built-in one that it trains with by default
    blind_lengths: Sequence[int] = BLIND_LENGTHS  # of its corpus
    recipe_fields: ClassVar[tuple[str, ...]] = ()  # its settings among the flat fields of a recipe and its stages
    probabilistic: ClassVar[bool] = False
    has_own_tokenizer: ClassVar[bool] = False
    size_samples: ClassVar[int] = 16  # the traces whose mean size decides how many make up a batch
    source_file: Path | None = None  # of a user's task

    @abstractmethod
    def generate(self, settings: AnySettings, rng: random.Random) -> Trace:
        """Returns a trace that depends on nothing else. If `spacing` is None it is blind: it asks only at its end."""

    # Training and testing

    def encoded(self, settings: AnySettings, rng: random.Random, encode: "Encoder") -> "Encoded":
        """Returns the tokens of what `generate` would. A task may know a quicker way to them."""
        return encode(self.generate(settings, rng))

    def training_settings(self, **options: Any) -> AnySettings:
        """Builds the settings that a recipe's fields describe, and reads any file that they name."""
        return self.Settings(**options)

    def tokenizer(self, settings: AnySettings, level: str) -> "PreTrainedTokenizerFast":
        return build_tokenizer(level)

    def trained_on(self, settings: AnySettings) -> TrainedOn:
        return TrainedOnText(self.name, self.own_settings(settings))

    def evenly_spaced(self, settings: AnySettings) -> AnySettings:
        return settings

    def blind(self, settings: AnySettings, length: int) -> AnySettings:
        return replace(self.evenly_spaced(settings), length=length, spacing=None)

    def validation_sets(self, settings: AnySettings) -> dict[str, AnySettings]:
        """Given the last stage's longest and densest traces, returns those, a blind set and an easy one."""
        return {
            "validation": settings,
            "validation_blind": replace(settings, spacing=None),
            "validation_short": replace(self.evenly_spaced(settings), length=min(settings.length, SHORT), spacing=1),
        }

    def for_tests(self, settings: AnySettings) -> AnySettings:
        """Returns the settings less whatever only a curriculum varies."""
        return settings

    def tests(self, settings: AnySettings, lengths: Sequence[int]) -> list[PlannedTest]:
        """Plans the tests that end a run, for lengths in rising order."""
        return [PlannedTest(f"test_blind_{length}", self.blind(settings, length)) for length in lengths]

    def window_accuracy(self, settings: AnySettings, steps: int) -> float | None:
        """Returns the accuracy of the best guess from only the last steps of such blind traces, if it is known."""
        return None

    def deciding_window(self, settings: AnySettings) -> int | None:
        """Returns a number of last steps that always decide the answer, if the task knows of one."""
        return None

    def language(self, settings: AnySettings) -> Language | None:
        """Returns all such traces, of any length and spacing. Without it, `verify` can only try random ones."""
        return None

    # The corpus

    @property
    def corpus_name(self) -> str:
        return self.name

    def configs(self, **options: Any) -> list[AnySettings]:
        """Returns the settings of each config that these options of `statetrack data` ask for, the default first."""
        return [self.Settings(**options)]

    def config_name(self, settings: AnySettings) -> str:
        usual = self.own_settings(self.Settings())
        own = self.own_settings(settings)
        changed = [f"{name}-{without_folders(value)}" for name, value in own.items() if value != usual[name]]
        return re.sub(r"[^\w.-]+", "_", "-".join([self.name, *changed]))[:100]

    def splits(self, settings: AnySettings) -> dict[str, AnySettings]:
        same = dict.fromkeys(("train", "validation", "test"), settings)
        blind = {f"test_blind_{length}": self.blind(settings, length) for length in self.blind_lengths}
        return same | {"test_long": replace(settings, length=8 * settings.length)} | blind

    def columns(self) -> dict[str, Column]:
        """Describes what `row` and `settings_row` give."""
        choices = Column(list[list[str]], "The values in play at each answer; empty where there is no closed set")
        usual = asdict(self.Settings()) | {"spacing": 1}
        settings = {name: Column(_kind_of(value)) for name, value in usual.items()}
        guesses = Column(list[list[str]], "What each of the task's guesses that need no tracking says at each answer")
        marks = {"reveal_choices": choices, "reveal_shortcuts": guesses, "task": Column(str, "The task's name")}
        return TEXT_COLUMNS | marks | settings

    def row(self, trace: Trace) -> dict[str, Any]:
        choices = [list(reveal.choices) for reveal in trace.reveals]
        guesses = [list(reveal.guesses) for reveal in trace.reveals]
        return text_row(trace) | {"reveal_choices": choices, "reveal_shortcuts": guesses, "task": self.name}

    def settings_row(self, settings: AnySettings) -> dict[str, Any]:
        return {name: list(value) if type(value) is tuple else value for name, value in vars(settings).items()}

    def card(self, settings: AnySettings) -> CorpusText:
        return CorpusText(
            title=self.name,
            introduction="Traces of a user's own task. To predict an answer, a model must have followed the text.",
            example=generate_trace(replace(settings, length=min(settings.length, SHORT))).text,
            limits="Earlier answers leak state, so report the blind splits.",
        )

    def own_settings(self, settings: AnySettings) -> dict[str, Any]:
        """Returns the settings other than `length` and `spacing`, as JSON would hold them."""
        return {name: value for name, value in self.settings_row(settings).items() if name not in ("length", "spacing")}


def _kind_of(value: Any) -> Any:
    return GenericAlias(list, type(value[0])) if isinstance(value, tuple) else type(value)


def text_row(trace: Trace) -> dict[str, Any]:
    """Fills TEXT_COLUMNS."""
    spans = [[reveal.start, reveal.end] for reveal in trace.reveals]
    return {"text": trace.text, "reveal_spans": spans, "reveal_values": trace.values}


TASKS: dict[str, Task] = {}
_BY_SETTINGS: dict[type, Task] = {}  # a task that has been replaced stays here, for settings that were made of it


def register(task: Task) -> None:
    TASKS[task.name] = _BY_SETTINGS[task.Settings] = task


def find_task(name: str) -> Task:
    """Returns the task with that name, or with that name for its corpus."""
    tasks = {task.corpus_name: task for task in TASKS.values()} | TASKS
    if name not in tasks:
        check_names([name], TASKS, "a task, unless --plugin names the file that registers it")
    return tasks[name]


def as_settings(task: str | AnySettings) -> AnySettings:
    """Returns the default settings of the task with that name, or the settings that were given."""
    return find_task(task).Settings() if isinstance(task, str) else task


def task_of(settings: AnySettings) -> Task:
    for kind in type(settings).__mro__:
        if kind in _BY_SETTINGS:
            return _BY_SETTINGS[kind]
    raise InputError(f"{brief(settings)} is not the settings of a task")


def check_task_settings(task: Task, given: Mapping[str, Any]) -> None:
    """Refuses a name that `task_settings` cannot hold. A task with flat fields is set through those."""
    known = [] if task.recipe_fields else list(task.own_settings(task.Settings()))
    check_names(given, known, f"one of the task_settings of {task.name}")


def changed_settings(settings: AnySettings, given: Mapping[str, Any]) -> AnySettings:
    """Returns any task's settings, with a user's in their place. Length and spacing are not among those."""
    task = task_of(settings)
    check_names(given, list(task.own_settings(settings)), f"one of the task_settings of {task.name}")
    return replace(settings, **given)


def generate_trace(settings: AnySettings, *, seed: int = 0, split: str = "train", index: int = 0) -> Trace:
    """Returns one trace, which depends on these arguments alone.

    Args:
        settings: those of any task, such as a TraceSettings.
        seed, split, index: together they seed the trace's random draws.
    """
    return task_of(settings).generate(settings, rng_for(seed, split, index))


def stream_traces(settings: AnySettings, *, seed: int = 0, split: str = "train") -> Iterator[Trace]:
    """Yields every trace of a split, in order and without end. The arguments are those of `generate_trace`."""
    return (generate_trace(settings, seed=seed, split=split, index=index) for index in itertools.count())
