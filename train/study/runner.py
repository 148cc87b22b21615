"""Runs a study's cells, each as a `statetrack train` of its own, so that one that fails takes no other with it."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ...errors import InputError
from ...files import has_content, write_json
from ...mixer_files import load_mixer_files
from ..machine import available_cores, stop_requests
from ..recipe import Recipe, override
from .cells import CELLS, Cell, chosen, search
from .decay import DecayStudy
from .grid import Study, load_study
from .report import unpack_report, write_decay_report, write_progress, write_report
from .terms import keep_terms

logger = logging.getLogger(__name__)


def run_study(
    study: str | os.PathLike,
    output_dir: str | os.PathLike,
    *,
    models: Sequence[str] = (),
    mixer_files: Sequence[str | os.PathLike] = (),
    jobs: int | None = None,
    shard: tuple[int, int] = (1, 1),
) -> dict[str, Any]:
    """Runs or resumes a built-in study or a file, and writes its results, table and figures. Returns the results.

    Ctrl-C or SIGTERM stops the running cells at a checkpoint, and then raises KeyboardInterrupt.

    Args:
        models: run only these. A name that the study does not have is taken for a model_type.
        mixer_files: the Python files that register mixers of your own.
        jobs: cells at a time, on one thread each. By default, one for each core.
        shard: (i, n) runs the i-th of n parts of the grid. The parts may share `output_dir`.
    """
    load_mixer_files(mixer_files)
    root, grid, name = Path(output_dir), load_study(study), Path(study).stem
    if isinstance(grid, DecayStudy):
        if models or shard != (1, 1):
            raise InputError(f"{study} trains nothing, so it has no models or shards")
        return write_decay_report(root, grid, name)
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"there is no shard {shard[0]} of {shard[1]}")
    if has_content(root) and not (root / CELLS).is_dir():
        unpack_report(root)
    pairs = grid.pairs(models)
    recipes = {pair: grid.recipe_for(*pair) for pair in pairs}
    keep_terms(root, grid, recipes, mixer_files)

    pairs = pairs[shard[0] - 1 :: shard[1]]
    total = sum(len(rates) + len(seeds) - 1 for rates, seeds in (grid.rates_and_seeds(model) for _, model in pairs))
    with tqdm(total=total, desc="Study", unit="cell", disable=None) as bar, stop_requests() as stop:
        for phase in (search, _after_search):
            cells = [cell for pair in pairs for cell in phase(root, grid, *pair)]
            for cell in cells:  # one that failed before is tried again, and waits until then
                cell.failure.unlink(missing_ok=True)
            with ThreadPoolExecutor(jobs or available_cores()) as pool:
                runs = [pool.submit(_run, cell, recipes[cell.task, cell.model], mixer_files, stop) for cell in cells]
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
    return write_report(root, grid, name)


def _after_search(root: Path, study: Study, task: str, model: str) -> list[Cell]:
    """The other seeds. The first runs again if it was restored without its tests."""
    cells = chosen(root, study, task, model)
    if cells and cells[0].lost_its_tests:
        cells[0].summary.unlink()
        return cells
    return cells[1:]


def _run(cell: Cell, recipe: Recipe, mixer_files: Sequence[str | os.PathLike], stop: threading.Event) -> bool:
    """Whether it ran. A cell that is stopped saves a checkpoint."""
    if stop.is_set() or cell.record()["status"] == "finished":
        return False
    _train(cell, recipe, mixer_files, stop)
    return True


def _train(cell: Cell, recipe: Recipe, mixer_files: Sequence[str | os.PathLike], stop: threading.Event) -> None:
    file, log = cell.beside(".recipe.json"), cell.beside(".log")
    write_json(file, override(recipe, {"seed": cell.seed, "learning_rate": cell.learning_rate}).as_dict())
    # With -P, an evaluate.py in the working directory is not taken for the library.
    command = [sys.executable, "-P", "-m", "statetrack_cli", "train", f"--recipe={file}"]
    command += [
        f"--output_dir={cell.folder.path}",
        "--resume",
        "--num_threads=1",
        *(f"--mixer_file={each}" for each in mixer_files),
    ]
    with log.open("wb") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as process:
        while process.poll() is None:
            if stop.wait(0.1):
                process.terminate()
                return
    if process.returncode and not stop.wait(0.5):  # Ctrl-C may reach the cell first
        lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        said = lines[-1].removeprefix("statetrack: error: ") if lines and process.returncode > 0 else ""
        write_json(cell.failure, {"error": said or f"it ended with status {process.returncode}"})
        logger.warning("A cell failed; see %s", log)
