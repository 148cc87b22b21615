"""Reads a recipe's stored traces, divides them into training and validation, and tells when they have changed."""

import bisect
import hashlib
import logging
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from ...dataset_scripts.readers.sources import MissingSplit, is_corpus, read_traces
from ...dataset_scripts.task import generate_trace
from ...dataset_scripts.tasks.built_in import trained_on_stored
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import TrainedOn, TrainedOnText, rewrite_for
from ...plurals import counted
from ...progress import progress
from ..recipe import Recipe

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
HELD_OUT = 20  # without validation data, one trace in so many serves as that
CHECKED_TRACES = 32  # of a user's task, to tell whether its code has changed


def read_split(recipe: Recipe, data: str, split: str, config: str | None = None) -> list[Trace]:
    """Reads that split of a corpus, or the whole of anything else."""
    traces = read_traces(
        data,
        config=config,
        split=split if is_corpus(data) else None,
        automaton=recipe.load_automaton(),
        trust_outputs=recipe.trust_outputs,
        prompt_field=recipe.prompt_field,
        completion_field=recipe.completion_field,
    )
    return list(progress(traces, "Reading", "trace"))


def checksum(traces: Iterable[Trace], *, marks: bool = False) -> str:
    """Hashes the texts. `marks` adds where their answers are, for text that does not itself decide that."""
    found = hashlib.sha256()
    for trace in traces:
        found.update(trace.text.encode(errors="surrogatepass"))
        if marks:
            found.update(repr([(reveal.start, reveal.end) for reveal in trace.reveals]).encode())
    return found.hexdigest()


def generated_checksum(recipe: Recipe) -> str:
    """Stands for all that decides generated traces, and is not in the recipe: an automaton, or a user's code."""
    if recipe.find_task().source_file:
        settings = recipe.stage_settings(-1)[0]
        kinds = [replace(settings, length=length, spacing=spacing) for length, spacing in ((4, 1), (32, 4), (16, None))]
        traces = (generate_trace(kind, split="check", index=index) for kind in kinds for index in range(CHECKED_TRACES))
        return checksum(traces, marks=True)
    automaton = getattr(recipe.stage_settings(-1)[0], "automaton", None)
    return automaton.checksum if automaton else "generated"


class StoredData:
    """A recipe's traces for training, and others for validation: none that training sees, and none twice.

    A run goes on with the training traces that it began with. So `held_out_by` says what stays out of training with
    a held-out trace: each of the same "content", or each of the same "text", or only the one at that "position".
    """

    def __init__(self, recipe: Recipe, held_out_by: str = "content") -> None:
        assert recipe.stored
        traces = read_split(recipe, recipe.stored, "train", recipe.dataset_config_name)
        self.whole_checksum = checksum(traces, marks=True)
        self.automaton = getattr(traces[0], "automaton", None)
        self.trained_on = trained_on_stored(traces, recipe.stage_settings(0)[0])
        self.training = _as_shown(traces, self.trained_on)
        if any(shown.text != trace.text for shown, trace in zip(self.training, traces, strict=True)):
            logger.info("The traces were rewritten in one standard form.")

        self.validation = given_validation(recipe, self.trained_on, held_out_by, self.training)
        if not self.validation and (held_out_by == "content" or not _validation_traces(recipe)):
            held, left_out = _held_out(self.training, recipe.validation_traces, held_out_by)
            self.training = [trace for index, trace in enumerate(self.training) if index not in left_out]
            self.validation = _unseen([traces[index] for index in held], self.trained_on, self.training)
            if held:
                logger.info("There is no other validation data. Holding out %s.", counted(len(held), "trace"))
        self.checksum = checksum(self.training, marks=isinstance(self.trained_on, TrainedOnText))


def given_validation(recipe: Recipe, trained_on: TrainedOn, held_out_by: str, training: list[Trace]) -> list[Trace]:
    """Returns a sample of the recipe's validation file, or of its corpus's split. It is empty if there is neither."""
    traces = _unseen(_validation_traces(recipe), trained_on, training)
    count = recipe.validation_traces
    return traces[:count] if held_out_by == "position" else _spread(sorted(traces, key=_size_then_chance), count)


def _unseen(traces: list[Trace], trained_on: TrainedOn, training: list[Trace]) -> list[Trace]:
    """Returns one copy of each trace that no training trace starts with."""
    seen = sorted(map(_content, training)) if traces else []
    unseen: dict[str, Trace] = {}
    for content, trace in zip(map(_content, _as_shown(traces, trained_on)), traces, strict=True):
        place = bisect.bisect_left(seen, content)
        if place == len(seen) or not seen[place].startswith(content):
            unseen.setdefault(content, trace)
    if dropped := len(traces) - len(unseen):
        logger.warning("Validation leaves out %s that training sees, or that repeat.", counted(dropped, "trace"))
    return list(unseen.values())


def _content(trace: Trace) -> str:
    """Returns what copies have in common: the words up to the last answer, each with one space after it."""
    return " ".join(trace.text[: trace.reveals[-1].end].split()) + " "


def _validation_traces(recipe: Recipe) -> list[Trace]:
    if recipe.validation_file:
        return read_split(recipe, recipe.validation_file, "validation")
    if recipe.stored and is_corpus(recipe.stored):
        with suppress(MissingSplit):
            return read_split(recipe, recipe.stored, "validation", recipe.dataset_config_name)
    return []


def _as_shown(traces: Iterable[Trace], trained_on: TrainedOn) -> list[Trace]:
    return [rewrite_for(trained_on.admit(trace), trained_on).trace for trace in traces]


def _held_out(traces: Sequence[Trace], most: int, by: str) -> tuple[list[int], set[int]]:
    """Returns the indices to validate on, of every size of trace, and those to keep from training: their copies too."""
    if by == "position":
        held = list(range(HELD_OUT - 1, len(traces), HELD_OUT))[:most]
        return held, set(held)
    keys = [_content(trace) if by == "content" else trace.text for trace in traces]
    index_of = {key: index for index, key in enumerate(keys)}
    by_size = sorted(index_of.values(), key=lambda index: _size_then_chance(traces[index]))
    held = _spread(by_size, min(len(by_size) // HELD_OUT, most))
    held_keys = {keys[index] for index in held}
    return held, {index for index, key in enumerate(keys) if key in held_keys}


def _size_then_chance(trace: Trace) -> tuple[int, int]:
    """Traces of one size are mixed, or every twentieth row of a file that alternates two kinds would be of one."""
    return len(trace.text), zlib.crc32(trace.text.encode(errors="surrogatepass"))


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    """Takes the middle one of each of so many equal parts."""
    count = min(count, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]


def data_checksums(recipe: Recipe, training: str | None = None) -> dict[str, str]:
    """Hashes all the data that a recipe names, by its use. `training` saves reading the training data again."""
    if training:
        found = {"train": training}
    elif recipe.stored:
        found = {"train": checksum(read_split(recipe, recipe.stored, "train", recipe.dataset_config_name), marks=True)}
    else:
        found = {"train": generated_checksum(recipe)}
    if validation := _validation_traces(recipe):
        found["validation"] = checksum(validation, marks=True)
    return found
