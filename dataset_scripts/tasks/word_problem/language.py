"""All the words of a group, or of the flip-flop. A node of the graph is the running product, or the bit."""

from collections.abc import Iterator, Sequence
from typing import cast

from ...language import Language, Move
from ...trace import Trace
from .flip_flop import BITS, FlipFlop
from .groups import Group
from .words import Word, WordSettings, word


class WordLanguage(Language):
    def __init__(self, settings: WordSettings, problem: Group | FlipFlop) -> None:
        self.settings = settings
        self.problem = problem

    def description(self) -> str:
        alphabet = "in the generators of" if self.settings.generators else "of"
        return f"every word {alphabet} {self.settings.problem}, of any length"

    def steps(self, trace: Trace) -> list[str]:
        return cast(Word, trace).inputs[1:]

    def with_steps(self, trace: Trace, steps: Sequence[str]) -> list[Trace]:
        return [self._word([cast(Word, trace).inputs[0], *steps])]

    def up_to(self, trace: Trace, reveal: int) -> Trace:
        return self._word(cast(Word, trace).inputs[: trace.reveals[reveal].commands])

    def starts(self) -> list[None]:
        return [None]

    def moves(self, node: str | None) -> Iterator[Move]:
        problem = self.problem
        if isinstance(problem, Group):
            symbols: Sequence[str] = problem.generators if self.settings.generators else problem.symbols
        else:
            symbols = problem.symbols if node else BITS
        for symbol in symbols:
            target = problem.solve([node, symbol] if node else [symbol])[-1]
            after = problem.product(node or "0", symbol) if isinstance(problem, Group) else target
            yield Move(symbol, word([symbol], [target], self.settings.problem), after)

    def traces_like(self, path: Sequence[Move]) -> list[Trace]:
        return [self._word([move.step for move in path])]

    def _word(self, inputs: Sequence[str]) -> Word:
        return word(inputs, self.problem.solve(inputs), self.settings.problem)
