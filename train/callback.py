"""Logs blind accuracy by length while a Trainer of transformers trains someone's own model."""

import copy
import logging
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase, Trainer, TrainerCallback

from ..dataset_scripts.task import AnySettings, PlannedTest, as_settings, task_of
from ..errors import InputError
from ..eval.scoring.causality import require_causal
from ..eval.scoring.lengths import score_lengths
from ..eval.scoring.scores import Asking, own_settings
from ..eval.sweep import require_blind_answers
from ..settings.validation import require_whole

logger = logging.getLogger(__name__)


class BlindAccuracyCallback(TrainerCallback):
    """Logs `blind_accuracy_8` and so on, at the start, now and then, and at the end. Training goes as it would without.

    The figures go wherever the trainer's own do. They are of validation traces, so the test traces stay unseen.

    Args:
        trainer: a Trainer, or one of TRL's. Hand the callback to its `add_callback`.
        lengths: of the blind traces.
        task: a task's name, or its settings. By default it is the model's own, or else S5 swaps.
        traces: how many of each length.
        every: the steps between two scorings. By default they are the trainer's `logging_steps`.
        tokenizer: by default the trainer's `processing_class`.
        options: `raw`, `choices`, `num_fewshot`, `chat_template`, `generate` and `max_new_tokens`, as for `score`.
    """

    def __init__(
        self,
        trainer: Trainer,
        lengths: Sequence[int],
        task: str | AnySettings = None,
        *,
        traces: int = 100,
        every: int | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **options: Any,
    ) -> None:
        require_whole("traces", traces, 1, 10**6)
        require_whole("every", 1 if every is None else every, 1, 10**12)
        tokenizer = trainer.processing_class if tokenizer is None else tokenizer
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise InputError("the trainer's processing_class is no tokenizer, so pass one as `tokenizer`")
        settings = own_settings(trainer.model) if task is None else as_settings(task)
        with _same_random_state():
            require_blind_answers(settings)
            require_causal(trainer.model)
        self.trainer = trainer
        self.tokenizer = copy.deepcopy(tokenizer)  # a call resets its padding and truncation, which are saved with it
        self.plan = [
            PlannedTest(f"validation_blind_{length}", task_of(settings).blind(settings, length))
            for length in sorted(set(lengths))
        ]
        self.traces = traces
        self.every = every
        self.asking = Asking(**options)

    def on_step_begin(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        if state.global_step == 0:
            self._log(args, state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        every = self.every or state.logging_steps
        if control.should_training_stop or (every and state.global_step % every == 0):
            self._log(args, state, control)

    def _log(self, args: Any, state: Any, control: Any) -> None:
        trainer = self.trainer
        with _same_random_state():
            tested = score_lengths(
                trainer.model,
                self.tokenizer,
                self.plan,
                self.traces,
                self.asking,
                accelerator=trainer.accelerator,
                quiet=True,
            )
        for cause in tested.left_out:
            logger.warning(cause)
        logs = {"epoch": state.epoch}
        for test in tested.tests:
            logs[f"blind_accuracy_{test['length']}"] = test["reveal_accuracy"]
            if "choice_accuracy" in test:
                logs[f"blind_choice_accuracy_{test['length']}"] = test["choice_accuracy"]
        # Not through `trainer.log`, which would cancel this step's own log, and clear TRL's running means.
        state.log_history.append(logs | {"step": state.global_step})
        trainer.callback_handler.call_event("on_log", args, state, control, logs=logs)


@contextmanager
def _same_random_state() -> Iterator[None]:
    """A model or a task may draw random numbers even while it is scored."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
