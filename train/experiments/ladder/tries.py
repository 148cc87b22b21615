"""One try: an ordinary run that doubles its steps while it improves, and is tested if validation chooses it."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....dataset_scripts.task import SHORT
from ....errors import NotFinite
from ....eval.scoring.causality import require_causal
from ....eval.scoring.pooling import without_mixed_precision
from ....modeling.checks.soundness import require_sound
from ...folder.checkpoints import Checkpoints
from ...folder.results import write_model
from ...loop import machine
from ...loop.run import Run, open_run
from ..exam import Exam, best_guess, known_window
from ..trial import Trial
from ..verdict import HELD, Evidence, Score, is_ruled_out
from . import rounds
from .records import Ending, Plan, TryRecord
from .rounds import TARGET

VALIDATION_TRACES = 128
CHOOSING_TRACES = 512  # at the target, once the first have come close
CLOSE = 0.97
TEST_TRACES = 300  # at the lengths that do not decide


@dataclass(frozen=True)
class Try(Trial):
    """Its recipe is that of its first round."""

    plan: Plan
    rung: str
    number: int  # its place among the rung's tries, from 0, which gives it test traces of its own

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"most_steps": self.plan["most_steps"], "number": self.number}

    def run(self, folder: Path, device: str) -> TryRecord:
        started = time.perf_counter()
        precision = self.made_from["mixed_precision"]
        with (
            open_run(
                self.recipe, device=device, mixed_precision=precision, num_threads=1, trust_remote_code=self.trusts
            ) as run,
            tempfile.TemporaryDirectory(prefix="statetrack-probe-") as scratch,
        ):
            exam = Exam(run.whole_model(), run.tokenizer, run.source.test_settings)
            steps, validation, ended = _train_in_rounds(run, Checkpoints(Path(scratch)), exam, self.plan["most_steps"])
            record = TryRecord(
                status="finished",
                plan=self.plan,
                steps=steps,
                validation=validation,
                test=[],
                ended=ended,
                parameters=exam.model.num_parameters(),
                seconds=0,
                hardware=machine.hardware(run.accelerator),
                versions=machine.versions(),
            )
            score = rounds.at(validation, TARGET)
            if score and ended != "diverged" and not is_ruled_out(score):
                require_sound(exam.model)  # again, since training may have opened a leak that was shut at first
                require_causal(exam.model)
                with without_mixed_precision(exam.model):
                    record["test"] = _test(exam, f"probe_test_{self.number}")
                    record["evidence"] = self.evidence(record) | {"window": exam.window(TARGET)}
            if ended != "diverged":
                folder.mkdir(parents=True, exist_ok=True)
                write_model(folder, exam.model, exam.tokenizer)
        record["seconds"] = round(time.perf_counter() - started, 1)
        return record

    def evidence(self, record: TryRecord) -> Evidence:
        if "evidence" in record:
            return record["evidence"]
        settings = self.recipe.test_settings()
        short = rounds.at(record["validation"], SHORT)
        return Evidence(
            length=TARGET,
            trained=rounds.TRAINED,
            pretrained=False,
            short=short["accuracy"] if short else None,
            score=rounds.at(shown_scores(record), TARGET),
            fresh=bool(record["test"]),
            guess=best_guess(settings, TARGET),
            window=known_window(settings, TARGET),
        )


def shown_scores(record: TryRecord) -> list[Score]:
    return record["test"] or record["validation"]


def _train_in_rounds(
    run: Run, checkpoints: Checkpoints, exam: Exam, most_steps: int
) -> tuple[int, list[Score], Ending]:
    """Returns the steps of the last whole round, its validation scores, and why there was no other.

    A round ends with the learning rate at zero, since a score at a high rate is mostly noise. The next goes back to
    where that fall began. So the model after any round is the one that an ordinary run of so many steps trains.
    """
    steps = 0
    scores: list[list[Score]] = []
    while True:
        budget = run.recipe.max_train_steps
        try:
            run.fit(until=int(budget * (1 - run.recipe.cooldown)))
            checkpoints.save(run)
            run.fit(until=budget)
        except NotFinite:
            return steps, scores[-1] if scores else [], "diverged"
        steps = budget
        with without_mixed_precision(exam.model):
            scores.append(_validate(exam))
        if ended := rounds.ending(scores):
            return steps, scores[-1], ended
        if 2 * steps > most_steps:
            return steps, scores[-1], "out of steps"
        checkpoints.load(run)
        run.recipe = replace(run.recipe, max_train_steps=2 * steps)


def _validate(exam: Exam) -> list[Score]:
    scores = {length: exam.score("probe_validation", length, VALIDATION_TRACES) for length in rounds.VALIDATION_LENGTHS}
    if (target := scores[TARGET]) and target["accuracy"] >= CLOSE:
        scores[TARGET] = exam.score("probe_validation", TARGET, CHOOSING_TRACES)
    return [score for score in scores.values() if score]


def _test(exam: Exam, split: str) -> list[Score]:
    scores: list[Score] = []
    for length in rounds.TEST_LENGTHS:
        if score := exam.settled_score(split, length) if length == TARGET else exam.score(split, length, TEST_TRACES):
            scores.append(score)
        if length >= TARGET and rounds.accuracy_at(scores, length) < HELD:
            break
    return scores
