"""Estimates, for any task that draws as it goes, how often the last steps of a blind trace decide its answer.

Two traces are generated with other random draws at first, and the same ones for their last steps. If those steps then
read the same, one trace's answer is a guess at the other's that needs nothing before them.
"""

import functools
import random
from dataclasses import replace
from typing import NamedTuple

from .lookups import GUESSED, best_lookup
from .task import AnySettings, generate_trace, task_of
from .trace import Trace

PAIRS = 500
PASTS = 100
TRIED_FIRST = 20  # pairs, which show whether the task suits the method
ALIKE = 0.75  # of the pairs must read the same, and so much of the window in each
LONGEST = 512  # steps. A longer trace is taken to be as easily guessed


class Draws(random.Random):
    """Takes so many draws from one seed, and the rest from another. `Random` makes each choice of one such draw."""

    def __init__(self, first: str, count: float = float("inf"), then: str = "") -> None:
        super().__init__(first)
        self.switch_at = count
        self.then = then
        self.count = 0

    def random(self) -> float:
        if self.count == self.switch_at:
            self.seed(self.then)
        self.count += 1
        return super().random()


class Past(NamedTuple):
    """A trace that ends where the window begins."""

    seed: str
    draws: int
    text: str


def estimated_window(settings: AnySettings, steps: int) -> float | None:
    """Returns the accuracy of a guess from so many last steps of such blind traces, or None if it cannot be told."""
    if settings.length <= steps:
        return 1.0
    return _estimate(replace(settings, length=min(settings.length, LONGEST)), steps)


@functools.lru_cache(maxsize=256)
def _estimate(settings: AnySettings, steps: int) -> float | None:
    if (agreement := _agreement(settings, steps)) is not None:
        return agreement
    lookup = best_lookup([generate_trace(settings, split="window", index=index) for index in range(PAIRS)])
    return lookup if lookup >= GUESSED else None  # a lower one says little about so many steps


def _agreement(settings: AnySettings, steps: int) -> float | None:
    """Returns None if the same draws do not give the same last steps, as when those depend on the state."""
    generate = task_of(settings).generate

    @functools.cache
    def past(number: int) -> Past:
        seed = f"past {number}"
        draws = Draws(seed)
        trace = generate(replace(settings, length=settings.length - steps), draws)
        return Past(seed, draws.count, trace.text)

    hits: list[bool] = []
    for number in range(PAIRS):
        pasts = [past(number % PASTS), past((number + 1 + number // PASTS) % PASTS)]
        one, other = (generate(settings, Draws(each.seed, each.draws, f"window {number}")) for each in pasts)
        if _asked(other).endswith(_window(one, pasts[0])):
            hits.append(one.values[-1] == other.values[-1])
        if number >= TRIED_FIRST and len(hits) < ALIKE * number:
            return None
    return sum(hits) / len(hits)


def _asked(trace: Trace) -> str:
    return trace.text[: trace.reveals[-1].start]


def _window(trace: Trace, past: Past) -> str:
    """Leaves out its first steps, which may have the draws that the past took for its question."""
    asked = _asked(trace)
    differences = (at for at, (now, then) in enumerate(zip(asked, past.text, strict=False)) if now != then)
    size = len(asked) - next(differences, len(past.text))
    return asked[len(asked) - round(ALIKE * size) :]
