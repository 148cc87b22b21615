"""Tests a run's model, and writes it out with its results, plot and card."""

import logging
import shutil
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.task import task_of
from ...dataset_scripts.trained_on import rewrite_for
from ...eval.reports.plots import plot_run
from ...eval.scoring.scores import trained_on
from ...eval.standing import WARNINGS, standing
from ...model_cards.cards import model_card, with_verdict
from ...model_cards.edits import updated
from ...model_cards.privacy import public_card, public_results
from ...modeling import users_mixers
from ...modeling.architectures import ARCHITECTURES
from ...modeling.backbone import CausalLM
from ...modeling.checks.soundness import require_sound
from ...plugins import REGISTERED_BY
from ...records import Example, ModelText, RunResults, Validation
from ...storage.files import file_checksum, folder_name, remove, staged_files, write_json, writing
from ...storage.model_files import CARD, CONFIG, RESULTS
from ...storage.text_files import read_text
from ...storage.upgrades import newest
from ..loop import machine
from ..loop.final_tests import FinalTests
from ..loop.run import Run
from ..loop.sources import Source
from ..recipe import STAGE_TASK_FIELDS, TEST_FIELDS, Recipe
from ..recipe_files import DECIDED_BY_AUTOMATON, DECIDED_BY_DATA, DECIDED_BY_MODEL

logger = logging.getLogger(__name__)
PLOT = "accuracy.png"
DATA_FIELDS = (
    "dataset_name",
    "dataset_config_name",
    "train_file",
    "validation_file",
    "trust_outputs",
    "prompt_field",
    "completion_field",
)


def results_of(run: Run, final_tests: FinalTests, validated: Validation, fingerprint: dict[str, str]) -> RunResults:
    """Runs the final tests, and gathers all that results.json holds but the list of files."""
    model = run.whole_model()
    progress = run.progress
    checks = require_sound(model)  # again, since training may have opened a leak that was shut at first
    tests, spaced_tests = final_tests.run(model, run.tokenizer, run.accelerator)
    longest = run.source.longest(progress) if progress.step else 0
    results: RunResults = {
        "format_version": newest("run"),
        "recipe": run.recipe.as_dict(),
        "fingerprint": fingerprint,
        "steps": progress.step,
        "tokens": progress.tokens,
        "seconds": progress.seconds,
        "hardware": machine.hardware(run.accelerator),
        "finished_curriculum": progress.stage == run.source.stages - 1,
        "longest": longest,
        **validated,
        "tests": tests,
        "spaced_tests": spaced_tests,
        "model_type": model.config.model_type,
        "carries_code": isinstance(model, CausalLM) and not users_mixers(model.config),
        "parameters": model.num_parameters(),
        "trained_on": getattr(model.config, "trained_on", None),
        "versions": machine.versions(),
        "example": example(model, run.tokenizer, run.source),
        "about": model_text(model, run.recipe, run.source, longest),
        "files": [],
    }
    if checks:
        results["mixer_checks"] = checks
    if progress.step and not results["finished_curriculum"]:
        logger.warning("The run ended in stage %d of %d.", progress.stage + 1, run.source.stages)
    if warning := WARNINGS.get(standing(results)):
        logger.warning(warning)
    return public_results(results)


def example(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source: Source) -> Example:
    """Returns a prompt for the card's snippet."""
    trace = rewrite_for(source.example(), trained_on(model)).trace
    encode = Encoder(tokenizer)
    start, end = encode(trace).spans[0]
    return Example(prompt=encode.prompt(trace), value=trace.reveals[0].value, tokens=end - start)


def model_text(model: PreTrainedModel, recipe: Recipe, source: Source, longest: int) -> ModelText:
    task = task_of(source.test_settings) if source.test_settings else None
    return ModelText(
        purpose=source.trained_on.purpose(),
        limits=source.trained_on.limits(longest) if recipe.max_train_steps else [],
        corpus=task.corpus_name if task else None,
        probabilistic=bool(task and task.probabilistic),
        own_mixers=users_mixers(model.config),
        plugins=_plugins(model),
        unused_fields=_unused_fields(recipe, tested=task is not None),
    )


def _plugins(model: PreTrainedModel) -> list[str]:
    lms = [ARCHITECTURES[name] for name in users_mixers(model.config)]
    if not all(lm in REGISTERED_BY for lm in lms):
        return []
    return list(dict.fromkeys(REGISTERED_BY[lm].name for lm in lms))


def _unused_fields(recipe: Recipe, tested: bool) -> list[str]:
    task = recipe.find_task()
    fields = recipe.as_dict()
    unused = [name for name in STAGE_TASK_FIELDS if name not in task.recipe_fields]
    unused += [
        name for name in (*DATA_FIELDS, "task_settings", "stock_config", "model_name_or_path") if not fields[name]
    ]
    unused += ["automaton"] if fields.get("automaton") is None else DECIDED_BY_AUTOMATON
    if recipe.model_name_or_path:
        unused += DECIDED_BY_MODEL
    if task.has_own_tokenizer:
        unused.append("tokenizer")
    if recipe.stored:
        unused += [*DECIDED_BY_DATA, "advance_at", "max_stage_steps"]
    if not tested:
        unused += [*TEST_FIELDS, "task"]
    return sorted(set(unused))


def write_model(folder: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """Returns the names of the model's files."""
    with writing(folder), staged_files(folder, last=CONFIG) as staging:
        model.save_pretrained(staging)
        tokenizer.save_pretrained(staging)
        return [entry.name for entry in staging.iterdir()]


def write_results(folder: Path, results: RunResults, before: RunResults | None, model_files: list[str]) -> None:
    """`results` gains the list of the run's files. It is written last, and marks the run as finished."""
    card = _card(folder, results, before)
    with staged_files(folder, last=RESULTS) as staging:
        if results["tests"]:
            plot_run(results, staging / PLOT)
        else:
            remove(folder / PLOT)
        (staging / CARD).write_text(card, encoding="utf-8")
        results["files"] = sorted([*model_files, *(entry.name for entry in staging.iterdir())])
        write_json(staging / RESULTS, results)


def _card(folder: Path, results: RunResults, before: RunResults | None) -> str:
    """A card that is there may have been edited. It takes the changes since the results `before`, or is set aside."""
    name = folder_name(folder)
    card = model_card(results, name)
    if not (folder / CARD).is_file() or (own := read_text(folder / CARD)) == card:
        return card
    if before is None:
        aside = shutil.copy(folder / CARD, folder / f"README-{file_checksum(folder / CARD)[:8]}.md")
        logger.warning("The card that was there is now %s.", aside)
        return card
    earlier = public_results(before)
    earlier["about"] = earlier["about"] or results["about"]
    texts = (public_card(own, before), model_card(earlier, name), card)
    return with_verdict(updated(*(with_verdict(text, None) for text in texts)), results.get("verification"))
