"""The quickstart: from nothing to a corpus and a trained S5 tracker."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..dataset_scripts.tasks.built_in import DEFAULT_TASK
from ..errors import InputError
from ..records import RunResults
from ..storage.files import require_empty
from ..storage.formats import MANIFEST
from .folder.run_folder import RunFolder
from .recipe_files import load_recipe

logger = logging.getLogger(__name__)
CORPUS = "org/repl-state-tracking"
MODEL = "org/deltaproduct-s5-repl"
RECIPE = "quickstart"


def quickstart(
    output_dir: str | os.PathLike = ".", *, seed: int = 0, overwrite: bool = False, device: str | None = None
) -> RunResults:
    """Builds the corpus and trains the recipe `quickstart`. It keeps what is finished, and resumes the rest.

    Args:
        output_dir: where the folder `org` goes.
        seed: of the weights and the training traces.
        overwrite: build and train again, in place of what is there.
        device: as for `train`.

    Returns:
        The content of the model's results.json.
    """
    corpus = Path(output_dir, CORPUS)
    folder = RunFolder(Path(output_dir, MODEL))
    own = folder.recipe() if folder.started and not overwrite else load_recipe(RECIPE)
    recipe = replace(own, seed=seed)
    folder.check(recipe, resume=not overwrite, overwrite=overwrite)
    if device:
        from .loop.machine import choose_device

        choose_device(device)
    with _corpus_being_built(corpus, overwrite):
        logger.info("Training %s.", folder.path)
        from .run_clm import train

        return train(recipe, folder.path, resume=not overwrite, overwrite=overwrite, device=device)


@contextmanager
def _corpus_being_built(corpus: Path, overwrite: bool) -> Iterator[None]:
    """Builds it in another process, since training generates its own traces. Leaving the context waits for it."""
    if (corpus / MANIFEST).is_file() and not overwrite:
        logger.info("Keeping the corpus in %s.", corpus)
        yield
        return
    require_empty(corpus, overwrite)
    logger.info("Building the corpus in %s.", corpus)
    command = [sys.executable, "-P", "-m", "statetrack", "data", DEFAULT_TASK.name, f"--output_dir={corpus}"]
    command += ["--overwrite_output_dir"] if overwrite else []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace") as process:
        try:
            yield
        finally:
            said = process.communicate()[1].strip()
    if process.returncode:
        cause = said.rpartition("\n")[2].removeprefix("statetrack: error: ") or f"status {process.returncode}"
        raise InputError(f"the model is trained, but the corpus was not built: {cause}")
