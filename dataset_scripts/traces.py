"""A trace: its statements, its transcript, and what each of its reveals shows."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..errors import InputError
from .automata import Automaton
from .filters import Distribution, Filtered, Impossible, exact_filter
from .statements import IMPORT, NAMES, Action, Assign, Command, Observe, Print, Statement, Step, UnobservedSwap, Value

MAX_VARIABLES = len(NAMES)
MAX_STATEMENTS = 10_000_000


class Reveal(NamedTuple):
    start: int  # of the value, in the text
    end: int
    name: str
    value: str
    commands: int  # how many came before it
    # Every variable's value, in the order in which they were first set. After an unobserved swap only the generator
    # knows that order; for a reader these are just the values in play.
    state: tuple[Value, ...]
    last_seen: str  # the value that this variable was last given or shown to have


@dataclass
class Trace:
    statements: list[Statement]
    text: str
    reveals: list[Reveal]
    probabilistic: bool = False  # whether it imports random, has an unobserved swap, or is an automaton's
    automaton: Automaton | None = None
    source: str = ""  # where a user's trace came from
    revealed_on: list[int] = field(default_factory=list)  # the line there of each reveal's output
    set_on: list[int] = field(default_factory=list)  # and of each variable's first value
    named_on: dict[Step | Observe, int] = field(default_factory=dict)  # and where an automaton's names first appear

    @property
    def values(self) -> list[str]:
        return [reveal.value for reveal in self.reveals]

    def line_of(self, index: int) -> int:
        """Of that reveal's output."""
        return self.revealed_on[index] if self.revealed_on else self.text.count("\n", 0, self.reveals[index].start) + 1

    @cached_property
    def probabilities(self) -> list[Distribution]:
        """For each reveal, the exact distribution of its value, given all that came before."""
        if self.automaton is None and not any(isinstance(each, UnobservedSwap) for each in self.statements):
            return [{value: 1.0} for value in self.values]
        return self.filtered().distributions

    def filtered(self, snapshots: int = 0) -> Filtered:
        where = self.source or "a trace"
        try:
            return exact_filter(self.statements, self.values, self.automaton, snapshots)
        except Impossible as error:
            reveal = self.reveals[error.reveal]
            raise InputError(
                f"{where}, line {self.line_of(error.reveal)}: the reveal is impossible: {reveal.name} shows "
                f"{reveal.value[:60]!r}, but can only be {' or '.join(map(repr, error.possible))}"
            ) from None
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def choices(self, index: int) -> int:
        """How many values are in play at that reveal."""
        reveal = self.reveals[index]
        if self.automaton:
            return len(self.automaton.labels(reveal.name))
        return len({*map(str, reveal.state), *(self.probabilities[index] if self.probabilistic else ())})


class Session:
    """Carries out statements, and keeps the transcript that is written beside them."""

    def __init__(self, automaton: Automaton | None = None) -> None:
        self.state: dict[str, Value] = {}
        self.statements: list[Statement] = []
        self.reveals: list[Reveal] = []
        self.automaton, self.probabilistic = automaton, automaton is not None
        self._seen: dict[str, str] = {}
        self._text = io.StringIO()
        self._commands = 0
        self.write = self._text.write

    def run(self, statement: Action) -> None:
        """What cannot be observed leaves `state` as it is."""
        self.statements.append(statement)
        if isinstance(statement, Assign):
            self.state[statement.name], self._seen[statement.name] = statement.value, str(statement.value)
            return
        self._commands += 1
        if isinstance(statement, Command):
            statement.apply(self.state)

    def reveal(self, statement: Print, value: str, offset: int) -> None:
        """The value will stand `offset` characters into the next text that is written."""
        self.statements.append(statement)
        name, start, state = statement.name, self._text.tell() + offset, tuple(self.state.values())
        last_seen, self._seen[name] = self._seen.get(name, ""), value
        self.reveals.append(Reveal(start, start + len(value), name, value, self._commands, state, last_seen))

    def type(self, statement: Statement, value: str | None = None) -> None:
        """Writes the statement and carries it out. A reveal shows `value`, or else what `state` holds."""
        self.write(statement.line)
        if isinstance(statement, Print):
            value = str(self.state[statement.name]) if value is None else value
            self.reveal(statement, value, offset=len(statement.name) + 1)
            self.write(f"{statement.name} {value}\n")
        else:
            self.run(statement)

    def import_random(self) -> None:
        self.write(IMPORT)
        self.probabilistic = True

    def trace(self) -> Trace:
        return Trace(self.statements, self._text.getvalue(), self.reveals, self.probabilistic, self.automaton)


def render(
    statements: Iterable[Statement],
    values: Iterable[str] = (),
    *,
    imports: bool = False,
    automaton: Automaton | None = None,
) -> Trace:
    """The transcript that CPython would show. Where chance decides the reveals, `values` says what they showed."""
    session, shown = Session(automaton), iter(values)
    if imports:
        session.import_random()
    for statement in statements:
        session.type(statement, next(shown, None) if isinstance(statement, Print) else None)
    return session.trace()
