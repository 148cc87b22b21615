"""Scores a model on generated traces of several lengths, with no corpus."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.conformance import require_sound_task
from ...dataset_scripts.task import AnySettings, stream_traces, task_of
from ...errors import InputError
from ...progress import progress
from ...records import Sweep, Test
from ...settings.validation import require_whole
from ...storage.files import require_absent
from ..reports.plots import plot_sweep
from .causality import require_causal
from .prompts import example_length
from .scores import Asking, mixer_checks, own_settings, tally


def sweep_lengths(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    lengths: Sequence[int],
    settings: AnySettings = None,
    *,
    traces: int = 100,
    output_file: str | os.PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Sweep:
    """Returns the scores on blind traces of each length. They are the first rows of a corpus's `test_blind_` splits.

    Args:
        model, tokenizer: any causal LM and its tokenizer, as `load_model` gives them.
        lengths: from 0, at which there is only the opening to recall. One beyond the model's context is left out.
        settings: those of any task. By default they are those that the model was trained on, or else S5 swaps.
        traces: how many of each length.
        output_file: a PNG, for a plot of the scores.
        overwrite: replace that file if it exists.
        options: `raw`, `choices`, `num_fewshot` and `chat_template`, as for `score`. The examples are generated too.
    """
    require_whole("traces", traces, 1, 10**6)
    if output_file:
        require_absent(Path(output_file), ".png", overwrite)
    settings = own_settings(model) if settings is None else settings
    task, asking = task_of(settings), Asking(**options, skip_too_long=True)
    if task.probabilistic:
        raise InputError("a blind trace of this task has no certain answer; score a corpus of it instead")
    require_sound_task(settings)
    planned = task.tests(settings, sorted(set(lengths)))
    checks = mixer_checks(model)
    require_causal(model)

    tests, notes = [], set()
    for split, each, _ in progress(planned, "Lengths", "length"):
        tested, examples = stream_traces(each, split=split), stream_traces(task.blind(each, example_length(lengths)))
        total = tally(model, tokenizer, itertools.islice(tested, traces), asking, examples=examples)
        if total.totals["skipped"]:  # the traces that fit are the shorter ones, which would flatter the model
            notes.add(f"Length {each.length} is left out, since it is beyond the model's context.")
            continue
        scores: dict[str, Any] = dict(total.scores())
        notes.update(f"At length {each.length}: {note}" for note in scores.pop("notes"))
        del scores["by_position"]
        tests.append(cast(Test, {"split": split, "length": each.length} | scores))
    if not tests:
        raise InputError("every length is beyond the model's context")
    sweep = Sweep(model=model.name_or_path, config=task.config_name(settings), tests=tests, notes=sorted(notes))
    if checks:
        sweep["mixer_checks"] = checks
    if output_file:
        plot_sweep(sweep, Path(output_file))
    return sweep
