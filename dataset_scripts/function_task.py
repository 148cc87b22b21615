"""A user's task: one generator function that yields text and answers."""

import dataclasses
import inspect
import random
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from ..errors import InputError, brief
from ..plugins import explain
from ..validation import AS_TUPLE, checked, require
from .task import TASKS, TEXT_COLUMNS, AnySettings, Task, register
from .trace import MAX_LENGTH, Trace, marked_text

MAX_CHARACTERS = 2**28  # of one trace, so that a generator that never ends is stopped
MAX_PIECES = 5_000_000
PLAIN = (bool, int, float, str)
TAKEN = (*TEXT_COLUMNS, "reveal_choices", "task", "seed", "index", "format_version", "traces", "rng")


@dataclasses.dataclass(frozen=True)
class Answer:
    """A piece of a trace that the model must predict. It stands in the text like any other piece.

    Args:
        value: the true answer. A number is written as `str` writes it.
        choices: the values in play, if there is a closed set of them. Without them no chance level is reported.
    """

    value: str | int | float
    choices: Sequence[str | int | float] | None = None


Generate = TypeVar("Generate", bound=Callable[..., Iterable[str | Answer]])


def register_task(name: str, /, **settings: Any) -> Callable[[Generate], Generate]:
    """A decorator that makes a generator function the task `name`. Registering a name again replaces the earlier task.

    The function is called as `function(rng, length, spacing, **settings)`, and yields text and Answers in order. It
    must draw only from `rng`, a `random.Random`. `length` counts the trace's steps and `spacing` the steps between
    answers. If `spacing` is None, the trace is to be blind: it asks only at its end.

    Args:
        name: of lower-case letters, digits and _.
        settings: the task's further settings, with their defaults: each a number, a bool, text or a list of those.
    """
    if not isinstance(name, str):
        raise InputError('register_task needs a name first, as in @statetrack.register_task("mine")')
    built_in = name in TASKS and not isinstance(TASKS[name], FunctionTask)
    well_formed = re.fullmatch(r"[a-z][a-z0-9_]*", name) and not built_in
    require("a task's name", name, well_formed, "new, and of lower-case letters, digits and _")

    def decorate(function: Generate) -> Generate:
        register(FunctionTask(name, function, settings))
        return function

    return decorate


class FunctionTask(Task):
    source_file: Path

    def __init__(self, name: str, function: Callable[..., Iterable[str | Answer]], defaults: dict[str, Any]) -> None:
        self.name, self.function = name, function
        self.Settings = _settings_class(name, defaults)
        code = getattr(inspect.unwrap(function), "__code__", None)
        self.source_file = Path(code.co_filename if code else name)
        own = self.own_settings(self.Settings())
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
            cause = error if isinstance(error, InputError) else explain(error, self.source_file)
            at = f"length {settings.length} and spacing {settings.spacing}"
            raise InputError(f"the task {self.name}, at {at}: {cause}") from None
        trace.task = self.name
        return trace


def _joined(pieces: Iterable[str | Answer]) -> Trace:
    if pieces is None:
        raise InputError("its function must yield text and Answers")
    parts, spans, choices, size = [], [], [], 0
    for count, piece in enumerate(pieces):
        if isinstance(piece, Answer):
            if not isinstance(piece.value, PLAIN):
                raise InputError(f"an Answer holds {brief(piece.value)}, which is neither text nor a number")
            choices.append([] if piece.choices is None else [str(choice) for choice in piece.choices])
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
    return marked_text("".join(parts), spans, choices)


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
