"""All the programs of a grammar.

The graph follows one variable at a time, and a node knows only its value. A branch is also `given` the two values that
it compares, so that no move stands for both of its arms. Five variables of ten digits then have 50 nodes after the
opening, and not 100,000.
"""

import itertools
import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...draws import pick
from ...language import Language, Move
from ...trace import Trace, marked_text
from ..transcripts.statements import PROMPT
from .constructs import CONSTANT, FIVE, Construct, State, Step, Value, typed
from .grammars import Grammar

FOLLOWED, OTHER = 0, 1  # as origins
OPENINGS_TRIED, MOST_ALIKE = 50_000, 300


class Node(NamedTuple):
    opened: int  # how many lines of the opening have come
    name: str | None = None  # without one, the node says only how far the program has come
    number: int = 0


class Shown(NamedTuple):
    """A reveal, with the value that a path has it show."""

    name: str
    number: int | None = None


class ProgramLanguage(Language):
    """`ask` is the text before an answer, with {} for the variable."""

    def __init__(self, grammar: Grammar, construct: Construct, ask: str) -> None:
        self.grammar = grammar
        self.names = [place.text for place in construct.places]
        self.digits = construct.digits
        self.ask = ask
        steps = {typed(step.lines): step for step in itertools.chain(*grammar.opening, grammar.steps)}
        reveals = {self._reveal(name, digit).text: Shown(name) for name in self.names for digit in self.digits}
        self._by_text: dict[str, Step | Shown] = {**steps, **reveals}
        self._pattern = re.compile("|".join(map(re.escape, self._by_text)))

    def description(self) -> str:
        reveal = self.ask.format("a").removeprefix(PROMPT).strip()
        spares = ", then f and g get copies of any of them" if len(self.names) > len(FIVE) else ""
        return (
            f"every program in which a to e, in that order, get any values from 0 to {self.digits[-1]}{spares}, "
            f"followed by any number of {self.grammar.words} "
            f"and reveals of a to {self.names[-1]}, as `{reveal}`, in any order"
        )

    def steps(self, trace: Trace) -> list[Step | Shown]:
        return self._parsed(trace)[len(self.grammar.opening) : -1]

    def with_steps(self, trace: Trace, steps: Sequence[Step | Shown]) -> list[Trace]:
        opening = self._parsed(trace)[: len(self.grammar.opening)]
        return [self._run([*opening, *steps, Shown(name)]) for name in self.names]

    def up_to(self, trace: Trace, reveal: int) -> Trace:
        return self._run(self._parsed(Trace(trace.text[: trace.reveals[reveal].end + 1], [])))

    def starts(self) -> list[Node]:
        return [Node(0)]

    def moves(self, node: Node) -> Iterator[Move]:
        opening = self.grammar.opening
        if node.opened < len(opening):
            for step in opening[node.opened]:
                yield from self._moves_by(step, node, node.opened + 1)
            return
        for step in self.grammar.steps:
            yield from self._moves_by(step, node, node.opened)
        for name in self.names:
            for number in [node.number] if name == node.name else self.digits:
                piece = self._reveal(name, number)
                yield Move(Shown(name, number), piece if name == node.name else Trace(piece.text, []), node)

    def _moves_by(self, step: Step, node: Node, opened: int) -> Iterator[Move]:
        """Runs the step, and sees where the followed value goes. A node without one finds the step's constants."""
        piece = Trace(typed(step.lines), [])
        if node.name is None:
            yield Move(step, piece, Node(opened))
        compared = [place.text for place in step.compares if node.name not in (None, place.text)]
        for numbers in itertools.product(self.digits, repeat=len(compared)):
            given = tuple(Node(node.opened, *each) for each in zip(compared, numbers, strict=True))
            state: State = dict.fromkeys(self.names, Value(0, OTHER))
            state |= {each.name: Value(each.number, OTHER) for each in given}
            if node.name:
                state[node.name] = Value(node.number, FOLLOWED)
            step.run(state)
            for name, value in state.items():
                if value.origin == (FOLLOWED if node.name else CONSTANT):
                    yield Move(step, piece, Node(opened, name, value.number), given)

    def traces_like(self, path: Sequence[Move]) -> list[Trace]:
        """A path's reveals may show what is not so. Other openings are then tried, until they show just that."""
        steps = [move.step for move in path]
        claimed = [str(step.number) for step in steps if isinstance(step, Shown)]
        found = [self._run(steps)]
        rng = random.Random(0)
        for _ in range(OPENINGS_TRIED):
            lines = zip(steps, self.grammar.opening, strict=False)
            opening = [step if rng.random() < 0.5 else pick(others, rng.random) for step, others in lines]
            trace = self._run([*opening, *steps[len(opening) :]])
            if trace.values == claimed:
                found.append(trace)
            if len(found) > MOST_ALIKE:
                break
        return found

    def _reveal(self, name: str, number: int) -> Trace:
        line = self.ask.format(name)
        return marked_text(f"{line}{number}\n", [(len(line), len(line) + 1)], [()])

    def _parsed(self, trace: Trace) -> list[Step | Shown]:
        return [self._by_text[text] for text in self._pattern.findall(trace.text)]

    def _run(self, steps: Sequence[Step | Shown]) -> Trace:
        state: State = {}
        parts = []
        spans = []
        size = 0
        for step in steps:
            if isinstance(step, Shown):
                piece = self._reveal(step.name, state[step.name].number)
                spans += [(size + each.start, size + each.end) for each in piece.reveals]
                parts.append(piece.text)
            else:
                step.run(state)
                parts.append(typed(step.lines))
            size += len(parts[-1])
        trace = marked_text("".join(parts), spans, itertools.repeat(()))
        trace.task = "programs"
        return trace
