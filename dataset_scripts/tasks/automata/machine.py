"""What the groups, the flip-flop and a user's automaton have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ....errors import InputError, brief
from ...draws import Uniform

State = Any  # only its machine looks into it


class StateMachine(ABC):
    """It reads symbols, and gives an answer after each. A subclass works its moves out, or has a table of them."""

    start: State
    symbols: Sequence[str]
    answers: tuple[str, ...]

    @abstractmethod
    def move(self, state: State, symbol: str) -> tuple[State, str] | None:
        """Returns the next state and the answer, or None if the symbol cannot come in that state."""

    @abstractmethod
    def draw(self, length: int, uniform: Uniform) -> list[str]:
        """Returns a random word."""

    @abstractmethod
    def window_accuracy(self, length: int, steps: int) -> float:
        """Returns the accuracy of the best guess at the last answer of a drawn word, from its last `steps` symbols."""

    @abstractmethod
    def rules(self) -> str:
        """Returns words that tell a language model how the last answer follows from the symbols."""

    @property
    def alphabet(self) -> Sequence[str]:
        """The symbols that `draw` uses."""
        return self.symbols

    def shortcut(self, last: str) -> str | None:
        """Returns the machine's own guess from the last symbol, if it has one."""
        return None

    def solve(self, inputs: Sequence[str]) -> list[str]:
        """Returns the answer after each symbol."""
        answers: list[str] = []
        state = self.start
        for symbol in inputs:
            moved = self.move(state, symbol)
            if moved is None:
                raise InputError(f"symbol {len(answers) + 1} cannot be {brief(symbol)}: there is no such transition")
            state, answer = moved
            answers.append(answer)
        return answers
