"""The random draws that generators share. All come from `Random.random`, the one method that is promised to give the
same numbers in every Python.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, TypeVar

from pydantic import Field

from .trace import MAX_LENGTH

Uniform = Callable[[], float]
Gap = Annotated[int, Field(ge=1, le=MAX_LENGTH)]  # a setting that counts the steps between two things
Item = TypeVar("Item")


def rng_for(seed: int, split: str, index: int) -> random.Random:
    return random.Random(f"{seed}/{split}/{index}")


def pick(items: Sequence[Item], uniform: Uniform) -> Item:
    return items[int(uniform() * len(items))]


def sample(items: Sequence[Item], count: int, uniform: Uniform) -> list[Item]:
    """Draws without replacement."""
    pool = list(items)
    return [pool.pop(int(uniform() * len(pool))) for _ in range(count)]


def distinct_values(count: int, below: int, uniform: Uniform) -> list[int]:
    values: list[int] = []
    while len(values) < count:
        if (value := int(uniform() * below)) not in values:
            values.append(value)
    return values


def gaps(length: int, spacing: int | None, random_spacing: bool, uniform: Uniform) -> Iterator[int]:
    """Yields the number of commands before each reveal."""
    while True:
        if spacing is None:
            gap = length
        elif random_spacing:
            gap = int(uniform() * (2 * spacing + 1))
        else:
            gap = spacing
        yield min(gap, length)
        length -= gap
        if length <= 0:
            return
