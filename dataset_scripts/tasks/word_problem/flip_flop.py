"""The flip-flop: one bit that is written now and then, and must be held in between."""

import functools
import statistics

from ...draws import Uniform, pick
from ..automata.machine import StateMachine

KEEP = "-"
BITS = ("0", "1")
# Each word draws its chance of a write from these. The first tests overwriting, and the last a memory that is longer
# than any convolution's.
WRITE_CHANCES = (1 / 2, 1 / 8, 1 / 32)


class FlipFlop(StateMachine):
    """Its input is 0, 1 and -, and each answer is the last bit so far. The first symbol must write one."""

    start = None
    symbols = (*BITS, KEEP)
    answers = BITS

    @staticmethod
    @functools.cache
    def move(state: str | None, symbol: str) -> tuple[str, str] | None:
        bit = state if symbol == KEEP else symbol
        return (bit, bit) if bit else None

    def draw(self, length: int, uniform: Uniform) -> list[str]:
        chance = pick(WRITE_CHANCES, uniform)
        return [pick(BITS, uniform) if index == 0 or uniform() < chance else KEEP for index in range(length)]

    def window_accuracy(self, length: int, steps: int) -> float:
        """A window without a write is right half of the time."""
        return 1.0 if steps >= length else 1 - statistics.mean((1 - chance) ** steps for chance in WRITE_CHANCES) / 2

    def rules(self) -> str:
        return f"The result is the last symbol that is not {KEEP}."

    def shortcut(self, last: str) -> str:
        """Guesses without state: the last symbol if it is a bit, and otherwise 0."""
        return BITS[0] if last == KEEP else last
