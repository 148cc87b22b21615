"""The flip-flop: one bit that is written now and then, and must be held in between."""

from collections.abc import Sequence

from ....errors import InputError
from ...draws import Uniform, pick

KEEP = "-"
BITS = ("0", "1")
# Each word draws its chance of a write from these. The first tests overwriting, and the last a memory that is longer
# than any convolution's.
WRITE_CHANCES = (1 / 2, 1 / 8, 1 / 32)


class FlipFlop:
    """As a word problem: its input is 0, 1 and -, and each target is the last bit so far."""

    answers = BITS

    def __init__(self) -> None:
        self.symbols = [*BITS, KEEP]

    def draw(self, length: int, generators: bool, uniform: Uniform) -> list[str]:
        chance = pick(WRITE_CHANCES, uniform)
        return [pick(BITS, uniform) if index == 0 or uniform() < chance else KEEP for index in range(length)]

    def solve(self, inputs: Sequence[str]) -> list[str]:
        if inputs[0] == KEEP:
            raise InputError("the first symbol must write a bit")
        held: list[str] = []
        for symbol in inputs:
            held.append(held[-1] if symbol == KEEP else symbol)
        return held

    def shortcut(self, last: str) -> str:
        """Guesses without state: the last symbol if it is a bit, and otherwise 0."""
        return BITS[0] if last == KEEP else last
