"""All the transcripts of some settings.

The graph follows one value at a time. A node knows which variable holds that value, and nothing of the others, whose
reveals may therefore show anything else. So S5 with ten digits has some hundreds of nodes, and not 30,240.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from ...language import Language, Move
from ...trace import Reveal, Trace
from ..transcripts.session import Transcript, render
from ..transcripts.statements import NAMES, Assign, Command, Print, Statement
from .generator import TraceSettings


class Node(NamedTuple):
    followed: int  # the value
    holder: str | None = None  # until a variable has been set to it
    assigned: int = 0  # how many variables have been set
    last: int | None = None  # the value of the latest, while more are to come


class Shown(NamedTuple):
    """A reveal, with the value that a path has it show."""

    name: str
    value: int


class TranscriptLanguage(Language):
    def __init__(self, settings: TraceSettings) -> None:
        self.settings = settings
        self.names = tuple(NAMES[: settings.variables])
        self.values = range(10**settings.digits)

    def description(self) -> str:
        settings = self.settings
        kind = "swaps" if settings.commands == "swaps" else "full permutations"
        start = "start values" if settings.repeats else "distinct start values"
        return (
            f"every transcript in which the variables a to {self.names[-1]} get any {start} from 0 to "
            f"{self.values[-1]}, followed by any number of {kind} and reveals in any order"
        )

    def steps(self, trace: Trace) -> list[Statement]:
        return cast(Transcript, trace).statements[len(self.names) : -1]

    def with_steps(self, trace: Trace, steps: Sequence[Statement]) -> list[Trace]:
        opening = cast(Transcript, trace).statements[: len(self.names)]
        return [render([*opening, *steps, Print(name)]) for name in self.names]

    def up_to(self, trace: Trace, reveal: int) -> Trace:
        statements = cast(Transcript, trace).statements
        ends = [end for end, statement in enumerate(statements, start=1) if isinstance(statement, Print)]
        return render(statements[: ends[reveal]])

    def starts(self) -> Iterator[Node]:
        return map(Node, self.values)

    def moves(self, node: Node) -> Iterator[Move]:
        if node.assigned < len(self.names):
            yield from self._assignments(node)
            return
        for command in self._commands():
            holder = dict(zip(command.sources, command.targets, strict=True)).get(node.holder or "", node.holder)
            yield Move(command, Trace(command.line, []), node._replace(holder=holder))
        for name in self.names:
            for value in [node.followed] if name == node.holder else self._other_values(node):
                line = f"{Print(name).line}{name} "
                reveal = Reveal(len(line), len(line) + len(str(value)), name, str(value), commands=0)
                yield Move(Shown(name, value), Trace(f"{line}{value}\n", [reveal] if name == node.holder else []), node)

    def _commands(self) -> Iterator[Command]:
        if self.settings.commands == "swaps":
            return (Command(pair, pair[::-1]) for pair in itertools.permutations(self.names, 2))
        return map(functools.partial(Command, self.names), itertools.permutations(self.names))

    def _other_values(self, node: Node) -> Iterator[int]:
        return (value for value in self.values if self.settings.repeats or value != node.followed)

    def _assignments(self, node: Node) -> Iterator[Move]:
        name = self.names[node.assigned]
        is_last = node.assigned + 1 == len(self.names)

        def move(value: int, holder: str | None) -> Move:
            after = Node(node.followed, holder, node.assigned + 1, None if is_last else value)
            return Move(Assign(name, value), Trace(Assign(name, value).line, []), after)

        if node.holder is None:
            yield move(node.followed, name)
        if node.holder or not is_last:
            values = (value for value in self._other_values(node) if self.settings.repeats or value != node.last)
            yield from (move(value, node.holder) for value in values)

    def traces_like(self, path: Sequence[Move]) -> list[Trace]:
        """A path may show several values for what is one. Either those of its reveals or of its opening then win."""
        origin = {name: name for name in self.names}  # of what each variable holds
        claims: list[tuple[str, int]] = []
        statements: list[Statement] = []
        for step in (move.step for move in path):
            if isinstance(step, Command):
                origin |= {target: origin[source] for target, source in zip(step.targets, step.sources, strict=True)}
                statements.append(step)
                continue
            claims.append((origin[step.name], step.value))
            if isinstance(step, Shown):
                statements.append(Print(step.name))
        return [render([*self._opening(order), *statements]) for order in (claims[::-1], [claims[-1], *claims])]

    def _opening(self, claims: Sequence[tuple[str, int]]) -> list[Assign]:
        """Grants each claim that no earlier one stands against, and gives the other variables unused values."""
        start: dict[str, int] = {}
        for name, value in itertools.chain(claims, itertools.product(self.names, self.values[: len(self.names)])):
            if self.settings.repeats or value not in start.values():
                start.setdefault(name, value)
        return [Assign(name, start[name]) for name in self.names]
