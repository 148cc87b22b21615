"""Scores a model on generated traces, length by length. Runs, experiments, sweeps and inspections all test this way."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from accelerate import Accelerator
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.task import WINDOW, PlannedTest, generate_trace, task_of
from ...dataset_scripts.trace import Trace
from ...errors import NotFinite
from ...progress import progress
from ...records import Figures, Scores, Test
from ..predictions import Predictions
from .pooling import pooled_tally
from .scores import PLAINLY, Asking, tally
from .tallies import BELIEF_FIGURES, Tally


class Tested(NamedTuple):
    tests: list[Test]  # in the order of the plan, less those that have no score
    left_out: list[str]  # a sentence for each of those, with the cause
    notes: list[str]  # on the scores


def score_lengths(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    plan: Sequence[PlannedTest],
    traces: int,
    asking: Asking = PLAINLY,
    *,
    parts: Collection[int] = (),
    floor: float = 0,
    accelerator: Accelerator | None = None,
    quiet: bool = False,
    lines: Predictions | None = None,
) -> Tested:
    """Scores the first so many traces of each planned test.

    A test has no score if the logits are not finite, or if any of its traces is beyond the model's context: those that
    fit are the shorter ones, which would flatter the model.

    Args:
        asking: how the model is asked. Any examples are generated too.
        parts: the lengths at which a stream is divided. Each part is a test of its own.
        floor: stop after the first test, other than a stream, whose accuracy is below this.
        accelerator: its processes share the traces, and must all make this call.
        quiet: show no progress.
        lines: gets the predictions of each test that has a score.
    """
    asking = replace(asking, skip_too_long=True)

    def tally_of(planned: PlannedTest, indices: range) -> Tally:
        tested, examples = planned_traces(plan, planned, indices, asking.num_fewshot)
        return tally(model, tokenizer, tested, asking, examples, lines)

    found = Tested([], [], [])
    for planned in progress(plan, "Testing", "test", quiet=quiet):
        length = planned.settings.length
        share = functools.partial(tally_of, planned)
        if lines:
            lines.begin(length)
        try:
            total = pooled_tally(accelerator, model, traces, share) if accelerator else share(range(traces))
        except NotFinite:
            found.left_out.append(f"Length {length} is left out, since the model's logits are not finite.")
            continue
        if total.totals["skipped"]:
            found.left_out.append(f"Length {length} is left out, since it is beyond the model's context.")
            continue
        if lines:
            lines.keep()
        scores = total.scores()
        found.notes.extend(f"At length {length}: {note}" for note in scores["notes"])
        if planned.stream:
            found.tests.extend(_parts(planned, scores, sorted({*parts, length})))
            continue
        found.tests.append(_whole(planned, scores))
        if scores["reveal_accuracy"] < floor:
            break
    return found


def planned_traces(
    plan: Sequence[PlannedTest], planned: PlannedTest, indices: range, num_fewshot: int
) -> tuple[Iterator[Trace], Iterator[Trace]]:
    """Returns those traces of one test of the plan, and the examples of each in turn.

    Examples have a short length that is not tested, so that none is the trace that follows it.
    """
    lengths = {each.settings.length for each in plan}
    length = next(length for length in itertools.count(2) if length not in lengths)
    short = functools.partial(task_of(planned.settings).blind, planned.settings, length)
    shots = (index * num_fewshot + shot for index in indices for shot in range(num_fewshot))
    tested = (generate_trace(planned.settings, split=planned.split, index=index) for index in indices)
    return tested, (generate_trace(short(), index=index) for index in shots)


def _test(planned: PlannedTest, figures: dict[str, Any]) -> Test:
    config = task_of(planned.settings).config_name(planned.settings)
    return cast(Test, {"config": config, "split": planned.split, "length": planned.settings.length} | figures)


def _whole(planned: PlannedTest, scores: Scores) -> Test:
    test = _test(planned, {name: value for name, value in scores.items() if name in Figures.__annotations__})
    if planned.settings.spacing is not None:
        test["spacing"] = planned.settings.spacing
    elif (window := task_of(planned.settings).window_accuracy(planned.settings, WINDOW)) is not None:
        test["window_accuracy"] = round(window, 4)
    return test


def _parts(planned: PlannedTest, scores: Scores, lengths: Sequence[int]) -> Iterator[Test]:
    """Each length stands for the reveals since the length before it, so that early ones do not hide a late drift."""
    shared = {name: value for name, value in scores.items() if name in ("traces", "skipped", "chance")}
    for after, length in itertools.pairwise([-1, *lengths]):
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
