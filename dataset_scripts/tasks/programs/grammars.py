"""For each construct over plain variables, every step that its programs can have, in any state."""

import functools
from collections.abc import Callable, Sequence
from itertools import permutations, product
from typing import NamedTuple

from .constructs import (
    AMOUNTS,
    CONSTRUCTS,
    FIVE,
    MOST_TIMES,
    SEVEN,
    Step,
    branching,
    copying,
    counting,
    repeating,
    setting,
    swapping_through_a_temporary,
)


class Grammar(NamedTuple):
    """A program takes one step from each list of the opening, and then any of `steps`, as often as it likes."""

    opening: Sequence[Sequence[Step]]
    steps: Sequence[Step]
    words: str  # for the steps


def _copies(digits: range) -> tuple[list[Step], str]:
    copies = [copying(target, source) for target, source in permutations(SEVEN, 2)]
    constants = [setting(target, digit) for target, digit in product(SEVEN, digits)]
    return copies + constants, "copies from one variable to another, as `a = b`, assignments of a digit, as `a = 7`,"


def _temporaries(digits: range) -> tuple[list[Step], str]:
    steps = [swapping_through_a_temporary(*pair) for pair in permutations(FIVE, 2)]
    return steps, "swaps of two variables in three lines, as `t = a`, `a = b`, `b = t`,"


def _counters(digits: range) -> tuple[list[Step], str]:
    steps = [counting(place, sign, amount, len(digits)) for place, sign, amount in product(FIVE, "+-", AMOUNTS)]
    return steps, "steps that add or subtract 1 or 2, as `a = (a + 1) % 5`,"


def _branches(digits: range) -> tuple[list[Step], str]:
    steps = [branching(*places) for places in permutations(FIVE)]
    return steps, "branches, as `if a < b:` swap c and d, `else:` swap d and e, with the five names in any order,"


def _loops(digits: range) -> tuple[list[Step], str]:
    bodies = [*permutations(FIVE, 2), *permutations(FIVE, 3)]
    steps = [repeating(times, places) for times, places in product(range(1, MOST_TIMES + 1), bodies)]
    return steps, "loops of 1 to 5 rounds over `a, b = b, a` or `a, b, c = b, c, a`, with any distinct names,"


STEPS: dict[str, Callable[[range], tuple[list[Step], str]]] = {
    "copies": _copies,
    "temporaries": _temporaries,
    "counters": _counters,
    "branches": _branches,
    "loops": _loops,
}


@functools.cache
def grammar_of(construct: str) -> Grammar | None:
    if construct not in STEPS:
        return None
    chosen = CONSTRUCTS[construct]
    scalars = [[setting(place, digit) for digit in chosen.digits] for place in FIVE]
    spares = [[copying(place, source) for source in FIVE] for place in chosen.places[len(FIVE) :]]
    return Grammar(scalars + spares, *STEPS[construct](chosen.digits))
