"""The quickstart: from nothing to a corpus and a trained S5 tracker."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from ..formats import MANIFEST
from ..records import RunResults
from .recipe_files import load_recipe

logger = logging.getLogger(__name__)
CORPUS, MODEL = "org/repl-state-tracking", "org/deltaproduct-s5-repl"


def quickstart(
    output_dir: str | os.PathLike = ".", *, seed: int = 0, overwrite: bool = False, device: str | None = None
) -> RunResults:
    """Builds the corpus and trains the recipe `s5-swaps`. It keeps what is finished, and resumes the rest.

    Args:
        output_dir: where the folder `org` goes.
        seed: of the weights and the training traces.
        overwrite: build and train again, in place of what is there.
        device: as for `train`.

    Returns:
        The content of the model's results.json.
    """
    from ..dataset_scripts.corpus.writing import build_corpus
    from .machine import choose_device
    from .run_clm import train
    from .run_folder import RunFolder

    corpus, folder = Path(output_dir, CORPUS), RunFolder(Path(output_dir, MODEL))
    own = folder.recipe() if folder.started and not overwrite else load_recipe()
    recipe = replace(own, seed=seed)
    folder.check(recipe, resume=not overwrite, overwrite=overwrite)
    choose_device(device)
    if (corpus / MANIFEST).is_file() and not overwrite:
        logger.info("Keeping the corpus in %s.", corpus)
    else:
        logger.info("Building the corpus in %s.", corpus)
        build_corpus(corpus, overwrite=overwrite)
    logger.info("Training %s.", folder.path)
    return train(recipe, folder.path, resume=not overwrite, overwrite=overwrite, device=device)
