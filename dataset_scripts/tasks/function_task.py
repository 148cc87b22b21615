"""A user's task: one generator function that yields text and answers."""

import dataclasses
import inspect
import random
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from ...errors import InputError, brief, check_names
from ...plugins import explain
from ...records import CorpusText
from ...settings.validation import AS_TUPLE, checked, require
from ..task import BLIND_LENGTHS, TASKS, TEXT_COLUMNS, AnySettings, Task, register
from ..trace import MAX_CHARACTERS, MAX_LENGTH, Trace, marked_text
from ..windows import estimated_window

MAX_PIECES = 5_000_000  # of one trace, so that a generator that never ends is stopped
PLAIN = (bool, int, float, str)
TAKEN = (
    *TEXT_COLUMNS,
    "reveal_choices",
    "reveal_shortcuts",
    "task",
    "seed",
    "index",
    "format_version",
    "traces",
    "baselines",
    "rng",
)


@dataclasses.dataclass(frozen=True)
class Answer:
    """A piece of a trace that the model must predict. It stands in the text like any other piece.

    Args:
        value: the true answer. A number is written as `str` writes it.
        choices: the values in play, if there is a closed set of them. Without them no chance level is reported.
        shortcuts: what each of your guesses that need no tracking would say, always in the same order. The one that
            is right most often is reported as the shortcut, unless a general one does better.
    """

    value: str | int | float
    choices: Sequence[str | int | float] | None = None
    shortcuts: Sequence[str | int | float] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskInfo:
    """What a task may say of itself, beyond its function and its settings.

    Args:
        title, description: for its corpus's card. The description is Markdown.
        configs: by name, the settings of each config of its corpus, the default first.
        blind_lengths: those of its corpus's blind splits.
        recipe: the name of the built-in recipe that it trains with by default.
    """

    title: str | None = None
    description: str | None = None
    configs: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    blind_lengths: Sequence[int] = BLIND_LENGTHS
    recipe: str = Task.recipe


Generate = TypeVar("Generate", bound=Callable[..., Iterable[str | Answer]])


def register_task(name: str, info: TaskInfo | None = None, /, **settings: Any) -> Callable[[Generate], Generate]:
    """A decorator that makes a generator function the task `name`. Registering a name again replaces the earlier task.

    The function is called as `function(rng, length, spacing, **settings)`, and yields text and Answers in order. It
    must draw only from `rng`, a `random.Random`. `length` counts the trace's steps and `spacing` the steps between
    answers. If `spacing` is None, the trace is to be blind: it asks only at its end.

    Args:
        name: of lower-case letters, digits and _.
        info: its card, its corpus's configs and its default recipe, if the usual ones do not suit.
        settings: the task's further settings, with their defaults: each a number, a bool, text or a list of those.
    """
    if not isinstance(name, str):
        raise InputError('register_task needs a name first, as in @statetrack.register_task("mine")')
    built_in = name in TASKS and not TASKS[name].source_file
    well_formed = re.fullmatch(r"[a-z][a-z0-9_]*", name) and not built_in
    require("a task's name", name, well_formed, "new, and of lower-case letters, digits and _")
    require("the second argument of register_task", info, isinstance(info, TaskInfo | None), "a TaskInfo")

    def decorate(function: Generate) -> Generate:
        register(FunctionTask(name, function, settings, info or TaskInfo()))
        return function

    return decorate


class FunctionTask(Task):
    """The task that `register_task` makes of a generator function."""

    def __init__(
        self, name: str, function: Callable[..., Iterable[str | Answer]], defaults: dict[str, Any], info: TaskInfo
    ) -> None:
        self.name = name
        self.function = function
        self.info = info
        self.recipe = info.recipe
        self.blind_lengths = info.blind_lengths
        self.Settings = _settings_class(name, defaults)
        code = getattr(inspect.unwrap(function), "__code__", None)
        self._file = Path(code.co_filename if code else name)
        self.source_file = None if self._file.is_relative_to(Path(__file__).parent) else self._file
        own = self.own_settings(self.Settings())
        for config, settings in info.configs.items():
            require(
                "a config's name", config, re.fullmatch(r"\w[\w.-]{0,99}", config), "of letters, digits, _, . and -"
            )
            check_names(settings, list(own), f"a setting of the task {name}")
        try:
            inspect.signature(function).bind("rng", "length", "spacing", **own)
        except TypeError:
            arguments = ", ".join(["rng", "length", "spacing", *own])
            raise InputError(f"the function of the task {name} must take the arguments {arguments}") from None

    def generate(self, settings: AnySettings, rng: random.Random) -> Trace:
        try:
            pieces = self.function(rng, settings.length, settings.spacing, **self.own_settings(settings))
            trace = _joined(pieces)
        except Exception as error:
            cause = error if isinstance(error, InputError) else explain(error, self._file)
            at = f"length {settings.length} and spacing {settings.spacing}"
            raise InputError(f"the task {self.name}, at {at}: {cause}") from None
        trace.task = self.name
        return trace

    def window_accuracy(self, settings: AnySettings, steps: int) -> float | None:
        """The built-in ones have shortcuts of their own instead."""
        return estimated_window(settings, steps) if self.source_file else None

    def configs(self, **options: Any) -> list[AnySettings]:
        """An option that the configs differ in leaves just one."""
        if not self.info.configs or any(name in options for each in self.info.configs.values() for name in each):
            return super().configs(**options)
        return [self.Settings(**options, **settings) for settings in self.info.configs.values()]

    def config_name(self, settings: AnySettings) -> str:
        own = self.own_settings(settings)
        named = (name for name, each in self.info.configs.items() if self.own_settings(self.Settings(**each)) == own)
        return next(named, None) or super().config_name(settings)

    def card(self, settings: AnySettings) -> CorpusText:
        card = super().card(settings)
        card["title"] = self.info.title or card["title"]
        card["introduction"] = self.info.description or card["introduction"]
        return card


def _joined(pieces: Iterable[str | Answer]) -> Trace:
    if pieces is None:
        raise InputError("its function must yield text and Answers")
    parts = []
    spans = []
    choices = []
    guesses = []
    size = 0
    for count, piece in enumerate(pieces):
        if isinstance(piece, Answer):
            if not isinstance(piece.value, PLAIN):
                raise InputError(f"an Answer holds {brief(piece.value)}, which is neither text nor a number")
            choices.append([] if piece.choices is None else [str(choice) for choice in piece.choices])
            guesses.append([str(guess) for guess in piece.shortcuts])
            piece = str(piece.value)
            spans.append((size, size + len(piece)))
        elif not isinstance(piece, str):
            raise InputError(f"it yields {brief(piece)}, which is neither text nor an Answer")
        parts.append(piece)
        size += len(piece)
        if size > MAX_CHARACTERS or count >= MAX_PIECES:
            raise InputError(
                f"a trace has more than the limit of {MAX_PIECES:,} pieces or {MAX_CHARACTERS:,} characters"
            )
    return marked_text("".join(parts), spans, choices, guesses)


def _settings_class(task: str, defaults: dict[str, Any]) -> type:
    kinds: dict[str, Any] = {
        "length": Annotated[int, Field(ge=0, le=MAX_LENGTH)],
        "spacing": Annotated[int, Field(ge=1, le=MAX_LENGTH)] | None,
    }
    fields = []
    for name, default in ({"length": 64, "spacing": 8} | defaults).items():
        if name in TAKEN:
            raise InputError(f"the task {task} cannot have a setting named {name}, which a corpus's rows use")
        kind = kinds.get(name) or _kind_of(name, default)
        fields.append((name, kind, tuple(default) if isinstance(default, list) else default))
    plain = dataclasses.make_dataclass(f"{task}_settings", fields, frozen=True, namespace={"__module__": __name__})
    return checked()(plain)


def _kind_of(name: str, default: Any) -> Any:
    if type(default) in PLAIN:
        return type(default)
    kinds = set(map(type, default)) if isinstance(default, list | tuple) else set()
    uniform = len(kinds) == 1 and kinds <= set(PLAIN)
    require(f"the default of {name}", default, uniform, "a number, a bool, text, or a list of one of those")
    return Annotated[tuple[kinds.pop(), ...], AS_TUPLE]  # type: ignore[misc]
