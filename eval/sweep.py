"""Scores a model on generated traces of several lengths, with no corpus."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.conformance import require_sound_task
from ..dataset_scripts.task import AnySettings, task_of
from ..errors import InputError
from ..records import Sweep
from ..settings.validation import require_whole
from ..storage.files import require_absent
from .generation.server import Server
from .predictions import writing_predictions
from .reports.plots import plot_sweep
from .scoring.lengths import score_lengths
from .scoring.scores import Asking, own_settings, ready


def sweep_lengths(
    model: PreTrainedModel | Server,
    tokenizer: PreTrainedTokenizerBase | None,
    lengths: Sequence[int],
    settings: AnySettings = None,
    *,
    traces: int = 100,
    output_file: str | os.PathLike | None = None,
    predictions: str | os.PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Sweep:
    """Returns the scores on blind traces of each length. They are the first rows of a corpus's `test_blind_` splits.

    Args:
        model, tokenizer: any causal LM and its tokenizer, as `load_model` gives them. Or a Server, and None.
        lengths: from 0, at which there is only the opening to recall. One beyond the model's context is left out.
        settings: those of any task. By default they are those that the model was trained on, or else S5 swaps.
        traces: how many of each length.
        output_file: a PNG, for a plot of the scores. A PDF goes beside it.
        predictions: a .jsonl file, which gets a line for each trace.
        overwrite: replace those files if they exist.
        options: `raw`, `choices`, `num_fewshot`, `chat_template`, `generate` and `max_new_tokens`, as for `score`. The
            examples are generated too.
    """
    require_whole("traces", traces, 1, 10**6)
    if output_file:
        plot_files(output_file, overwrite)
    settings = own_settings(model) if settings is None else settings
    task = task_of(settings)
    asking = Asking(**options)
    require_blind_answers(settings)
    planned = task.tests(settings, sorted(set(lengths)))
    name = model.name if isinstance(model, Server) else model.name_or_path

    with ready(model) as (subject, checks), writing_predictions(predictions, overwrite) as lines:
        tests, left_out, notes = score_lengths(subject, tokenizer, planned, traces, asking, lines=lines)
        if not tests:
            raise InputError(" ".join(["no length has a score.", *left_out]))
        sweep = Sweep(model=name, config=task.config_name(settings), tests=tests, notes=notes + left_out)
        if checks:
            sweep["mixer_checks"] = checks
        if output_file:
            plot_sweep(sweep, plot_files(output_file, overwrite))
    return sweep


def require_blind_answers(settings: AnySettings) -> None:
    if task_of(settings).probabilistic:
        raise InputError("a blind trace of this task has no certain answer; score a corpus of it instead")
    require_sound_task(settings)


def plot_files(png: str | os.PathLike, overwrite: bool) -> list[Path]:
    """Returns the PNG and the PDF beside it, if both may be written."""
    require_absent(Path(png), ".png", overwrite)
    require_absent(pdf := Path(png).with_suffix(".pdf"), ".pdf", overwrite)
    return [Path(png), pdf]
