"""The statements that a trace is made of, what they do, and how they are written."""

import io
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

    @cached_property
    def _moves(self) -> list[tuple[str, str]]:
        return [move for move in zip(self.targets, self.sources, strict=True) if move[0] != move[1]]

    def apply(self, state: dict[str, Value]) -> None:
        before = state.copy()
        for target, source in self._moves:
            state[target] = before[source]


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


@dataclass
class Trace:
    statements: list[Statement]
    text: str
    reveals: list[Reveal]
    source: str = ""  # where a user's trace came from
    revealed_on: list[int] = field(default_factory=list)  # the line there of each reveal's output
    set_on: list[int] = field(default_factory=list)  # and of each variable's first value


class Session:
    """Carries out statements, and keeps the transcript that is written beside them."""

    def __init__(self) -> None:
        self.state: dict[str, Value] = {}
        self.statements: list[Statement] = []
        self.reveals: list[Reveal] = []
        self._seen: dict[str, str] = {}
        self._text = io.StringIO()
        self._commands = 0
        self.write = self._text.write

    def run(self, statement: Assign | Command) -> None:
        self.statements.append(statement)
        if isinstance(statement, Command):
            statement.apply(self.state)
            self._commands += 1
        else:
            self.state[statement.name], self._seen[statement.name] = statement.value, str(statement.value)

    def reveal(self, statement: Print, offset: int) -> None:
        """The value will stand `offset` characters into the next text that is written."""
        self.statements.append(statement)
        name, value, start = statement.name, str(self.state[statement.name]), self._text.tell() + offset
        state = tuple(self.state.values())
        self.reveals.append(Reveal(start, start + len(value), name, value, self._commands, state, self._seen[name]))
        self._seen[name] = value

    def trace(self) -> Trace:
        return Trace(self.statements, self._text.getvalue(), self.reveals)


def render(statements: Iterable[Statement]) -> Trace:
    """The transcript that CPython would show."""
    session = Session()
    for statement in statements:
        session.write(statement.line)
        if isinstance(statement, Print):
            session.reveal(statement, offset=len(statement.name) + 1)
            session.write(f"{statement.name} {session.state[statement.name]}\n")
        else:
            session.run(statement)
    return session.trace()
