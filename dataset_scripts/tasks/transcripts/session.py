"""A transcript: its statements, its text, and what each of its reveals shows."""

import io
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from ....errors import InputError, naming
from ...trace import Distribution, Place, Reveal, Trace
from .automata import Automaton
from .filters import Filtered, Impossible, exact_filter
from .statements import IMPORT, NAMES, Action, Assign, Command, Observe, Print, Statement, Step, UnobservedSwap, Value

MAX_VARIABLES = len(NAMES)
CERTAIN, PROBABILISTIC = "repl", "pfsa"  # the two tasks that share this grammar


@dataclass(slots=True)
class Printed(Reveal):
    # Every variable's value, in the order in which they were first set. After an unobserved swap only the generator
    # knows that order; for a reader these are just the values in play.
    state: tuple[Value, ...] = ()


@dataclass
class Transcript(Trace):
    """It is probabilistic if it imports random, has an unobserved swap, or is an automaton's."""

    reveals: Sequence[Printed]
    statements: list[Statement]
    automaton: Automaton | None = None
    set_on: list[Place] = field(default_factory=list)  # the line of each variable's first value, in a user's file
    named_on: dict[Step | Observe, Place] = field(default_factory=dict)  # and where an automaton's names first appear

    @cached_property
    def probabilities(self) -> list[Distribution]:
        if self.automaton is None and not any(isinstance(each, UnobservedSwap) for each in self.statements):
            return super().probabilities
        return self.filtered().distributions

    def filtered(self, snapshots: int = 0) -> Filtered:
        """Runs the exact filter, and keeps about that many of its beliefs."""
        try:
            with naming(self.where):
                return exact_filter(self.statements, self.values, self.automaton, snapshots)
        except Impossible as error:
            reveal = self.reveals[error.reveal]
            raise InputError(
                f"{self.where}, line {self.line_of(error.reveal)}: the reveal is impossible: {reveal.name} shows "
                f"{reveal.value[:60]!r}, but can only be {' or '.join(map(repr, error.possible))}"
            ) from None

    def choices(self, index: int) -> tuple[object, ...]:
        reveal = self.reveals[index]
        if self.automaton:
            return tuple(self.automaton.labels(reveal.name))
        if not self.probabilistic:
            return reveal.state
        held = tuple(map(str, reveal.state))
        return held + tuple(value for value in self.probabilities[index] if value not in held)

    def in_standard_syntax(self) -> "Transcript":
        imports = self.probabilistic and self.automaton is None
        return render(self.statements, self.values, imports=imports, automaton=self.automaton)


class Session:
    """Carries out statements, and keeps the transcript that is written beside them."""

    def __init__(self, automaton: Automaton | None = None) -> None:
        self.state: dict[str, Value] = {}
        self.statements: list[Statement] = []
        self.reveals: list[Printed] = []
        self.automaton = automaton
        self.probabilistic = automaton is not None
        self._seen: dict[str, str] = {}
        self._text = io.StringIO()
        self._commands = 0
        self.write = self._text.write
        self.size = self._text.tell

    def run(self, statement: Action) -> None:
        """Carries out an action. One that cannot be observed leaves `state` as it is."""
        self.statements.append(statement)
        if isinstance(statement, Assign):
            self.state[statement.name] = statement.value
            self._seen[statement.name] = str(statement.value)
            return
        self._commands += 1
        if isinstance(statement, Command):
            statement.apply(self.state)

    def reveal(self, statement: Print, value: str, start: int) -> None:
        """Records a value that stands at `start` in the text. The shortcut is the value that was last seen there."""
        self.statements.append(statement)
        name = statement.name
        state = tuple(self.state.values())
        last_seen = self._seen.get(name, "")
        self._seen[name] = value
        self.reveals.append(Printed(start, start + len(value), name, value, self._commands, last_seen, state=state))

    def type(self, statement: Statement, value: str | None = None) -> None:
        """Writes the statement and carries it out. A reveal shows `value`, or else what `state` holds."""
        self.write(statement.line)
        if isinstance(statement, Print):
            value = str(self.state[statement.name]) if value is None else value
            self.reveal(statement, value, start=self.size() + len(statement.name) + 1)
            self.write(f"{statement.name} {value}\n")
        else:
            self.run(statement)

    def type_commands(self, commands: Sequence[Command]) -> None:
        """Does what `type` does for each, in half the time. Nearly every line of a trace is one."""
        self.write("".join([command.line for command in commands]))
        self.statements += commands
        self._commands += len(commands)
        for command in commands:
            command.apply(self.state)

    def import_random(self) -> None:
        self.write(IMPORT)
        self.probabilistic = True

    def trace(self) -> Transcript:
        text = self._text.getvalue()
        task = PROBABILISTIC if self.probabilistic else CERTAIN
        return Transcript(
            text, self.reveals, self.statements, self.automaton, task=task, probabilistic=self.probabilistic
        )


def render(
    statements: Iterable[Statement],
    values: Iterable[str] = (),
    *,
    imports: bool = False,
    automaton: Automaton | None = None,
) -> Transcript:
    """Returns the transcript that CPython would show. Where chance decides the reveals, `values` gives them."""
    session = Session(automaton)
    shown = iter(values)
    if imports:
        session.import_random()
    for kind, run in itertools.groupby(statements, type):
        if kind is Command:
            session.type_commands(cast(list[Command], list(run)))
            continue
        for statement in run:
            session.type(statement, next(shown, None) if isinstance(statement, Print) else None)
    return session.trace()
