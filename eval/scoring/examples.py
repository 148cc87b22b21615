"""Draws each trace's few shots from the other traces of the same data.

The draw depends on the set of texts alone, so neither their order nor their file makes a difference. It looks only at
what stands before a trace's last answer: a rule that looked at the answer would give it away by what it leaves out.
"""

import itertools
import random
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...dataset_scripts.trace import Trace
from ...errors import InputError
from ...plurals import counted

FEWEST_ALIKE = 6  # in fewer different traces, nothing shows that what they share is only the data's form
NEARLY_ALL = 0.75  # a start that more than this share of them have is an instruction, and tells nothing
START_WORDS = range(3, 9)  # a start ends with the first sentence or line that gives it so many words
COMPARED_PIECES = 400
SAMPLE = 9  # other traces, which show how far a trace is from a typical one
PIECE = re.compile(r"\w+|[^\w\s]+|\n")


class Story(NamedTuple):
    """What a trace says before its last answer, past any instruction, as words and marks in lower case."""

    trace: Trace
    pieces: list[str]
    start: list[str]

    def shares_a_start(self, other: "Story") -> bool:
        return self.start == other.pieces[: len(self.start)] or other.start == self.pieces[: len(other.start)]

    def distance(self, other: "Story") -> float:
        """Returns the share of the shorter one's runs of four pieces that the longer lacks."""
        shorter, longer = sorted((_runs(self.pieces), _runs(other.pieces)), key=Counter.total)
        return (shorter - longer).total() / shorter.total()


def draw_examples(traces: Sequence[Trace], count: int) -> Iterator[list[Trace]]:
    """Yields so many examples for each trace in turn. None shares a start with the trace, or is nearly a copy of it."""
    distinct = {_key(trace): trace for trace in traces}
    pieces = {key: PIECE.findall(key[0].casefold()) for key in sorted(distinct)}
    instruction = _instruction(list(pieces.values()))
    stories = {key: _story(distinct[key], pieces[key], instruction) for key in pieces}
    pool = list(stories.values())
    for trace in traces:
        unrelated = _unrelated(stories[_key(trace)], pool, random.Random(repr(_key(trace))))
        examples = list(itertools.islice(unrelated, count))
        if len(examples) < count:
            raise InputError(
                f"num_fewshot is {count}, but the data has only {counted(len(examples), 'example')} for {trace.where}: "
                "a trace that starts as it does, or is nearly a copy, could give its answer away"
            )
        yield examples


def _key(trace: Trace) -> tuple[str, str]:
    last = trace.reveals[-1].start
    return trace.text[:last], trace.text[last:].rstrip("\r\n")


def _instruction(texts: list[list[str]]) -> list[str]:
    """Returns the longest start that nearly all have."""
    enough = max(FEWEST_ALIKE, int(NEARLY_ALL * len(texts)) + 1)
    shared: list[str] = []
    while following := Counter(text[len(shared)] for text in texts if len(text) > len(shared)):
        ((piece, holders),) = following.most_common(1)
        if holders < enough:
            break
        texts = [text for text in texts if text[len(shared) : len(shared) + 1] == [piece]]
        shared.append(piece)
    return shared


def _story(trace: Trace, pieces: list[str], instruction: list[str]) -> Story:
    if pieces[: len(instruction)] == instruction != pieces:
        pieces = pieces[len(instruction) :]
    start = []
    words = 0
    for piece in pieces:
        start.append(piece)
        words += piece.isalnum()
        if words == START_WORDS[-1] or (words in START_WORDS and piece.endswith((".", "!", "?", ";", "\n"))):
            break
    return Story(trace, pieces[:COMPARED_PIECES], start[:COMPARED_PIECES])


def _runs(pieces: list[str]) -> Counter[tuple[str, ...]]:
    return Counter(tuple(pieces[at : at + 4]) for at in range(max(len(pieces) - 3, 1)))


def _unrelated(story: Story, pool: Sequence[Story], rng: random.Random) -> Iterator[Trace]:
    """A near copy is one at less than half the distance of a typical trace."""
    others = (other for other in _shuffled(pool, rng) if not story.shares_a_start(other))
    sample = list(itertools.islice(others, SAMPLE))
    typical = statistics.median(map(story.distance, sample)) if len(sample) >= FEWEST_ALIKE else 0.5
    return (other.trace for other in itertools.chain(sample, others) if story.distance(other) >= typical / 2)


def _shuffled(pool: Sequence[Story], rng: random.Random) -> Iterator[Story]:
    """Costs only as much as is taken of it."""
    seen: set[int] = set()
    while len(seen) < len(pool):
        index = int(rng.random() * len(pool))
        if index not in seen:
            seen.add(index)
            yield pool[index]
