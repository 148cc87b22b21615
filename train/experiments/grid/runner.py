"""Runs or resumes a study."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ....dataset_scripts.conformance import require_sound_task
from ....dataset_scripts.encoding import Encoder
from ....dataset_scripts.task import changed_settings
from ....errors import InputError, check_names
from ....modeling.checks.soundness import require_sound
from ....modeling.config import stored_settings
from ....plugins import load_plugins
from ....plurals import counted
from ....progress import progress
from ....storage.files import has_content, write_json
from ....storage.upgrades import newest
from ...folder.fingerprint import fingerprint
from ...loop.final_tests import FinalTests
from ...loop.machine import PRECISIONS
from ...loop.memory import require_room_for_pass
from ...loop.models import starting_model
from ...loop.small_models import default_device
from ...loop.sources import Generated
from ...recipe import Recipe
from ...recipe_files import override
from ..decay.study import DecayStudy, automata_of, measure_decay
from ..pool import Worker, run_trials, worker_devices
from ..store import Store
from .folder import ELSEWHERE, StudyFolder
from .policy import CELLS, Entrant, Grid, row_folder
from .report import RESULTS, redraw_study, stored_results
from .started import as_started
from .stock_configs import with_stock_configs
from .study import FurtherTest, Study, load_study

logger = logging.getLogger(__name__)


def run_study(
    study: str | os.PathLike,
    output_dir: str | os.PathLike,
    *,
    models: Sequence[str] = (),
    plugins: Sequence[str | os.PathLike] = (),
    jobs: int | None = None,
    shard: tuple[int, int] = (1, 1),
    device: str | None = None,
    mixed_precision: str | None = None,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Runs or resumes a study, and writes its results, table and figures. Returns the content of its study.json.

    Ctrl-C or SIGTERM stops the running cells at a checkpoint, and then raises KeyboardInterrupt.

    Args:
        study: a built-in name or a YAML file.
        output_dir: the study's folder.
        models: run only these. A name that the study does not have is taken for a model_type.
        plugins: the Python files that register mixers or tasks of your own. They are run.
        jobs: cells at a time, on one thread each. By default, one for each GPU, or else for each core.
        shard: (i, n) runs the i-th of n parts of the grid. The parts may share `output_dir`.
        device: cpu, cuda for every GPU, or one device such as cuda:1. The default is as for `train`.
        mixed_precision: no, bf16 or fp16, for training alone.
        overwrite: replace rows that no longer belong to the study. Cells that still apply are not trained again.
        trust_remote_code: run the code that comes with a model to fine-tune, or with a stock architecture's config.
    """
    files = [os.fspath(file) for file in plugins]
    load_plugins(files)
    root = Path(output_dir)
    name = Path(study).stem
    grid = load_study(study)
    stored = stored_results(root)
    if not overwrite:
        _require_own(root, stored, grid)
    if isinstance(grid, DecayStudy):
        if models or shard != (1, 1):
            raise InputError(f"{study} trains nothing, so it has no models or shards")
        return _run_decay(root, name, grid, {} if overwrite else stored)
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"there is no shard {shard[0]} of {shard[1]}")
    precision = mixed_precision or "no"
    check_names([precision], PRECISIONS, "a mixed_precision")

    started: dict[str, Recipe] = {}
    if stored.get("name") == name and not overwrite:
        grid, started = as_started(stored, grid, built_in=not Path(study).is_file())
    before = {} if overwrite else stored.get("study", {}).get("stock_configs", {})
    grid, models = with_stock_configs(grid, models, before, trust_remote_code)
    each_recipe = (grid.recipe_for(task, model, trusts=trust_remote_code) for task, model in grid.pairs(models))
    begun = [] if overwrite else [pair for pair in grid.pairs(models) if _has_begun(root, stored, *pair)]
    with stored_settings(bool(begun)):
        devices = worker_devices(device or default_device(each_recipe, precision), jobs)
    recipes = {task: started.get(task) or grid.task_recipe(task) for task in grid.tasks}
    entrants = []
    for task, model in grid.pairs(models):
        with stored_settings((task, model) in begun):
            entrants.append(_entrant(grid, recipes[task], task, model, files, devices[0], precision, trust_remote_code))
    folder = StudyFolder(Store(root), name, grid, recipes, entrants)
    folder.take_over(stored, overwrite)

    logger.info("Running %s at a time, on %s.", counted(len(devices), "cell"), ", ".join(dict.fromkeys(devices)))
    own = entrants[shard[0] - 1 :: shard[1]]
    with progress(None, "Study", "trial", total=sum(each.trials() for each in own)) as bar:

        def after_each() -> None:
            folder.write()
            bar.update(sum(each.settled(folder.store) for each in own) - bar.n)

        run_trials(Grid(own, folder.store, after_each), folder.store, [Worker(each, files) for each in devices])
    for each in own:
        if not each.chosen(folder.store):
            logger.warning("The search of %s on %s is unfinished. Run the study again.", each.model, each.task)
    folder.write()
    return redraw_study(root)


def _require_own(root: Path, stored: dict[str, Any], study: Study | DecayStudy) -> None:
    if not stored and has_content(root) and not (root / CELLS).is_dir():
        raise InputError(f"{root} is not empty, and holds no study; {ELSEWHERE}")
    if stored and ("kind" in stored) != isinstance(study, DecayStudy):
        raise InputError(f"{root} holds another study; {ELSEWHERE}")


def _has_begun(root: Path, stored: dict[str, Any], task: str, model: str) -> bool:
    """An earlier release wrote no study.json until a cell had ended."""
    has_row = any((row["task"], row["model"]) == (task, model) for row in stored.get("rows", []))
    return has_row or (root / row_folder(task, model)).is_dir()


def _run_decay(root: Path, name: str, study: DecayStudy, stored: dict[str, Any]) -> dict[str, Any]:
    results = {"format_version": newest("study"), "name": name, "kind": "decay"}
    terms = {"study": asdict(study), "automata": automata_of(study)}
    if not stored:
        write_json(root / RESULTS, results | terms | measure_decay(study))
    elif any(stored.get(term) != value for term, value in terms.items()):
        raise InputError(f"{root} holds another study; {ELSEWHERE}")
    return redraw_study(root)


def _entrant(
    study: Study, base: Recipe, task: str, model: str, plugins: Sequence[str], device: str, precision: str, trusts: bool
) -> Entrant:
    recipes = [
        (searched, study.recipe_for(task, model, searched, base, trusts))
        for searched in study.search_of(model).settings()
    ]
    try:
        for _, recipe in recipes:
            _check(recipe, torch.device(device), precision, trusts)
        for test in study.further_tests_of(task, model).values():
            _check_further(recipes[0][1], test, trusts)
        made_from = fingerprint(recipes[0][1], plugins) | {"mixed_precision": precision}
    except InputError as error:
        raise InputError(f"{model} on {task}: {error}") from None
    return Entrant(study, task, model, recipes, made_from, trusts)


def _check(recipe: Recipe, device: torch.device, precision: str, trusts: bool) -> None:
    """Refuses, before any cell starts, what every cell with this recipe would refuse."""
    if not recipe.stored:
        settings = recipe.stage_settings(-1)[0]
        require_sound_task(settings)
        FinalTests(recipe.find_task().for_tests(settings), recipe)
    if recipe.model_name_or_path:
        return
    built, tokenizer = starting_model(recipe, trusts)
    require_sound(built)
    if recipe.max_train_steps:
        if recipe.gradient_checkpointing:
            built.activation_checkpointing_enable()
        batch = recipe.tokens_per_step // recipe.gradient_accumulation_steps
        trace = 0 if recipe.stored else Generated(recipe, Encoder(tokenizer)).most_tokens
        require_room_for_pass(built.train(), batch, trace, device, precision != "no")


def _check_further(recipe: Recipe, test: FurtherTest, trusts: bool) -> None:
    if test.model:
        starting_model(override(recipe, {"model": test.model}), trusts)
    if not recipe.stored:
        changed_settings(recipe.stage_settings(-1)[0], test.task_settings)
