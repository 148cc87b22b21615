"""The tests at the end of a run. Their traces are the same whatever the run's seed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from ...dataset_scripts.task import AnySettings, PlannedTest, generate_trace, task_of
from ...dataset_scripts.trace import Trace
from ...errors import InputError, NotFinite
from ...eval.scoring.tallies import BELIEF_FIGURES
from ...progress import progress
from ...records import Scores, Test
from ..recipe import Recipe

logger = logging.getLogger(__name__)
Scorer = Callable[[int, Callable[[int], Trace]], Scores | None]  # of so many traces, given by index


class FinalTests:
    """They are planned before training, so that one that cannot be made is refused first."""

    def __init__(self, settings: AnySettings | None, recipe: Recipe) -> None:
        """`settings` make traces like those in training. Without any, there is no test."""
        self.recipe, self.lengths = recipe, sorted(set(recipe.test_lengths))
        self.main: list[PlannedTest] = []
        self.spaced: list[PlannedTest] = []
        if (settings is None or task_of(settings).probabilistic) and (recipe.spaced_tests or recipe.test_floor):
            kind = "marked text" if settings is None else "probabilistic"
            raise InputError(f"spaced_tests and test_floor would have no effect, since the traces are {kind}")
        if settings is None:
            return
        try:
            self.main = task_of(settings).tests(settings, self.lengths)
            for length, spacing in sorted(set(map(tuple, recipe.spaced_tests))):
                self.spaced.append(
                    PlannedTest(f"test_{length}_{spacing}", replace(settings, length=length, spacing=spacing))
                )
        except InputError as error:
            raise InputError(f"test_lengths or spaced_tests asks for a test that cannot be made: {error}") from None

    def run(self, scorer: Scorer, quiet: bool) -> tuple[list[Test], list[Test]]:
        """Returns the main tests and the spaced ones."""
        tests: list[Test] = []
        for planned, scores in self._scored(self.main, scorer, quiet):
            if planned.stream:
                tests += _parts(planned, scores, self.lengths)
                continue
            tests.append(_whole(planned, scores))
            if scores["reveal_accuracy"] < self.recipe.test_floor:
                break
        spaced = self._scored(self.spaced, scorer, quiet)
        return tests, [_whole(planned, scores, spacing=planned.settings.spacing) for planned, scores in spaced]

    def _scored(self, plan: list[PlannedTest], scorer: Scorer, quiet: bool) -> Iterator[tuple[PlannedTest, Scores]]:
        for planned in progress(plan, "Testing", "test", quiet=quiet):
            if scores := _score(scorer, planned, self.recipe.test_traces):
                yield planned, scores


def _score(scorer: Scorer, planned: PlannedTest, count: int) -> Scores | None:
    length = planned.settings.length
    try:
        scores = scorer(count, lambda index: generate_trace(planned.settings, split=planned.split, index=index))
    except NotFinite as error:
        logger.warning("No score at length %d: %s.", length, error)
        return None
    if not scores:
        logger.warning("Not tested at length %d: it is beyond the model's context.", length)
    for note in scores["notes"] if scores else ():
        if note.startswith("Warning"):
            logger.warning("At length %d: %s", length, note)
    return scores


def _test(planned: PlannedTest, figures: dict[str, Any]) -> Test:
    config = task_of(planned.settings).config_name(planned.settings)
    return cast(Test, {"config": config, "split": planned.split, "length": planned.settings.length} | figures)


def _whole(planned: PlannedTest, scores: Scores, **more: int) -> Test:
    return _test(
        planned, {name: value for name, value in scores.items() if name not in ("by_position", "notes")} | more
    )


def _parts(planned: PlannedTest, scores: Scores, lengths: Sequence[int]) -> Iterator[Test]:
    """Each length stands for the reveals since the length before it, so that early ones do not hide a late drift."""
    shared = {name: value for name, value in scores.items() if name in ("traces", "skipped", "chance")}
    for after, length in zip([-1, *lengths], lengths, strict=False):
        positions = [each for each in scores["by_position"] if after < each["commands"] <= length]
        if not positions:
            continue
        reveals = sum(each["reveals"] for each in positions)
        means = {name: pooled(positions, name) for name in ("accuracy", *BELIEF_FIGURES) if name in positions[0]}
        means["reveal_accuracy"] = means.pop("accuracy")
        part = {"stream": planned.stream, "first": after + 1, "length": length, "reveals": reveals}
        yield _test(planned, shared | part | means)


def pooled(positions: Sequence[dict[str, Any]], figure: str) -> float:
    """Returns the figure's mean over all reveals at these entries of `by_position`."""
    return sum(each[figure] * each["reveals"] for each in positions) / sum(each["reveals"] for each in positions)
