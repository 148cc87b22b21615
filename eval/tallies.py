"""Adds up what scoring finds, over traces and over processes."""

import functools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from ..dataset_scripts.trace import Trace
from ..errors import InputError
from ..records import Scores, Wrong
from .state_reveal_accuracy.formulas import count, excess, figures, filter_hit

BELIEF_FIGURES = ("excess_log_loss", "chance_excess_log_loss", "filter_accuracy")
NO_LOG_LOSS = "Warning: there is no excess log-loss, since some uncertain values are several tokens for this model."
INFINITE = "Warning: the excess log-loss is infinite, since the model rules out a value that is possible."


class Odds(NamedTuple):
    """Of the values in play at a reveal. All are 0 where there is no closed set."""

    commonest: int  # how often the commonest is held
    held: int
    distinct: int


@functools.lru_cache(maxsize=65_536)
def _odds(choices: tuple[object, ...]) -> Odds:
    counts = Counter(map(str, choices))
    return Odds(max(counts.values(), default=0), len(choices), len(counts))


def _sums() -> defaultdict[str, float]:
    return defaultdict(float)


@dataclass
class Tally:
    """Accuracies come from whole numbers, so those of several processes add up to exactly that of one."""

    totals: Counter[str] = field(default_factory=Counter)
    odds: Counter[Odds] = field(default_factory=Counter)
    answers: Counter[str] = field(default_factory=Counter)  # of the reveals whose task has no shortcut of its own
    at: defaultdict[int, defaultdict[str, float]] = field(default_factory=lambda: defaultdict(_sums))  # by commands
    notes: set[str] = field(default_factory=set)
    wrong: list[Wrong] = field(default_factory=list)

    def add(self, trace: Trace, right: list[bool], log_losses: list[float] | None) -> None:
        self.totals.update(count(right), probabilistic=trace.probabilistic)
        previous = None
        for index, (reveal, hit, exact) in enumerate(zip(trace.reveals, right, trace.probabilities, strict=True)):
            if reveal.shortcut is None:
                self.answers[reveal.value] += 1
                self.totals["repeated_answers"] += reveal.value == previous
            else:
                self.totals["shortcut_hits"] += reveal.shortcut == reveal.value
            previous = reveal.value
            odds, sums = _odds(trace.choices(index)), self.at[reveal.commands]
            self.odds[odds] += 1
            sums["reveals"] += 1
            sums["accuracy"] += hit
            sums["filter_accuracy"] += filter_hit(exact, reveal.value)
            sums["chance_excess_log_loss"] += excess(exact, math.log(odds.distinct)) if odds.distinct else math.nan
            sums["excess_log_loss"] += excess(exact, log_losses[index]) if log_losses else math.nan

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(self.totals + other.totals, self.odds + other.odds, self.answers + other.answers)
        for commands, sums in [*self.at.items(), *other.at.items()]:
            for name, amount in sums.items():
                total.at[commands][name] += amount
        total.notes, total.wrong = self.notes | other.notes, self.wrong + other.wrong
        return total

    def scores(self) -> Scores:
        reveals, skipped = self.totals["reveals"], self.totals["skipped"]
        if not reveals:
            raise InputError(
                "every trace is longer than the model's context" if skipped else "there is no trace to score"
            )
        means = {name: self._mean(name) for name in BELIEF_FIGURES if self.totals["probabilistic"]}
        notes = set(self.notes)
        if math.isnan(loss := means.get("excess_log_loss", 0)):
            notes.add(NO_LOG_LOSS)
        elif math.isinf(loss):
            notes.add(INFINITE)
        means = {name: mean for name, mean in means.items() if math.isfinite(mean)}
        by_position = [
            {"commands": commands, "reveals": int(sums["reveals"])}
            | {name: sums[name] / sums["reveals"] for name in ("accuracy", *means)}
            for commands, sums in sorted(self.at.items())
        ]
        rest: dict[str, Any] = {"skipped": skipped, "by_position": by_position, "notes": sorted(notes)}
        return cast(Scores, figures(self.totals) | means | self._baselines() | rest)

    def _mean(self, name: str) -> float:
        return math.fsum(sums[name] for sums in self.at.values()) / self.totals["reveals"]

    def _baselines(self) -> dict[str, float]:
        """Chance names the commonest value in play. A task with no shortcut gets the better of two general ones."""
        reveals, baselines = self.totals["reveals"], {}
        if all(odds.held for odds in self.odds):
            baselines["chance"] = sum(n / reveals * odds.commonest / odds.held for odds, n in sorted(self.odds.items()))
        general = max(self.totals["repeated_answers"], max(self.answers.values(), default=0))
        return baselines | {"shortcut_accuracy": (self.totals["shortcut_hits"] + general) / reveals}
