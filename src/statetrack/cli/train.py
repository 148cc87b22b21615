"""Train a model. Flags override the recipe.

statetrack train --model_type deltanet --model allow_neg_eigval=false --output_dir runs/positive
"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..dataset_scripts.tasks.built_in import BUILT_IN_TASKS
from ..errors import InputError
from ..eval.reports.terminal import length_table, verdict_text
from ..eval.standing import WARNINGS, standing
from ..plugins import load_plugins
from ..plurals import counted
from ..records import RunResults
from ..settings.validation import field_names
from ..train import Recipe, load_recipe
from ..train.folder.run_folder import MEMORY_FIELDS, RunFolder
from ..train.recipe import TASK_FIELDS
from ..train.recipe_files import default_name, override
from .flags import Parser, Result, given_fields, is_first_process, positive
from .inputs import hide_loading_bars

logger = logging.getLogger(__name__)


def add_flags(parser: Parser) -> None:
    parser.flag("recipe", str, "A built-in name or a YAML file. Default: the task's own, such as s5-swaps.")
    parser.flag("output_dir", str, "Where the model goes. Default: runs/RECIPE.")
    parser.switch("resume", "Continue the run in the output folder, if there is one.")
    parser.overwrite()
    parser.plugins()
    for name in field_names(Recipe):
        parser.field(Recipe, name)
    for name, owner in TASK_FIELDS.items():
        parser.field(owner, name, for_tasks(name))
    parser.flag("report_to", str, "Accelerate's trackers, such as tensorboard or wandb.", nargs="+", default=[])
    parser.switch("push_to_hub", "Publish the finished model.")
    parser.flag("hub_model_id", str, "Its repository. Default: the output folder's name.")
    parser.flag("hub_private_repo", bool, "Make that private, or public. Default: as the Hub would.")
    parser.flag("num_threads", positive, "CPU threads for each process.")
    parser.device()
    parser.mixed_precision()
    parser.trust_remote_code()


def for_tasks(field: str) -> str:
    """Returns a note that names the tasks which have that field, if it is a task's."""
    names = [task.name for task in BUILT_IN_TASKS if field in task.recipe_fields]
    return f"For {' and '.join(names)}." if names else ""


def run(arguments: Namespace) -> Result:
    load_plugins(arguments.plugin)
    overrides = given_fields(arguments, Recipe)
    overrides |= {name: value for name in TASK_FIELDS if (value := getattr(arguments, name)) is not None}
    folder = RunFolder(
        Path(arguments.output_dir or Path("runs", Path(arguments.recipe or default_name(overrides)).stem))
    )
    recipe = _recipe(arguments.recipe, overrides, folder.recipe() if arguments.resume and folder.started else None)

    from ..model_cards.publishing import check_can_push, push
    from ..train import train

    repo_id = arguments.hub_model_id or folder.path.resolve().name
    if arguments.push_to_hub:
        check_can_push(repo_id, private=arguments.hub_private_repo)
    elif arguments.hub_model_id or arguments.hub_private_repo is not None:
        raise InputError("--hub_model_id and --hub_private_repo have no effect without --push_to_hub")
    hide_loading_bars()
    results = train(
        recipe,
        folder.path,
        resume=arguments.resume,
        overwrite=arguments.overwrite_output_dir,
        report_to=arguments.report_to,
        num_threads=arguments.num_threads,
        trust_remote_code=arguments.trust_remote_code,
        device=arguments.device,
        mixed_precision=arguments.mixed_precision,
    )
    if arguments.push_to_hub and is_first_process():
        logger.info("The model is saved in %s. Publishing it.", folder.path)
        logger.info("Published: %s", push(folder.path, repo_id, private=arguments.hub_private_repo)["url"])
    return trained(results, folder.path)


def _recipe(name: str | None, overrides: dict[str, Any], resumed: Recipe | None) -> Recipe:
    """A run that is resumed goes on with its own recipe. One that is named too is only compared with it."""
    if resumed and not name:
        return override(resumed, overrides)
    if resumed and name and not Path(name).is_file():
        overrides = {field: getattr(resumed, field) for field in MEMORY_FIELDS} | overrides
    recipe = load_recipe(name, **overrides)
    if "model_type" in overrides:
        own = load_recipe(name, **{key: value for key, value in overrides.items() if key in ("task", "automaton")})
        if dropped := own.model.keys() - recipe.model.keys():
            logger.info("Left out the recipe's %s, which %s lacks.", ", ".join(sorted(dropped)), recipe.model_type)
    return recipe


def trained(results: RunResults, folder: Path) -> Result:
    text = f"Trained for {counted(results['steps'], 'step')} in {results['seconds']:.0f} s. The model is in {folder}."
    if results["tests"]:
        text = f"{length_table(results['tests'])}\n\n{text}\nThe plot is {folder / 'accuracy.png'}."
    elif "validation" in results["validation"]:
        text += f"\nIts validation accuracy is {results['validation']['validation']:.3f}."
    if "verification" in results:
        text += f"\n\n{verdict_text(results['verification'])}"
    if warning := WARNINGS.get(standing(results)):
        text += f"\n\n{warning}"
    return results, text
