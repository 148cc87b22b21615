"""Runs a study's cells: first each model's search, and then the other seeds."""

import logging
import os
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import filelock
import torch

from ...dataset_scripts.conformance import require_sound_task
from ...dataset_scripts.encoding import Encoder
from ...errors import InputError, check_names
from ...eval.scoring.scores import mixer_checks
from ...plugins import load_plugins
from ...plurals import counted
from ...progress import progress
from ...storage.files import has_content
from ..loop.final_tests import FinalTests
from ..loop.machine import PRECISIONS, stop_requests
from ..loop.memory import require_room_for_pass
from ..loop.models import starting_model
from ..loop.sources import Generated
from ..recipe import Recipe
from .cells import CELLS, Cell, chosen, search
from .decay import DecayStudy
from .fingerprints import keep_fingerprints
from .grid import Study, load_study
from .report import unpack_report, write_decay_report, write_progress, write_report
from .started import as_started
from .workers import Worker, train_cell, worker_devices

logger = logging.getLogger(__name__)


def run_study(
    study: str | os.PathLike,
    output_dir: str | os.PathLike,
    *,
    models: Sequence[str] = (),
    plugins: Sequence[str | os.PathLike] = (),
    mixer_files: Sequence[str | os.PathLike] = (),
    jobs: int | None = None,
    shard: tuple[int, int] = (1, 1),
    device: str | None = None,
    mixed_precision: str | None = None,
) -> dict[str, Any]:
    """Runs or resumes a study, and writes its results, table and figures. Returns the content of its study.json.

    Ctrl-C or SIGTERM stops the running cells at a checkpoint, and then raises KeyboardInterrupt.

    Args:
        study: a built-in name or a YAML file.
        output_dir: the study's folder.
        models: run only these. A name that the study does not have is taken for a model_type.
        plugins: the Python files that register mixers or tasks of your own. They are run.
        mixer_files: another name for `plugins`.
        jobs: cells at a time, on one thread each. By default, one for each GPU, or else for each core.
        shard: (i, n) runs the i-th of n parts of the grid. The parts may share `output_dir`.
        device: cpu, cuda for every GPU, or one device such as cuda:1. By default it is CUDA if there is one.
        mixed_precision: no, bf16 or fp16, for training alone.
    """
    files = [os.fspath(file) for file in (*mixer_files, *plugins)]
    load_plugins(files)
    root, grid, name = Path(output_dir), load_study(study), Path(study).stem
    if isinstance(grid, DecayStudy):
        if models or shard != (1, 1):
            raise InputError(f"{study} trains nothing, so it has no models or shards")
        return write_decay_report(root, grid, name)
    grid = as_started(root, name, grid, built_in=not Path(study).is_file())
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"there is no shard {shard[0]} of {shard[1]}")
    check_names([mixed_precision or "no"], PRECISIONS, "a mixed_precision")
    devices = worker_devices(device, jobs)
    recipes = {
        (task, model): [
            (searched, _checked_recipe(grid, task, model, searched, devices[0], mixed_precision))
            for searched in grid.search_of(model).settings()
        ]
        for task, model in grid.pairs(models)
    }

    def recipe_of(cell: Cell) -> Recipe:
        return next(recipe for searched, recipe in recipes[cell.task, cell.model] if searched == (cell.searched or {}))

    if has_content(root) and not (root / CELLS).is_dir():
        unpack_report(root)
    keep_fingerprints(root, grid, {pair: tries[0][1] for pair, tries in recipes.items()}, files)

    logger.info("Running %s at a time, on %s.", counted(len(devices), "cell"), ", ".join(dict.fromkeys(devices)))
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for each in devices:
        idle.put(Worker(each, mixed_precision, files))
    pairs = list(recipes)[shard[0] - 1 :: shard[1]]
    total = sum(len(tries) + len(seeds) - 1 for tries, seeds in (grid.tries_and_seeds(model) for _, model in pairs))
    with progress(None, "Study", "cell", total=total) as bar, stop_requests() as stop:
        for phase in (search, _after_search):
            cells = [cell for pair in pairs for cell in phase(root, grid, *pair)]
            for cell in cells:  # one that failed before is tried again, and waits until then
                cell.failure.unlink(missing_ok=True)
            with ThreadPoolExecutor(len(devices)) as pool:
                runs = [pool.submit(_run, cell, recipe_of(cell), idle, stop) for cell in cells]
                try:
                    for run in as_completed(runs):
                        if run.result():
                            write_progress(root, grid, name)
                        if stop.is_set():
                            raise KeyboardInterrupt(f"the study in {root} is ready to resume")
                        bar.update()
                except BaseException:
                    stop.set()
                    raise
    for task, model in pairs:
        if not chosen(root, grid, task, model):
            logger.warning(
                "The search of %s on %s is unfinished, so it has no results. Run the study again.", model, task
            )
    return write_report(root, grid, name)


def _checked_recipe(
    study: Study, task: str, model: str, searched: dict[str, Any], device: str, mixed_precision: str | None
) -> Recipe:
    """Refuses, before any cell starts, what every cell of that model would refuse."""
    recipe = study.recipe_for(task, model, searched)
    try:
        if not recipe.stored:
            settings = recipe.stage_settings(-1)[0]
            require_sound_task(settings)
            FinalTests(recipe.find_task().for_tests(settings), recipe)
        if not recipe.model_name_or_path:
            built, tokenizer = starting_model(recipe)
            mixer_checks(built)
            if recipe.max_train_steps:
                if recipe.gradient_checkpointing:
                    built.activation_checkpointing_enable()
                batch = recipe.tokens_per_step // recipe.gradient_accumulation_steps
                trace = 0 if recipe.stored else Generated(recipe, Encoder(tokenizer)).most_tokens
                half = mixed_precision not in (None, "no")
                require_room_for_pass(built.train(), batch, trace, torch.device(device), half)
    except InputError as error:
        raise InputError(f"{model} on {task}: {error}") from None
    return recipe


def _after_search(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """Returns the cells of the other seeds. The first runs again if it was restored without its tests."""
    cells = chosen(root, study, task, model)
    if cells and cells[0].lost_its_tests:
        cells[0].summary.unlink()
        return cells
    return cells[1:]


def _run(cell: Cell, recipe: Recipe, idle: queue.SimpleQueue[Worker], stop: threading.Event) -> bool:
    """Returns whether the cell ran."""
    _wait_for_others(cell, stop)
    if stop.is_set() or cell.record()["status"] == "finished":
        return False
    worker = idle.get()
    try:
        train_cell(cell, recipe, worker, stop)
    finally:
        idle.put(worker)
    return True


def _wait_for_others(cell: Cell, stop: threading.Event) -> None:
    """A process from an earlier call may still be writing to the cell."""
    folder = cell.folder
    while folder.path.is_dir() and not stop.is_set():
        try:
            with filelock.FileLock(folder.path / ".lock").acquire(timeout=0.5):
                return
        except filelock.Timeout:
            continue
