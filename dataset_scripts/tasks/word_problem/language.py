"""All the words of a group, the flip-flop or an automaton. A node of the graph is its state, or None at the start."""

from collections.abc import Iterator, Sequence
from typing import cast

from ...language import Language, Move
from ...trace import Trace
from ..automata.machine import State, StateMachine
from .words import ProblemName, Word, word


class WordLanguage(Language):
    def __init__(self, problem: ProblemName, machine: StateMachine, generators: bool) -> None:
        self.problem = problem
        self.machine = machine
        self.generators = generators

    def description(self) -> str:
        alphabet = "in the generators of" if self.generators else "of"
        return f"every word {alphabet} {self.problem}, of any length"

    def steps(self, trace: Trace) -> list[str]:
        return cast(Word, trace).inputs[1:]

    def with_steps(self, trace: Trace, steps: Sequence[str]) -> list[Trace]:
        """Leaves out each step that has no transition where it stands."""
        inputs = []
        state = self.machine.start
        for symbol in (cast(Word, trace).inputs[0], *steps):
            if moved := self.machine.move(state, symbol):
                state, _ = moved
                inputs.append(symbol)
        return [self._word(inputs)]

    def up_to(self, trace: Trace, reveal: int) -> Trace:
        return self._word(cast(Word, trace).inputs[: trace.reveals[reveal].commands])

    def starts(self) -> list[None]:
        return [None]

    def moves(self, node: State) -> Iterator[Move]:
        for symbol in self.machine.alphabet:
            if moved := self.machine.move(self.machine.start if node is None else node, symbol):
                after, answer = moved
                yield Move(symbol, word([symbol], [answer], self.problem), after)

    def traces_like(self, path: Sequence[Move]) -> list[Trace]:
        return [self._word([move.step for move in path])]

    def _word(self, inputs: Sequence[str]) -> Word:
        return word(inputs, self.machine.solve(inputs), self.problem)
