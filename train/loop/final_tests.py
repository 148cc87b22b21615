"""The tests at the end of a run. Their traces are the same whatever the run's seed."""

import functools
import logging
from dataclasses import replace

from accelerate import Accelerator
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.task import AnySettings, PlannedTest, task_of
from ...errors import InputError
from ...eval.scoring.lengths import score_lengths
from ...records import Test
from ..recipe import Recipe

logger = logging.getLogger(__name__)


class FinalTests:
    """They are planned before training, so that one that cannot be made is refused first."""

    def __init__(self, settings: AnySettings | None, recipe: Recipe) -> None:
        """`settings` make traces like those in training. Without any, there is no test."""
        self.recipe = recipe
        self.lengths = sorted(set(recipe.test_lengths))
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

    def run(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, accelerator: Accelerator
    ) -> tuple[list[Test], list[Test]]:
        """Returns the main tests and the spaced ones."""
        test = functools.partial(
            score_lengths, model, tokenizer, accelerator=accelerator, quiet=not accelerator.is_main_process
        )
        main = test(self.main, self.recipe.test_traces, parts=self.lengths, floor=self.recipe.test_floor)
        spaced = test(self.spaced, self.recipe.test_traces)
        warnings = [note for note in main.notes + spaced.notes if "Warning: " in note]
        for warning in main.left_out + spaced.left_out + warnings:
            logger.warning(warning)
        return main.tests, spaced.tests
