"""Adds up what scoring finds, over traces and over processes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from ...dataset_scripts.baselines import Baselines, odds_of
from ...dataset_scripts.trace import Trace
from ...errors import InputError
from ...records import Outcome, Scores, Wrong
from ..state_reveal_accuracy.formulas import count, excess, figures, filter_hit

BELIEF_FIGURES = ("excess_log_loss", "chance_excess_log_loss", "filter_accuracy")
INFINITE = "Warning: the excess log-loss is infinite, since the model rules out a value that is possible."
FEW_IN_PLAY = 0.9
NOT_IN_PLAY = (
    "Only {:.0%} of the model's answers were a value in play, so its accuracy is not comparable with chance; {}."
)
UNANSWERED = (
    ("cut_off", "{:.1%} of the replies were cut off at the limit on tokens, and are not right; see --max_new_tokens."),
    ("unreadable", "{:.1%} of the replies gave no single answer, and are not right; --predictions shows them."),
)


def _sums() -> defaultdict[str, float]:
    return defaultdict(float)


@dataclass
class Tally:
    """All that is kept of scored traces. `scores` turns it into figures.

    Accuracies come from whole numbers, so those of several processes add up to exactly that of one.
    """

    totals: Counter[str] = field(default_factory=Counter)
    baselines: Baselines = field(default_factory=Baselines)
    at: defaultdict[int, defaultdict[str, float]] = field(default_factory=lambda: defaultdict(_sums))  # by commands
    notes: set[str] = field(default_factory=set)
    wrong: list[Wrong] = field(default_factory=list)
    choice_totals: Counter[str] = field(default_factory=Counter)  # as `totals`, of choosing among the values in play
    log_loss: float = 0  # of the true answers

    def add(
        self, trace: Trace, right: list[bool], log_losses: list[float] | None, chosen: list[bool] | None = None
    ) -> None:
        self.choice_totals.update(count(chosen) if chosen else {})
        self.totals.update(count(right), probabilistic=trace.probabilistic)
        self.baselines.add(trace)
        for index, (reveal, hit, exact) in enumerate(zip(trace.reveals, right, trace.probabilities, strict=True)):
            sums = self.at[reveal.commands]
            sums["reveals"] += 1
            sums["accuracy"] += hit
            odds = odds_of(trace.choices(index))
            sums["filter_accuracy"] += filter_hit(exact, reveal.value)
            sums["chance_excess_log_loss"] += excess(exact, math.log(odds.distinct)) if odds.distinct else math.nan
            sums["excess_log_loss"] += excess(exact, log_losses[index]) if log_losses else math.nan

    def add_written(self, trace: Trace, outcomes: Sequence[Outcome], tokens: Sequence[int | None]) -> None:
        self.totals.update(outcomes, written=len(outcomes))
        for reveal, spent in zip(trace.reveals, tokens, strict=True):
            self.at[reveal.commands]["tokens_per_reveal"] += math.nan if spent is None else spent

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(self.totals + other.totals, self.baselines + other.baselines)
        for commands, sums in [*self.at.items(), *other.at.items()]:
            for name, amount in sums.items():
                total.at[commands][name] += amount
        total.notes = self.notes | other.notes
        total.wrong = self.wrong + other.wrong
        total.choice_totals = self.choice_totals + other.choice_totals
        total.log_loss = self.log_loss + other.log_loss
        return total

    def scores(self) -> Scores:
        reveals = self.totals["reveals"]
        skipped = self.totals["skipped"]
        if not reveals:
            raise InputError(
                "every trace is longer than the model's context" if skipped else "there is no trace to score"
            )
        means = {name: self._mean(name) for name in BELIEF_FIGURES if self.totals["probabilistic"]}
        notes = set(self.notes)
        if self.totals["written"]:
            means["tokens_per_reveal"] = self._mean("tokens_per_reveal")
        if math.isinf(means.get("excess_log_loss", 0)):
            notes.add(INFINITE)
        means = {name: mean for name, mean in means.items() if math.isfinite(mean)}
        by_position = [
            {"commands": commands, "reveals": int(sums["reveals"])}
            | {name: sums[name] / sums["reveals"] for name in ("accuracy", *means)}
            for commands, sums in sorted(self.at.items())
        ]
        further: dict[str, Any] = self.baselines.figures()
        if "chance" in further:
            further["answers_in_play"] = share = self.totals["in_play"] / reveals
            if share < FEW_IN_PLAY and not self.totals["written"]:
                advice = "choice_accuracy is" if self.choice_totals else "--choices gives one that is"
                notes.add(NOT_IN_PLAY.format(share, advice))
        if self.totals["written"]:
            further["outcomes"] = {outcome: self.totals[outcome] for outcome in get_args(Outcome)}
            notes.update(note.format(self.totals[kind] / reveals) for kind, note in UNANSWERED if self.totals[kind])
        if self.choice_totals:
            chosen = figures(self.choice_totals)
            further |= {"choice_accuracy": chosen["reveal_accuracy"], "choice_interval": chosen["interval"]}
        if math.isfinite(self.log_loss):
            further["log_loss"] = float(f"{self.log_loss / reveals:.4g}")  # further digits vary with the batches
        further |= {"skipped": skipped, "by_position": by_position, "notes": sorted(notes)}
        return cast(Scores, figures(self.totals) | means | further)

    def _mean(self, name: str) -> float:
        return math.fsum(sums[name] for sums in self.at.values()) / self.totals["reveals"]
