"""The shapes in which a row may come, and how the names of its fields tell which it has."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import InputError, brief


class Shape(NamedTuple):
    """The fields that make a row's text. The answers are in the last, and any before it are lines of a prompt."""

    fields: tuple[str, ...]
    between: str = ""  # stands before the answer, unless white space already does
    background: tuple[str, ...] = ()  # fields that come before the prompt, if a row has them


BACKGROUND = ("system", "history", "context")  # of an instruction
TEXT = Shape(("text",))
INPUT_TARGET = Shape(("input", "target"), "\n")
SHAPES = (  # a row that fills several has the first of them
    Shape(("prompt", "completion")),
    Shape(("messages",), background=("system",)),
    Shape(("conversations",), background=("system",)),
    Shape(("instruction", "input", "output"), "\n", BACKGROUND),
    Shape(("instruction", "output"), "\n", BACKGROUND),
    TEXT,
    INPUT_TARGET,
)
MARKS = ("reveal_spans", "reveal_values", "reveal_choices", "choices", "reveal_shortcuts")
OF_A_TASK = ("automaton", "problem", "task", "format_version")
NAME_THEM = "name other fields with --prompt_field and --completion_field"


@dataclass(frozen=True)
class Reading:
    """What a user has said about how to read their data. The fields are arguments of `read_traces`."""

    trust_outputs: bool = False
    prompt_field: str | None = None
    completion_field: str | None = None

    @property
    def names_fields(self) -> bool:
        return bool(self.prompt_field or self.completion_field)

    @functools.cached_property
    def shapes(self) -> tuple[Shape, ...]:
        if not self.names_fields:
            return SHAPES
        fields = plain_names([*(self.prompt_field or "prompt").split(","), self.completion_field or "completion"])
        if fields[-1] in fields[:-1]:
            raise InputError(f"the field {fields[-1]} cannot be both the prompt and the completion")
        return (Shape(tuple(fields), " "),)

    @functools.cached_property
    def fields(self) -> set[str]:
        """All that are read. A row's others are ignored."""
        return {*MARKS, *OF_A_TASK}.union(*(shape.fields + shape.background for shape in self.shapes))

    def shapes_of(self, names: Iterable[object]) -> list[Shape]:
        """Returns the shapes whose fields are all among these names."""
        present = set(plain_names(names))
        return [shape for shape in self.shapes if present.issuperset(shape.fields)]

    def lacking(self, names: Iterable[object]) -> str:
        """Says what is wrong with names that make no shape."""
        found = f"its fields are {', '.join(map(brief, list(names)[:20])) or 'none'}"
        if self.names_fields:
            return f"{found}, but must include {' and '.join(self.shapes[0].fields)}"
        known = "text; prompt and completion; messages; instruction and output; or input and target"
        return f"{found}, but must include {known}. You can {NAME_THEM}"

    def refuse_repeats(self, names: Iterable[object], kind: str) -> None:
        read = [name for name in plain_names(names) if name in self.fields]
        if len(set(read)) < len(read):
            raise InputError(f"two {kind} are named {max(read, key=read.count)}")


def plain_names(names: Iterable[object]) -> list[str]:
    """Returns the names in lower case, with an underscore for whatever stands between their words."""
    return [_plain_name(str(name)) for name in names]


@functools.lru_cache(maxsize=1024)
def _plain_name(name: str) -> str:
    name = re.sub(r"(?<=[a-z])[\s_.-]+(?=[a-z])", "_", name.strip().strip('"\ufeff').casefold())
    return next((field for field in (*MARKS, *OF_A_TASK) if field.replace("_", "") == name), name)
