"""Where training traces come from. A step's traces depend only on the recipe and the run's progress."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from ...dataset_scripts.conformance import require_sound_task
from ...dataset_scripts.draws import rng_for
from ...dataset_scripts.encoding import Encoded, Encoder
from ...dataset_scripts.task import AnySettings, generate_trace, stream_traces
from ...dataset_scripts.trace import Trace
from ..curriculum import Progress
from ..recipe import Recipe
from .stored_data import StoredData, generated_checksum, given_validation

SIZED_AT = 1024  # commands; a longer trace's size is estimated from one of this length


class Generated:
    """Fresh traces at every step, through a curriculum."""

    def __init__(self, recipe: Recipe, encode: Encoder, held_out_by: str = "content") -> None:
        self.recipe = recipe
        self.encode = encode
        self.held_out_by = held_out_by
        self.task = recipe.find_task()
        self._stages = [recipe.stage_settings(index) for index in range(len(recipe.curriculum))]
        self.stages = len(self._stages)
        # The last stage's longest traces, with its densest reveals.
        self._final = min(self._stages[-1], key=lambda each: (-each.length, each.spacing or each.length))
        require_sound_task(self._final)
        self.trained_on = self.task.trained_on(self._final)
        self.test_settings = self.task.for_tests(self._final)
        self.checksum = self.whole_checksum = generated_checksum(recipe)
        self._tokens = functools.cache(self._typical_tokens)
        self.most_tokens = max(self._estimated_tokens(settings) for stage in self._stages for settings in stage)

    def _typical_tokens(self, settings: AnySettings) -> int:
        count = self.task.size_samples
        samples = itertools.islice(stream_traces(self.task.evenly_spaced(settings), split="probe"), count)
        return sum(len(self.encode(trace).ids) for trace in samples) // count

    def _estimated_tokens(self, settings: AnySettings) -> int:
        """Is quick at any length, so that a trace that cannot fit is refused before one is made."""
        if settings.length <= SIZED_AT:
            return self._tokens(settings)
        return self._tokens(replace(settings, length=SIZED_AT)) * settings.length // SIZED_AT

    def longest(self, progress: Progress) -> int:
        """Returns the greatest length that the run has reached, which in its latest stage may not be the stage's."""
        reached = [*self._stages[: progress.stage], self._stages[progress.stage][: progress.stage_steps]]
        return max((settings.length for stage in reached for settings in stage), default=0)

    def _settings(self, progress: Progress) -> AnySettings:
        choices = self._stages[progress.stage]
        return choices[progress.stage_steps % len(choices)]

    def batch_size(self, progress: Progress) -> int:
        return max(round(self.recipe.tokens_per_step / self._tokens(self._settings(progress))), 1)

    def row(self, progress: Progress, index: int) -> Encoded:
        return self.task.encoded(self._settings(progress), rng_for(self.recipe.seed, "train", index), self.encode)

    def validation(self) -> dict[str, list[Trace]]:
        if given := given_validation(self.recipe, self.trained_on, self.held_out_by, []):
            return {"validation": given}
        sets = self.task.validation_sets(self._final)
        count = self.recipe.validation_traces
        return {split: list(itertools.islice(stream_traces(each, split=split), count)) for split, each in sets.items()}

    def example(self) -> Trace:
        return generate_trace(replace(self.test_settings, length=3, spacing=None), split="example")


class Stored:
    """A corpus or a user's file, shuffled anew in each epoch. Its tokens are held in memory."""

    stages = 1

    def __init__(self, recipe: Recipe, encode: Encoder, held_out_by: str = "content") -> None:
        data = StoredData(recipe, held_out_by)
        self.recipe = recipe
        self.held_out_by = held_out_by
        self.trained_on = data.trained_on
        self.checksum = data.checksum
        self.whole_checksum = data.whole_checksum  # with the traces that are held out
        self.test_settings = self.trained_on.settings(data.automaton)
        self._validation = data.validation
        self._shortest = min(data.training, key=lambda trace: len(trace.text))
        self._longest = max(trace.reveals[-1].commands for trace in data.training)
        self._rows = [_compact(encode(trace)) for trace in data.training]
        sizes = [len(ids) for ids, *_ in self._rows]
        self.most_tokens = max(sizes)
        self._mean_tokens = sum(sizes) / len(sizes)
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def _shuffle(self, epoch: int) -> np.ndarray:
        # RandomState, since its stream is frozen across NumPy's versions.
        return np.random.RandomState([self.recipe.seed, epoch]).permutation(len(self._rows))

    def longest(self, progress: Progress) -> int:
        return self._longest

    def batch_size(self, progress: Progress) -> int:
        return max(round(self.recipe.tokens_per_step / self._mean_tokens), 1)

    def row(self, progress: Progress, index: int) -> Encoded:
        epoch, position = divmod(index, len(self._rows))
        return Encoded(*(part.tolist() for part in self._rows[self._order(epoch)[position]]))

    def validation(self) -> dict[str, list[Trace]]:
        return {"validation": self._validation} if self._validation else {}

    def example(self) -> Trace:
        if self.test_settings is None:
            return self._shortest
        return generate_trace(replace(self.test_settings, length=3, spacing=None), split="example")


def _compact(encoded: Encoded) -> list[np.ndarray]:
    return [np.array(part, dtype=np.int32) for part in (encoded.ids, encoded.spans, encoded.labels) if part]


Source = Generated | Stored
