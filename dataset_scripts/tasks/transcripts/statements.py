"""The statements that a trace is made of, and how each is written."""

import string
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

NAMES = string.ascii_lowercase
PROMPT = ">>> "
IMPORT = f"{PROMPT}from random import random\n"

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
        if len(self._moves) == 2:  # a swap, which most commands are
            a, b = self._moves[0]
            state[a], state[b] = state[b], state[a]
            return
        before = state.copy()
        for target, source in self._moves:
            state[target] = before[source]


@dataclass(frozen=True)
class UnobservedSwap:
    """`a, b = (b, a) if random() < 0.5 else (a, b)`"""

    targets: tuple[str, ...]
    probability: float

    @cached_property
    def command(self) -> Command:
        return Command(self.targets, self.targets[::-1])

    @cached_property
    def line(self) -> str:
        a, b = self.targets
        return f"{PROMPT}{a}, {b} = ({b}, {a}) if random() < {self.probability!r} else ({a}, {b})\n"


@dataclass(frozen=True)
class Step:
    """`m.step('x')`: one move of an automaton."""

    name: str

    @cached_property
    def line(self) -> str:
        return f"{PROMPT}m.step({self.name!r})\n"


@dataclass(frozen=True)
class Print:
    """`print('a', a)`, which reveals one variable."""

    name: str

    @cached_property
    def line(self) -> str:
        return f"{PROMPT}print({self.name!r}, {self.name})\n"


@dataclass(frozen=True)
class Observe(Print):
    """`print('u', m.u)`, which reveals one of an automaton's observations."""

    @cached_property
    def line(self) -> str:
        return f"{PROMPT}print({self.name!r}, m.{self.name})\n"


Action = Assign | Command | UnobservedSwap | Step
Statement = Action | Print


def start_and_rest(statements: Iterable[Statement]) -> tuple[dict[str, Value], list[Statement]]:
    """Returns each variable's first value, and every other statement. Setting one earlier changes no reveal."""
    start: dict[str, Value] = {}
    rest = []
    for statement in statements:
        if isinstance(statement, Assign) and statement.name not in start:
            start[statement.name] = statement.value
        else:
            rest.append(statement)
    return start, rest


def reads_back(text: str) -> bool:
    """Whether the text can be found as it is in a line of output, however that is spaced."""
    return bool(text) and text.isprintable() and text == " ".join(text.split()) and text in repr(text)
