"""Scores a run's model, and writes it out with its results, plot and card."""

from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import gather_object
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.encoding import Encoder
from ..dataset_scripts.generator import Settings, generate_trace
from ..dataset_scripts.presentation import Form, present
from ..dataset_scripts.traces import Trace
from ..errors import NotFinite
from ..eval.plots import plot_run
from ..eval.scoring import tally
from ..eval.tallies import Tally
from ..files import folder_name, staged_files, write_json
from ..model_cards.cards import model_card
from ..modeling.bundle import auto_map
from .run_folder import RESULTS

PLOT = "accuracy.png"
# A model is undertrained if, on short traces with dense reveals, its accuracy is below this; or, where they are
# probabilistic, if it has removed less than this share of the excess log-loss of guessing.
LEARNT = 0.9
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


def validation_figures(validation: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """From the scores of each set. Stored data has no short set, and is judged by its own."""
    short = validation.get("validation_short") or validation.get("validation") or {}
    figures = {"validation": {name: scores["reveal_accuracy"] for name, scores in validation.items()}}
    if "excess_log_loss" in short:
        excess = {name: each["excess_log_loss"] for name, each in validation.items() if "excess_log_loss" in each}
        learnt = short["excess_log_loss"] <= (1 - LEARNT) * short["chance_excess_log_loss"]
        return figures | {"validation_excess": excess, "undertrained": not learnt}
    return figures | {"undertrained": short.get("reveal_accuracy", 0) < LEARNT * short.get("filter_accuracy", 1)}


def describe(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, form: Form, settings: Settings
) -> dict[str, Any]:
    trace = present(generate_trace(replace(settings, length=3, spacing=None), split="example"), form).trace
    encoded = Encoder(tokenizer)(trace)
    (start, end), reveal = encoded.spans[0], trace.reveals[0]
    # The space before the value stays out of the prompt if the value's token includes it.
    joined = not tokenizer.decode(encoded.ids[:start]).endswith(" ")
    prompt = trace.text if form.problem else trace.text[: reveal.start - joined]
    return {
        "model_type": model.config.model_type,
        "carries_code": bool(auto_map(type(model.config))),
        "parameters": model.num_parameters(),
        "trained_on": asdict(form),
        "versions": {package: version(package) for package in PACKAGES},
        "example": {"prompt": prompt, "value": reveal.value, "tokens": end - start},
    }


def write_results(
    folder: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, results: dict[str, Any]
) -> None:
    """`results` gains the list of the model's files. It is written last, and marks the run as finished."""
    with staged_files(folder, last=RESULTS) as staging:
        model.save_pretrained(staging)
        tokenizer.save_pretrained(staging)
        if results["tests"]:
            plot_run(results, staging / PLOT)
        (staging / "README.md").write_text(model_card(results, folder_name(folder)), encoding="utf-8")
        results["files"] = sorted(entry.name for entry in staging.iterdir())
        write_json(staging / RESULTS, results)
