"""What can be scored on traces without tracking anything: by chance, and by the best shortcut."""

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from .trace import Trace

PREVIOUS = "the previous answer"


class Odds(NamedTuple):
    """Of the values in play at a reveal. All are 0 where there is no closed set."""

    commonest: int  # how often the commonest is held
    held: int
    distinct: int


@functools.lru_cache(maxsize=65_536)
def odds_of(choices: tuple[object, ...]) -> Odds:
    counts = Counter(map(str, choices))
    return Odds(max(counts.values(), default=0), len(choices), len(counts))


@dataclass
class Baselines:
    """It holds whole numbers, so that those of several processes add up exactly."""

    odds: Counter[Odds] = field(default_factory=Counter)
    own_hits: int = 0  # of the one shortcut that transcripts and words have
    # The rest is of the other reveals, which get whichever guess does best on all of them.
    hits: Counter[int | str] = field(default_factory=Counter)  # by the number of the task's guess, or PREVIOUS
    answers: Counter[str] = field(default_factory=Counter)

    def add(self, trace: Trace) -> None:
        previous = None
        for index, reveal in enumerate(trace.reveals):
            self.odds[odds_of(trace.choices(index))] += 1
            if reveal.shortcut is None:
                self.answers[reveal.value] += 1
                self.hits[PREVIOUS] += reveal.value == previous
                self.hits.update(number for number, guess in enumerate(reveal.guesses) if guess == reveal.value)
            else:
                self.own_hits += reveal.shortcut == reveal.value
            previous = reveal.value

    def __add__(self, other: "Baselines") -> "Baselines":
        return Baselines(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def figures(self) -> dict[str, float]:
        """Chance names the commonest value in play. It is absent if any reveal has no closed set."""
        reveals = self.odds.total()
        figures = {}
        if all(odds.held for odds in self.odds):
            figures["chance"] = sum(n / reveals * odds.commonest / odds.held for odds, n in sorted(self.odds.items()))
        best = max([0, *self.hits.values(), *self.answers.values()])
        return figures | {"shortcut_accuracy": (self.own_hits + best) / reveals}
