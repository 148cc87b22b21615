"""Scores a run's model, and writes it out with its results, plot and card."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import gather_object
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.builder import blind_split, config_name
from ..dataset_scripts.encoding import Encoder
from ..dataset_scripts.generator import TraceSettings, generate_trace
from ..dataset_scripts.presentation import Form
from ..dataset_scripts.traces import Trace
from ..errors import NotFinite
from ..eval.greedy import context_length
from ..eval.plots import plot_lengths
from ..eval.scoring import Tally, tally
from ..files import folder_name, staged_files, write_json
from ..model_cards.cards import model_card
from ..modeling.bundle import auto_map
from .recipe import Recipe
from .run_folder import RESULTS

logger = logging.getLogger(__name__)
PLOT = "accuracy.png"
LEARNT = 0.9  # the accuracy on short, dense traces below which a model is undertrained
PACKAGES = ("statetrack", "torch", "transformers", "accelerate")


def pooled_scores(
    accelerator: Accelerator,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    count: int,
    trace_at: Callable[[int], Trace],
) -> dict[str, Any] | None:
    """Each process scores its share of the traces. None if none of them fits in the model's context.

    If any process meets logits that are not finite, all raise NotFinite.
    """
    share = map(trace_at, range(accelerator.process_index, count, accelerator.num_processes))
    try:
        own = tally(model, tokenizer, share, skip_too_long=True)
    except NotFinite:
        own = None
    if None in (tallies := gather_object([own])):
        raise NotFinite("the model's logits are not finite")
    total = sum(tallies, Tally())
    return total.scores() if total.totals["reveals"] else None


def is_undertrained(validation: dict[str, float]) -> bool:
    """Stored data has no short set, and is judged by its own."""
    return validation.get("validation_short", validation.get("validation", 0.0)) < LEARNT


def _test_settings(form: Form, **changes: Any) -> TraceSettings:
    commands = "permutations" if form.permutations else "swaps"
    return TraceSettings(form.variables, commands, digits=form.digits, repeats=form.repeats, **changes)


def blind_tests(
    accelerator: Accelerator, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, recipe: Recipe, form: Form
) -> Iterator[dict[str, Any]]:
    """On the rows of the corpus's blind splits, whatever the run's seed."""
    quiet = None if accelerator.is_main_process else True
    for length in tqdm(sorted(set(recipe.test_lengths)), desc="Testing", unit="length", leave=False, disable=quiet):
        split, settings = blind_split(_test_settings(form), length)

        def trace_at(index: int, split: str = split, settings: TraceSettings = settings) -> Trace:
            return generate_trace(settings, split=split, index=index)

        try:
            scores = pooled_scores(accelerator, model, tokenizer, recipe.test_traces, trace_at)
        except NotFinite as error:
            logger.warning("No score at length %d: %s.", length, error)
            continue
        if scores:
            del scores["by_position"], scores["notes"]
            yield {"config": config_name(settings), "split": split, "length": length} | scores
        else:
            logger.warning("Not tested at length %d: it is beyond the context of %d.", length, context_length(model))


def describe(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, form: Form) -> dict[str, Any]:
    trace = generate_trace(_test_settings(form, length=3, spacing=None), split="example")
    encoded = Encoder(tokenizer)(trace)
    (start, end), reveal = encoded.spans[0], trace.reveals[0]
    # The space before the value stays out of the prompt if the value's token includes it.
    joined = not tokenizer.decode(encoded.ids[:start]).endswith(" ")
    return {
        "model_type": model.config.model_type,
        "carries_code": bool(auto_map(type(model.config))),
        "parameters": model.num_parameters(),
        "trained_on": asdict(form),
        "versions": {package: version(package) for package in PACKAGES},
        "example": {"prompt": trace.text[: reveal.start - joined], "value": reveal.value, "tokens": end - start},
    }


def write_results(
    folder: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, results: dict[str, Any]
) -> None:
    """`results` gains the list of the model's files. It is written last, and marks the run as finished."""
    with staged_files(folder, last=RESULTS) as staging:
        model.save_pretrained(staging)
        tokenizer.save_pretrained(staging)
        if results["tests"]:
            plot_lengths(results["tests"], results["longest"], staging / PLOT)
        (staging / "README.md").write_text(model_card(results, folder_name(folder)), encoding="utf-8")
        results["files"] = sorted(entry.name for entry in staging.iterdir())
        write_json(staging / RESULTS, results)
