"""The quickstart: from nothing to a corpus and a trained S5 tracker."""

import logging
import os
from pathlib import Path
from typing import Any

from ..dataset_scripts.corpus import build_corpus
from ..formats import MANIFEST
from .recipe import load_recipe
from .run_clm import train
from .run_folder import RunFolder

logger = logging.getLogger(__name__)
CORPUS, MODEL = "org/repl-state-tracking", "org/deltaproduct-s5-repl"


def quickstart(output_dir: str | os.PathLike = ".", *, seed: int = 0, overwrite: bool = False) -> dict[str, Any]:
    """Builds the corpus and trains the recipe `s5-swaps`. It keeps what is finished, and resumes the rest."""
    corpus, model = Path(output_dir, CORPUS), Path(output_dir, MODEL)
    recipe = load_recipe("s5-swaps", seed=seed)
    RunFolder(model).check(recipe, resume=not overwrite, overwrite=overwrite)
    if (corpus / MANIFEST).is_file() and not overwrite:
        logger.info("Keeping the corpus in %s.", corpus)
    else:
        logger.info("Building the corpus in %s.", corpus)
        build_corpus(corpus, overwrite=overwrite)
    logger.info("Training %s.", model)
    return train(recipe, model, resume=not overwrite, overwrite=overwrite)
