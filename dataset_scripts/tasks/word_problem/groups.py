"""The groups S_n, A_n, Z_n and D_n, numbered as in the field's CSV files.

Elements are permutations in lexicographic order, so 0 is the identity, and (a·b)[i] = a[b[i]].
"""

import functools
import itertools
from collections.abc import Sequence

from ....settings.validation import require_whole
from ...draws import Uniform, pick

Permutation = tuple[int, ...]
DEGREES = {"S": (2, 7), "A": (3, 7), "Z": (2, 1000), "D": (3, 500)}


class Group:
    """As a word problem: its input is any elements, and its targets are their running products."""

    def __init__(self, family: str, n: int) -> None:
        require_whole(f"the n of {family}_n", n, *DEGREES[family])
        elements, generators = _members(family, n)
        self.elements = sorted(elements)
        self._number = {element: str(index) for index, element in enumerate(self.elements)}
        self.symbols = list(self._number.values())
        self.answers = tuple(self.symbols)
        self.generators = [self._number[element] for element in sorted({tuple(range(n)), *generators})]
        self.product = functools.lru_cache(maxsize=2**16)(self._product)

    def _product(self, a: str, b: str) -> str:
        return self._number[tuple(map(self.elements[int(a)].__getitem__, self.elements[int(b)]))]

    def draw(self, length: int, generators: bool, uniform: Uniform) -> list[str]:
        pool = self.generators if generators else self.symbols
        return [pick(pool, uniform) for _ in range(length)]

    def solve(self, inputs: Sequence[str]) -> list[str]:
        return list(itertools.accumulate(inputs, self.product))

    def shortcut(self, last: str) -> str:
        """Guesses without state, as if all that came before the last element were the identity."""
        return last


class PointOfGroup(Group):
    """The same input, but each target is only the place of 0 in the running product: where one point has been moved to.

    It is as hard as the whole product, of which each other point could be followed in the same way.
    """

    def __init__(self, family: str, n: int) -> None:
        super().__init__(family, n)
        self.answers = tuple(map(str, range(n)))
        self._place = {number: str(element.index(0)) for element, number in self._number.items()}

    def solve(self, inputs: Sequence[str]) -> list[str]:
        return [self._place[product] for product in super().solve(inputs)]

    def shortcut(self, last: str) -> str:
        return self._place[last]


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
