"""Scores a run's model, and writes it out with its results, plot and card."""

from collections.abc import Callable
from pathlib import Path

from accelerate import Accelerator
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.task import task_of
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import rewrite_for
from ...eval.reports.plots import plot_run
from ...eval.scoring.pooling import pooled_tally
from ...eval.scoring.scores import Asking, tally, trained_on
from ...model_cards.cards import model_card
from ...modeling import users_mixers
from ...modeling.architectures import ARCHITECTURES
from ...plugins import REGISTERED_BY
from ...records import Example, ModelText, RunResults, Scores
from ...storage.files import folder_name, remove, staged_files, write_json, writing
from ...storage.model_files import CARD, CONFIG, RESULTS
from ..loop.sources import Source
from ..recipe import STAGE_TASK_FIELDS, TEST_FIELDS, Recipe
from ..recipe_files import DECIDED_BY_AUTOMATON, DECIDED_BY_DATA, DECIDED_BY_MODEL

PLOT = "accuracy.png"
DATA_FIELDS = ("dataset_name", "dataset_config_name", "train_file", "validation_file", "trust_outputs")


def pooled_scores(
    accelerator: Accelerator,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    count: int,
    trace_at: Callable[[int], Trace],
) -> Scores | None:
    """Has each process score its share of the traces, in fp32. Returns None if none fits in the model's context.

    If any process meets logits that are not finite, all raise NotFinite.
    """
    asking = Asking(skip_too_long=True)
    total = pooled_tally(accelerator, model, count, lambda share: tally(model, tokenizer, map(trace_at, share), asking))
    return total.scores() if total.totals["reveals"] else None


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
    """A card may be published, so it has only the name of a file that lies outside the working folder."""
    lms = [ARCHITECTURES[name] for name in users_mixers(model.config)]
    if not all(lm in REGISTERED_BY for lm in lms):
        return []
    files, here = dict.fromkeys(REGISTERED_BY[lm] for lm in lms), Path.cwd()
    return [file.relative_to(here).as_posix() if file.is_relative_to(here) else file.name for file in files]


def _unused_fields(recipe: Recipe, tested: bool) -> list[str]:
    task = recipe.find_task()
    unused = [*recipe.other_tasks_fields(), *(name for name in STAGE_TASK_FIELDS if name not in task.recipe_fields)]
    unused += [name for name in (*DATA_FIELDS, "task_settings", "model_name_or_path") if not getattr(recipe, name)]
    unused += ["automaton"] if recipe.automaton is None else DECIDED_BY_AUTOMATON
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


def write_results(folder: Path, results: RunResults, model_files: list[str]) -> None:
    """`results` gains the list of the run's files. It is written last, and marks the run as finished."""
    with staged_files(folder, last=RESULTS) as staging:
        if results["tests"]:
            plot_run(results, staging / PLOT)
        else:
            remove(folder / PLOT)
        (staging / CARD).write_text(model_card(results, folder_name(folder)), encoding="utf-8")
        results["files"] = sorted([*model_files, *(entry.name for entry in staging.iterdir())])
        write_json(staging / RESULTS, results)
