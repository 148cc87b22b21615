"""Adds up what scoring finds, over traces and over processes."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..dataset_scripts.traces import Trace
from ..errors import InputError
from .state_reveal_accuracy.state_reveal_accuracy import count, excess, figures, filter_hit

BELIEF_FIGURES = ("excess_log_loss", "chance_excess_log_loss", "filter_accuracy")
NO_LOG_LOSS = "Warning: there is no excess log-loss, since some uncertain values are several tokens for this model."


def _sums() -> defaultdict[str, float]:
    return defaultdict(float)


@dataclass
class Tally:
    """Accuracies come from whole numbers, so those of several processes add up to exactly that of one."""

    totals: Counter[str] = field(default_factory=Counter)
    values_in_play: Counter[int] = field(default_factory=Counter)
    at: defaultdict[int, defaultdict[str, float]] = field(default_factory=lambda: defaultdict(_sums))  # by commands
    notes: set[str] = field(default_factory=set)
    wrong: list[dict[str, Any]] = field(default_factory=list)

    def add(self, trace: Trace, right: list[bool], log_losses: list[float] | None) -> None:
        self.totals.update(count(right), probabilistic=trace.probabilistic)
        for index, (reveal, hit, exact) in enumerate(zip(trace.reveals, right, trace.probabilities, strict=True)):
            choices, sums = trace.choices(index), self.at[reveal.commands]
            self.totals["shortcut_hits"] += reveal.last_seen == reveal.value
            self.values_in_play[choices] += 1
            sums["reveals"] += 1
            sums["accuracy"] += hit
            sums["filter_accuracy"] += filter_hit(exact, reveal.value)
            sums["chance_excess_log_loss"] += excess(exact, math.log(choices))
            sums["excess_log_loss"] += excess(exact, log_losses[index]) if log_losses else math.nan

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(self.totals + other.totals, self.values_in_play + other.values_in_play)
        for commands, sums in [*self.at.items(), *other.at.items()]:
            for name, amount in sums.items():
                total.at[commands][name] += amount
        total.notes, total.wrong = self.notes | other.notes, self.wrong + other.wrong
        return total

    def _mean(self, name: str) -> float:
        return math.fsum(sums[name] for sums in self.at.values()) / self.totals["reveals"]

    def scores(self) -> dict[str, Any]:
        reveals, skipped = self.totals["reveals"], self.totals["skipped"]
        if not reveals:
            raise InputError(
                "every trace is longer than the model's context" if skipped else "there is no trace to score"
            )
        means = {name: self._mean(name) for name in BELIEF_FIGURES if self.totals["probabilistic"]}
        notes = {NO_LOG_LOSS} if any(map(math.isnan, means.values())) else set()
        if math.inf in means.values():
            notes.add("Warning: the excess log-loss is infinite, since the model rules out a value that is possible.")
        means = {name: mean for name, mean in means.items() if math.isfinite(mean)}
        return {
            **figures(self.totals),
            **means,
            "chance": sum(n / reveals / values for values, n in sorted(self.values_in_play.items())),
            "shortcut_accuracy": self.totals["shortcut_hits"] / reveals,
            "skipped": skipped,
            "by_position": [
                {"commands": commands, "reveals": int(sums["reveals"])}
                | {name: sums[name] / sums["reveals"] for name in ("accuracy", *means)}
                for commands, sums in sorted(self.at.items())
            ],
            "notes": sorted(self.notes | notes),
        }
