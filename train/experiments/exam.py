"""Measures what a verdict needs: a trained model's scores, and what can be scored without tracking."""

import functools
import itertools
from dataclasses import dataclass, replace

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.baselines import Baselines
from ...dataset_scripts.lookups import best_lookup
from ...dataset_scripts.task import AnySettings, PlannedTest, generate_trace, stream_traces, task_of
from ...dataset_scripts.trace import Trace
from ...errors import NotFinite
from ...eval.scoring.lengths import score_lengths
from ...eval.scoring.scores import Asking, tally
from ...records import Test
from .verdict import LEAST_TRACES, WINDOW, Score, is_confirmed, is_ruled_out

LOOKS = (250, LEAST_TRACES, 4000, 16_000)  # a score that is still borderline gets the next number of traces


@dataclass(frozen=True)
class Exam:
    """A trained model, and the task on whose blind traces it is scored."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    settings: AnySettings

    def score(self, split: str, length: int, traces: int) -> Score | None:
        plan = [PlannedTest(f"{split}_{length}", task_of(self.settings).blind(self.settings, length))]
        tests = score_lengths(self.model, self.tokenizer, plan, traces, quiet=True).tests
        return score_of(tests[0]) if tests else None

    def settled_score(self, split: str, length: int) -> Score | None:
        """Scores as many traces as it takes to tell which side of the bar the model is on, up to a limit."""
        for traces in LOOKS:
            score = self.score(split, length, traces)
            if score is None or is_ruled_out(score) or is_confirmed(score):
                break
        return score

    def window(self, length: int) -> float | None:
        """Returns the accuracy of the best guess from the last steps alone.

        Where the task cannot compute that, the model is given traces whose early steps come from other traces. If it
        still gives the original answers, they did not depend on those steps.
        """
        if (known := known_window(self.settings, length)) is not None:
            return known
        blind = task_of(self.settings).blind(self.settings, length)
        traces = (generate_trace(blind, split="window", index=index) for index in range(LEAST_TRACES + 1))
        spliced = (_spliced(early, late, length) for early, late in itertools.pairwise(traces))
        try:
            total = tally(self.model, self.tokenizer, spliced, Asking(raw=True, skip_too_long=True))
        except NotFinite:
            return None
        return None if total.totals["skipped"] else total.scores()["reveal_accuracy"]


def score_of(test: Test) -> Score:
    score = Score(
        length=test["length"], traces=test["traces"], accuracy=test["reveal_accuracy"], interval=test["interval"]
    )
    if "chance" in test:
        score["chance"] = round(test["chance"], 4)
    return score


@functools.cache
def best_guess(settings: AnySettings, length: int) -> float:
    """Returns the accuracy of the best of chance, the task's shortcuts, and a look-up of how a trace ends."""
    if task_of(settings).deciding_window(settings) is not None:  # however wide it is
        return 1.0
    blind = task_of(settings).blind(settings, length)
    traces = list(itertools.islice(stream_traces(blind, split="guess"), LEAST_TRACES))
    baselines = Baselines()
    for trace in traces:
        baselines.add(trace)
    return max(*baselines.figures().values(), best_lookup(traces))


@functools.cache
def known_window(settings: AnySettings, length: int) -> float | None:
    task = task_of(settings)
    return 1.0 if length <= WINDOW else task.window_accuracy(task.blind(settings, length), WINDOW)


def _spliced(early: Trace, late: Trace, length: int) -> Trace:
    """Returns the last WINDOW steps of `late`, with its answers, after the earlier steps of `early`."""
    opening = early.text[: _window_start(early, length)]
    start = _window_start(late, length)
    shift = len(opening) - start
    reveals = [
        replace(reveal, start=reveal.start + shift, end=reveal.end + shift)
        for reveal in late.reveals
        if reveal.start >= start
    ]
    text = opening + late.text[start:]
    return replace(late, text=text, reveals=reveals) if late.aligned else Trace(text, reveals)


def _window_start(trace: Trace, length: int) -> int:
    """Steps are taken to be of one size. The cut moves back to the start of a line or a word, if one is near."""
    end = trace.reveals[-1].start
    place = end * (length - WINDOW) // length
    near = max(place - 2 * end // length - 1, 0)
    breaks = (trace.text.rfind(separator, near, place) for separator in "\n ")
    return next((found + 1 for found in breaks if found >= 0), place)
