"""The random draws that generators share. All come from `Random.random`, the one method that is promised to give the
same numbers in every Python.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..errors import InputError

Uniform = Callable[[], float]
Item = TypeVar("Item")


def uniform_for(seed: int, split: str, index: int) -> Uniform:
    return random.Random(f"{seed}/{split}/{index}").random


def pick(items: Sequence[Item], uniform: Uniform) -> Item:
    return items[int(uniform() * len(items))]


def distinct_values(count: int, below: int, uniform: Uniform) -> list[int]:
    values: list[int] = []
    while len(values) < count:
        if (value := int(uniform() * below)) not in values:
            values.append(value)
    return values


def gaps(length: int, spacing: int | None, random_spacing: bool, uniform: Uniform) -> Iterator[int]:
    """The number of commands before each reveal."""
    while True:
        gap = length if spacing is None else int(uniform() * (2 * spacing + 1)) if random_spacing else spacing
        yield min(gap, length)
        if (length := length - gap) <= 0:
            return


def require_whole(name: str, value: object, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} is {value!r}, but must be a whole number from {low} to {high:,}")
