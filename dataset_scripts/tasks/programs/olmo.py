"""The three synthetic tasks of Olmo Hybrid (arXiv 2604.03444, figures 4 and 5, and appendix C), in its syntax.

They are plain code with no prompts, and each reveal is an assert that ends in its answer.
"""

import random
import statistics
from collections.abc import Iterator, Sequence

from ...draws import Uniform, gaps, pick, sample
from ..function_task import Answer, TaskInfo, register_task

NAMES = "abcde"
BITS = (0, 1)
LENGTHS = (1, 2, 4, 8, 16, 32, 64, 128)
SOURCE = 'The task is from "Olmo Hybrid: From Theory to Practice and Back"; these rows are not that paper\'s data.'


def _info(title: str, description: str) -> TaskInfo:
    return TaskInfo(title=title, description=f"{description} {SOURCE}", blind_lengths=LENGTHS, recipe="code")


@register_task("olmo_tracking", _info("Tracking", "Five variables get 0 to 4, and are swapped."))
def tracking(rng: random.Random, length: int, spacing: int | None) -> Iterator[str | Answer]:
    yield f"{', '.join(NAMES)} = range({len(NAMES)})\n"
    yield from _swaps("{}", range(len(NAMES)), range(len(NAMES)), length, spacing, rng.random)


@register_task("olmo_recall", _info("Recall", "A list has as many bits as the length, and one is looked up."))
def recall(rng: random.Random, length: int, spacing: int | None) -> Iterator[str | Answer]:
    """With a spacing, there is one question for every so many bits. The paper's traces are the blind ones."""
    bits = _bits(length, rng.random)
    yield f"bits = {bits}\n"
    commonest = statistics.mode(bits)
    for index in sample(range(len(bits)), max(len(bits) // (spacing or len(bits)), 1), rng.random):
        yield from (f"assert bits[{index}] == ", Answer(bits[index], BITS, [commonest]), "\n")


@register_task(
    "olmo_state_recall",
    _info("State-based recall", "Five variables hold places in a list of bits, are swapped, and one is looked up."),
)
def state_based_recall(rng: random.Random, length: int, spacing: int | None) -> Iterator[str | Answer]:
    """The list has as many bits as there are swaps, but at least the 4 of the paper's shortest traces."""
    bits = _bits(max(length, 4), rng.random)
    pointers = [int(rng.random() * len(bits)) for _ in NAMES]
    yield f"bits = {bits}\n{', '.join(NAMES)} = {', '.join(map(str, pointers))}\n"
    yield from _swaps("bits[{}]", [bits[pointer] for pointer in pointers], BITS, length, spacing, rng.random)


def _bits(length: int, uniform: Uniform) -> list[int]:
    return [pick(BITS, uniform) for _ in range(max(length, 1))]


def _swaps(
    asked: str, start: Sequence[int], choices: Sequence[int], length: int, spacing: int | None, uniform: Uniform
) -> Iterator[str | Answer]:
    """`start` is what each variable would give at first. The shortcuts are that, or as last seen, and the commonest."""
    held = dict(zip(NAMES, start, strict=True))
    commonest = statistics.mode(start)
    seen = held.copy()
    for gap in gaps(length, spacing, False, uniform):
        for _ in range(gap):
            x, y = sample(NAMES, 2, uniform)
            held[x], held[y] = held[y], held[x]
            yield f"{x}, {y} = {y}, {x}\n"
        name = pick(NAMES, uniform)
        yield from (f"assert {asked.format(name)} == ", Answer(held[name], choices, [seen[name], commonest]), "\n")
        seen[name] = held[name]
