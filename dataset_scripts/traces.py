"""The statements that a trace is made of, what they do, and how they are written."""

import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

NAMES = string.ascii_lowercase
MAX_VARIABLES = len(NAMES)
MAX_STATEMENTS = 10_000_000
PROMPT = ">>> "

Value = int | str


@dataclass(frozen=True)
class Assign:
    """`a = 4`. After the first command it is a reset."""

    name: str
    value: Value

    @cached_property
    def line(self) -> str:
        return f"{PROMPT}{self.name} = {self.value!r}\n"


@dataclass(frozen=True)
class Command:
    """`a, b = b, a`: a tuple assignment whose right side is a permutation of its left."""

    targets: tuple[str, ...]
    sources: tuple[str, ...]

    @cached_property
    def line(self) -> str:
        return f"{PROMPT}{', '.join(self.targets)} = {', '.join(self.sources)}\n"

    def apply(self, state: dict[str, Value]) -> None:
        state.update(zip(self.targets, [state[name] for name in self.sources], strict=True))


@dataclass(frozen=True)
class Print:
    """`print('a', a)`, which reveals one variable."""

    name: str

    @cached_property
    def line(self) -> str:
        return f"{PROMPT}print({self.name!r}, {self.name})\n"


Statement = Assign | Command | Print


class Reveal(NamedTuple):
    start: int  # of the value, in the text
    end: int
    name: str
    value: str
    commands: int  # how many came before it
    state: tuple[Value, ...]  # every variable's value, in the order in which they were first set
    last_seen: str  # the value that this variable was last given or shown to have

    @property
    def chance(self) -> float:
        """The accuracy of a guess among the values in play."""
        return 1 / len(set(map(str, self.state)))


@dataclass
class Trace:
    statements: list[Statement]
    text: str
    reveals: list[Reveal]
    source: str = ""  # where a user's trace came from
    lines: list[int] = field(default_factory=list)  # each reveal's line there

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(s.name for s in self.statements if isinstance(s, Assign)))


def render(statements: Iterable[Statement]) -> Trace:
    """Carries out the statements, and writes the transcript that CPython would show."""
    statements = list(statements)
    state: dict[str, Value] = {}
    seen: dict[str, str] = {}
    lines, reveals = [], []
    size = commands = 0
    for statement in statements:
        line = statement.line
        if isinstance(statement, Command):
            statement.apply(state)
            commands += 1
        elif isinstance(statement, Assign):
            state[statement.name], seen[statement.name] = statement.value, str(statement.value)
        else:
            name, value = statement.name, str(state[statement.name])
            line = f"{line}{name} {value}\n"
            end = size + len(line) - 1
            reveals.append(Reveal(end - len(value), end, name, value, commands, tuple(state.values()), seen[name]))
            seen[name] = value
        lines.append(line)
        size += len(line)
    return Trace(statements, "".join(lines), reveals)
