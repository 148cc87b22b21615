"""One try: an ordinary run that doubles its steps while it improves, and is tested if validation chooses it."""

import functools
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...dataset_scripts.task import AnySettings, generate_trace, task_of
from ...dataset_scripts.trace import Trace
from ...errors import NotFinite
from ...eval.scoring.scores import mixer_checks
from ..folder.checkpoints import Checkpoints
from ..loop import machine
from ..loop.run import Run, open_run
from ..recipe import Recipe
from . import rule
from .records import Plan, Score, Try

VALIDATION_TRACES, CHOOSING_TRACES = 128, 512  # the second, at the target, once the first have come close
CLOSE = 0.97
TEST_TRACES, CONFIRMING_TRACES = 300, 1000  # the second at the target
PATIENT_ROUNDS = 3  # a try that has not learnt the short case gets this many, whether or not it improves


def make_try(recipe: Recipe, plan: Plan, index: int, precision: str, device: str) -> Try:
    """Trains and scores one try, on one thread.

    Args:
        recipe: that of its first round.
        plan: what that recipe was made from.
        index: its place among the rung's tries, which gives it test traces of its own.
        precision, device: as for `train`.
    """
    started = time.perf_counter()
    with (
        open_run(recipe, device=device, mixed_precision=precision, num_threads=1) as run,
        tempfile.TemporaryDirectory(prefix="statetrack-probe-") as folder,
    ):
        steps, validation, ended = _train_in_rounds(run, Checkpoints(Path(folder)), plan["most_steps"])
        test = []
        if ended == "chosen":
            mixer_checks(run.whole_model())  # again, since training may have opened a leak that was shut at first
            test = _test(run, index)
        return Try(
            plan=plan,
            steps=steps,
            validation=validation,
            test=test,
            ended=ended,
            parameters=run.whole_model().num_parameters(),
            seconds=round(time.perf_counter() - started, 1),
            hardware=machine.hardware(run.accelerator),
            versions=machine.versions(),
        )


def _train_in_rounds(run: Run, checkpoints: Checkpoints, most_steps: int) -> tuple[int, list[Score], Any]:
    """Returns the steps of the last whole round, its validation scores, and why there was no other.

    A round ends with the learning rate at zero, since a score at a high rate is mostly noise. The next goes back to
    where that fall began. So the model after any round is the one that an ordinary run of so many steps trains.
    """
    steps, before, rounds = 0, list[Score](), 0
    while True:
        budget = run.recipe.max_train_steps
        try:
            run.fit(int(budget * (1 - run.recipe.cooldown)))
            checkpoints.save(run)
            run.fit(budget)
        except NotFinite:
            return steps, before, "diverged"
        steps, now, rounds = budget, _validate(run), rounds + 1
        if rule.holds(now):
            return steps, now, "chosen"
        patient = rounds == 1 or (rounds < PATIENT_ROUNDS and not rule.learnt_short_case(now))
        if rule.has_shortcut(now):
            return steps, now, "shortcut"
        if not (patient or rule.is_improving(before, now)):
            return steps, now, "stalled"
        if 2 * steps > most_steps:
            return steps, now, "out of steps"
        checkpoints.load(run)
        run.recipe, before = replace(run.recipe, max_train_steps=2 * steps), now


def _validate(run: Run) -> list[Score]:
    scores = {length: _score(run, "probe_validation", length, VALIDATION_TRACES) for length in rule.VALIDATION_LENGTHS}
    if (target := scores[rule.TARGET]) and target["accuracy"] >= CLOSE:
        scores[rule.TARGET] = _score(run, "probe_validation", rule.TARGET, CHOOSING_TRACES)
    return [score for score in scores.values() if score]


def _test(run: Run, index: int) -> list[Score]:
    scores: list[Score] = []
    for length in (*rule.VALIDATION_LENGTHS, *rule.FURTHER_LENGTHS):
        count = CONFIRMING_TRACES if length == rule.TARGET else TEST_TRACES
        if score := _score(run, f"probe_test_{index}", length, count):
            scores.append(score)
        if length >= rule.TARGET and rule.accuracy_at(scores, length) < rule.HELD:
            break
    return scores


def _score(run: Run, split: str, length: int, count: int) -> Score | None:
    """Scores blind traces of that length. Returns None if the logits are not finite."""
    settings = run.source.test_settings
    trace_at = functools.partial(_trace, task_of(settings).blind(settings, length), f"{split}_{length}")
    try:
        scores = run.score(count, trace_at)
    except NotFinite:
        return None
    return scores and Score(
        length=length,
        traces=scores["traces"],
        accuracy=scores["reveal_accuracy"],
        interval=[round(end, 4) for end in scores["interval"]],
        chance=round(scores["chance"], 4),
    )


@functools.lru_cache(maxsize=2048)  # every round validates on the same ones
def _trace(settings: AnySettings, split: str, index: int) -> Trace:
    return generate_trace(settings, split=split, index=index)
