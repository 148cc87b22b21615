"""Looks for a trace that a causal LM gets wrong, from short ones to long ones, and then makes it shorter."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.draws import pick, rng_for
from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.language import Step
from ...dataset_scripts.task import AnySettings, generate_trace, task_of
from ...dataset_scripts.trace import Trace
from ...progress import progress
from ...records import Hunted, Wrong
from ..scoring.adding import wrong_reveal
from ..scoring.scores import Asking, answered

SPLIT = "verify"
MOST_TRACES = 600  # of one length
CUTS_AT_ONCE = 4


def _periodic(steps: Sequence[Step], rng: random.Random) -> list[Step]:
    """Errors that cancel over random steps add up over repeated ones."""
    period = pick((1, 2, 2, 3, 4, 5), rng.random)
    return list(itertools.islice(itertools.cycle(steps[:period]), len(steps)))


def _few(steps: Sequence[Step], rng: random.Random) -> list[Step]:
    """Much of the state is then left alone for a long time."""
    few = steps[: pick((2, 3), rng.random)]
    return [pick(few, rng.random) for _ in steps]


def _runs(steps: Sequence[Step], rng: random.Random) -> list[Step]:
    """Long runs of one step, between random stretches."""
    changed = list(steps)
    for _ in range(2):
        start, end = sorted(int(rng.random() * (len(steps) + 1)) for _ in range(2))
        changed[start:end] = list(steps[start : start + 1]) * (end - start)
    return changed


PATTERNS: dict[str, Callable[[Sequence[Step], random.Random], list[Step]]] = {
    "periodic": _periodic,
    "few different steps": _few,
    "long runs": _runs,
}


class Failure(NamedTuple):
    trace: Trace  # it ends with the first reveal that is wrong
    wrong: Wrong


class Hunter:
    """Tries one model on one task's traces. `hunted` counts those that it got right."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: AnySettings) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.settings = settings
        self.task = task_of(settings)
        self.language = self.task.language(settings)
        self.patterns = ["random", *(PATTERNS if self.language else ())]
        self.hunted = Hunted(traces=0, longest=0, patterns=self.patterns)
        self._encode = Encoder(tokenizer)

    def hunt(self, max_length: int, max_tokens: int) -> Failure | None:
        """Each length, from 1 and doubling, gets an equal share of the tokens. Those beyond the context are skipped."""
        lengths = sorted({*(2**power for power in range(max_length.bit_length())), max_length})
        for length in progress(lengths, "Hunting", "length"):
            traces = list(self._traces(length, max_tokens // len(lengths)))
            failures, scored = self._failures(traces)
            if failure := self.confirmed(sorted(failures, key=lambda trace: len(trace.text))):
                return failure
            if not scored:
                break
            self.hunted["traces"] += scored - len(failures)
            self.hunted["longest"] = length
        return None

    def confirmed(self, suspects: Iterable[Trace]) -> Failure | None:
        """Returns the first that fails when it is scored alone. Near a tie, the rest of a batch can turn an answer."""
        for suspect in suspects:
            for trace in self._failures([suspect])[0]:
                ((_, shown, reply, _),) = answered(self.model, self.tokenizer, [trace])
                if reply and (said := reply.mistakes[-1]) is not None:
                    return Failure(trace, wrong_reveal(trace, len(trace.reveals) - 1, shown, said))
        return None

    def shrunk(self, failure: Failure, max_tokens: int) -> Failure:
        """Cuts out stretches of steps, from long ones to single ones, wherever the model then still fails."""
        if self.language is None:
            return failure
        size = len(self.language.steps(failure.trace))
        place = 0
        while size and max_tokens > 0:
            steps = self.language.steps(failure.trace)
            if place >= len(steps):
                size //= 2
                place = 0
                continue
            starts = range(place, len(steps), size)[:CUTS_AT_ONCE]
            cuts = (steps[:start] + steps[start + size :] for start in starts)
            traces = [trace for cut in cuts for trace in self.language.with_steps(failure.trace, cut)]
            max_tokens -= self._tokens(traces[0]) * len(traces)
            if shorter := self.confirmed(self._failures(traces)[0]):
                failure = shorter
            else:
                place = starts[-1] + size
        return failure

    def _traces(self, length: int, tokens: int) -> Iterator[Trace]:
        """Yields each pattern in turn. Two traces in three are blind, and the third has dense reveals."""
        blind = self.task.blind(self.settings, length)
        spacings = itertools.cycle((blind, blind, replace(blind, spacing=1)))
        for index, settings, pattern in zip(range(MOST_TRACES), spacings, itertools.cycle(self.patterns)):
            trace = generate_trace(settings, split=f"{SPLIT}-{length}", index=index)
            if self.language and pattern in PATTERNS:
                rng = rng_for(length, SPLIT, index)
                steps = PATTERNS[pattern](self.language.steps(trace), rng)
                trace = pick(self.language.with_steps(trace, steps), rng.random)
            yield trace
            tokens -= self._tokens(trace)
            if tokens <= 0 and index + 1 >= len(self.patterns):
                return

    def _tokens(self, trace: Trace) -> int:
        return len(self._encode(trace).ids)

    def _failures(self, traces: Sequence[Trace]) -> tuple[list[Trace], int]:
        """Returns those that fail, each up to its first wrong reveal, and how many fit in the model's context."""
        failures, scored = [], 0
        for trace, _, reply, _ in answered(self.model, self.tokenizer, traces, Asking(skip_too_long=True)):
            scored += reply is not None
            wrong = [index for index, said in enumerate(reply.mistakes if reply else ()) if said is not None]
            if wrong:
                failures.append(self._up_to(trace, wrong[0]))
        return failures, scored

    def _up_to(self, trace: Trace, reveal: int) -> Trace:
        if reveal == len(trace.reveals) - 1:
            return trace
        if self.language:
            return self.language.up_to(trace, reveal)
        line_end = trace.text.find("\n", trace.reveals[reveal].end) + 1 or len(trace.text)
        end = min(line_end, trace.reveals[reveal + 1].start)
        return replace(trace, text=trace.text[:end], reveals=trace.reveals[: reveal + 1])
