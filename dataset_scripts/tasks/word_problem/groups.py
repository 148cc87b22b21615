"""The groups S_n, A_n, Z_n and D_n, numbered as in the field's CSV files.

Elements are permutations in lexicographic order, so 0 is the identity, and (a·b)[i] = a[b[i]].
"""

import functools
import itertools
from collections.abc import Sequence
from math import floor

from ....settings.validation import require_whole
from ...draws import Uniform
from ..automata.machine import StateMachine

Permutation = tuple[int, ...]
DEGREES = {"S": (2, 7), "A": (3, 7), "Z": (2, 1000), "D": (3, 500)}
MIXED = 1e-9  # a law that is this close to uniform stays so


class Group(StateMachine):
    """Its input is elements, and its state is their running product. Its moves are worked out as they are needed.

    Args:
        family, n: as in S_n.
        point: answer only with the place of 0 in the product: where one point has been moved to. That is as hard as
            the whole product, of which each other point could be followed in the same way.
        only_generators: draw words of the identity and the generators.
    """

    start = "0"

    def __init__(self, family: str, n: int, point: bool, only_generators: bool) -> None:
        require_whole(f"the n of {family}_n", n, *DEGREES[family])
        elements, generators = _members(family, n)
        self.elements = sorted(elements)
        numbers = {element: str(index) for index, element in enumerate(self.elements)}
        self.symbols = list(numbers.values())
        self.generators = [numbers[element] for element in sorted({tuple(range(n)), *generators})]
        self.answers = tuple(map(str, range(n)) if point else self.symbols)
        self._answer = {number: str(each.index(0)) if point else number for each, number in numbers.items()}
        self._reached = {each: (number, self._answer[number]) for each, number in numbers.items()}
        self._point = point
        self._is_sum = family == "Z" and not point
        self._drawn = self.generators if only_generators else self.symbols
        self.move = functools.lru_cache(maxsize=2**16)(self.move)  # type: ignore[method-assign]

    def move(self, state: str, symbol: str) -> tuple[str, str]:
        return self._reached[tuple(map(self.elements[int(state)].__getitem__, self.elements[int(symbol)]))]

    def product(self, a: str, b: str) -> str:
        return self.move(a, b)[0]

    @property
    def alphabet(self) -> Sequence[str]:
        return self._drawn

    def draw(self, length: int, uniform: Uniform) -> list[str]:
        pool = self._drawn
        size = float(len(pool))
        return [pool[floor(uniform() * size)] for _ in range(length)]

    def window_accuracy(self, length: int, steps: int) -> float:
        """The window only permutes the answers, so the best guess rests on the likeliest answer before it."""
        import numpy as np

        if length > steps and len(self._drawn) == len(self.symbols):
            return 1 / len(self.answers)
        law = np.eye(1, len(self.symbols))[0]
        if length > steps:
            sources = np.argsort([[int(self.product(a, b)) for a in self.symbols] for b in self._drawn])
            for _ in range(length - steps):
                law = law[sources].mean(axis=0)
                if np.ptp(law) < MIXED:
                    break
        return float(np.bincount(list(map(int, self._answer.values())), law).max())

    def rules(self) -> str:
        if self._is_sum:
            return f"The result is the sum of the symbols, modulo {len(self.symbols)}."
        listed = "\n".join(f"{number}: {list(element)}" for number, element in enumerate(self.elements))
        result = "the index of 0 in the last s" if self._point else "the number of the last s"
        return (
            f"These lists are numbered:\n{listed}\nStart with s as list 0. Each symbol is the number of a list p, and "
            f"replaces s with [s[i] for i in p]. The result is {result}."
        )

    def shortcut(self, last: str) -> str:
        """Guesses without state, as if all that came before the last element were the identity."""
        return self._answer[last]


def _members(family: str, n: int) -> tuple[list[Permutation], list[Permutation]]:
    """Returns all the elements, and some that generate them: swaps, 3-cycles, or one turn and one reflection."""
    if family in "ZD":
        turns = [tuple((k + i) % n for i in range(n)) for k in range(n)]
        reflections = [tuple((k - i) % n for i in range(n)) for k in range(n) if family == "D"]
        return turns + reflections, [turns[1], *reflections[:1]]
    elements = [each for each in itertools.permutations(range(n)) if family == "S" or _is_even(each)]
    moved = 2 if family == "S" else 3
    return elements, [each for each in elements if sum(i != image for i, image in enumerate(each)) == moved]


def _is_even(permutation: Permutation) -> bool:
    return sum(a > b for a, b in itertools.combinations(permutation, 2)) % 2 == 0
