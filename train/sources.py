"""Where training traces come from. A step's traces depend only on the recipe and the run's progress."""

import functools
import hashlib
import itertools
import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from ..dataset_scripts.encoding import Encoded, Encoder
from ..dataset_scripts.generator import Settings, TraceSettings, evenly_spaced, generate_trace, stream_traces
from ..dataset_scripts.pfsa import PfsaSettings
from ..dataset_scripts.presentation import Form, present
from ..dataset_scripts.readers import MissingSplit, is_corpus, read_split
from ..dataset_scripts.traces import Trace
from ..dataset_scripts.words import only_generators
from ..errors import InputError
from .curriculum import Progress
from .recipe import Recipe

logger = logging.getLogger(__name__)
HELD_OUT = 20  # without validation data, every twentieth trace serves as that


class Generated:
    """Fresh traces at every step, through a curriculum."""

    def __init__(self, recipe: Recipe, encode: Encoder) -> None:
        self.recipe, self.encode = recipe, encode
        self.automaton = (automaton := recipe.load_automaton()) and automaton.in_digits
        self.fingerprint = automaton.checksum if automaton else "generated"
        self._stages = [
            list(map(self._with_automaton, recipe.stage_settings(i))) for i in range(len(recipe.curriculum))
        ]
        self.stages = len(self._stages)
        swaps = recipe.commands == "swaps" or recipe.variables == 2
        self.form = Form(recipe.variables, swaps, not swaps, recipe.digits, recipe.repeats)
        if recipe.task == "pfsa":
            probabilities = () if automaton else recipe.swap_probabilities
            self.form = self.form.uncertain(probabilities, not recipe.random_start, automaton)
        if recipe.task == "word_problem":
            self.form = Form.of_words(recipe.problem, recipe.generators and only_generators([], recipe.problem))
        self._tokens = {settings: self._typical_tokens(settings) for stage in self._stages for settings in stage}
        self.most_tokens = max(self._tokens.values())

    def _with_automaton(self, settings: Settings) -> Settings:
        return replace(settings, automaton=self.automaton) if isinstance(settings, PfsaSettings) else settings

    def _typical_tokens(self, settings: Settings) -> int:
        probes = stream_traces(evenly_spaced(settings), split="probe")
        count = 16 if isinstance(settings, PfsaSettings) else 1  # its commands differ in length
        return sum(len(self.encode(trace).ids) for trace in itertools.islice(probes, count)) // count

    def longest(self, stage: int) -> int:
        return max(settings.length for reached in self._stages[: stage + 1] for settings in reached)

    def _settings(self, progress: Progress) -> Settings:
        choices = self._stages[progress.stage]
        return choices[progress.stage_steps % len(choices)]

    def batch_size(self, progress: Progress) -> int:
        return max(round(self.recipe.tokens_per_step / self._tokens[self._settings(progress)]), 1)

    def row(self, progress: Progress, index: int) -> Encoded:
        return self.encode(generate_trace(self._settings(progress), seed=self.recipe.seed, index=index))

    def validation(self) -> dict[str, list[Trace]]:
        """The last stage's longest traces, blind and with its densest reveals; and short ones with dense reveals."""
        dense = min(self._stages[-1], key=lambda settings: (-settings.length, settings.spacing or settings.length))
        dense = replace(dense, period=None) if isinstance(dense, TraceSettings) else dense
        kinds = {"validation": dense, "validation_blind": replace(dense, spacing=None)}
        kinds["validation_short"] = replace(evenly_spaced(dense), length=min(dense.length, 4), spacing=1)
        count = self.recipe.validation_traces
        return {split: list(itertools.islice(stream_traces(kind, split=split), count)) for split, kind in kinds.items()}


class Stored:
    """A corpus or a user's file, shuffled anew in each epoch. Its tokens are held in memory."""

    stages = 1

    def __init__(self, recipe: Recipe, encode: Encoder) -> None:
        self.recipe, self._data = recipe, recipe.dataset_name or recipe.train_file or ""
        self._given = recipe.load_automaton()
        if recipe.task == "word_problem":
            self.form = Form.of_words(recipe.problem, only_generators(self._read("train"), recipe.problem))
        else:
            self.form = Form.of(self._read("train"))
        self._validation = self._given_validation()
        hold_out = not self._validation and not recipe.validation_file

        self._rows: list[list[np.ndarray]] = []
        self._longest, checksum, rewritten = 0, hashlib.sha256(), False
        for number, trace in enumerate(self._read("train"), start=1):
            if number == 1:
                self.automaton = trace.automaton
            if hold_out and number % HELD_OUT == 0 and len(self._validation) < recipe.validation_traces:
                self._validation.append(trace)
                continue
            shown = present(trace, self.form).trace
            encoded = encode(shown)
            self._rows.append([np.array(part, dtype=np.int32) for part in vars(encoded).values() if part])
            self._longest = max(self._longest, trace.reveals[-1].commands)
            checksum.update(shown.text.encode())
            rewritten |= shown.text != trace.text
        if rewritten:
            logger.info("The traces were rewritten in one standard form, with %d variables.", self.form.variables)
        if hold_out and self._validation:
            logger.info("There is no validation data, so %d traces are held out.", len(self._validation))

        self.fingerprint = checksum.hexdigest()
        sizes = [len(ids) for ids, *_ in self._rows]
        self.most_tokens, self._mean_tokens = max(sizes), sum(sizes) / len(sizes)
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def _read(self, split: str) -> Iterable[Trace]:
        traces = read_split(self._data, split, self.recipe.dataset_config_name, self._given)
        return tqdm(traces, desc="Reading", unit="trace", delay=2, leave=False, disable=None)

    def _given_validation(self) -> list[Trace]:
        if self.recipe.validation_file or not is_corpus(self._data):
            return []
        try:
            return list(itertools.islice(self._read("validation"), self.recipe.validation_traces))
        except MissingSplit:
            return []

    def _shuffle(self, epoch: int) -> np.ndarray:
        # RandomState, since its stream is frozen across NumPy's versions.
        return np.random.RandomState([self.recipe.seed, epoch]).permutation(len(self._rows))

    def longest(self, stage: int) -> int:
        return self._longest

    def batch_size(self, progress: Progress) -> int:
        return max(round(self.recipe.tokens_per_step / self._mean_tokens), 1)

    def row(self, progress: Progress, index: int) -> Encoded:
        epoch, position = divmod(index, len(self._rows))
        return Encoded(*(part.tolist() for part in self._rows[self._order(epoch)[position]]))

    def validation(self) -> dict[str, list[Trace]]:
        return {"validation": self._validation} if self._validation else {}


Source = Generated | Stored


def open_source(recipe: Recipe, encode: Encoder, context: int | None) -> tuple[Source, dict[str, list[Trace]]]:
    """The training traces, and the validation traces by name."""
    source = Stored(recipe, encode) if recipe.dataset_name or recipe.train_file else Generated(recipe, encode)
    check_context(source.most_tokens, context)
    if source.form.probabilistic and (recipe.spaced_tests or recipe.test_floor):
        raise InputError("spaced_tests and test_floor would have no effect, since the traces are probabilistic")
    if file := recipe.validation_file:
        traces = read_split(file, "validation", automaton=recipe.load_automaton())
        validation = {"validation": list(itertools.islice(traces, recipe.validation_traces))}
    else:
        validation = source.validation()
    for trace in validation.get("validation", []):
        present(trace, source.form)  # refuses now what could not be scored later
    return source, validation


def check_context(tokens: int, context: int | None) -> None:
    if context and tokens > context:
        raise InputError(f"a training trace has {tokens:,} tokens, but the model's context is {context:,}")
