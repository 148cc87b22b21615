"""Reads a checkpoint in one format and writes it in another. flash-linear-attention need not be installed."""

import logging
import os
import shutil
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors.torch import save_file

from ...errors import InputError, check_names, reasons
from ...storage.files import read_json, require_empty, staged_files, write_json
from ...storage.model_files import CONFIG, TOKENIZER_FILES, WEIGHT_FILES, WEIGHTS, left_over, matching
from .fla_format import to_fla
from .olmo_format import to_olmo_hybrid
from .reading import read_model

FORMATS = ("statetrack", "fla", "olmo_hybrid")

logger = logging.getLogger(__name__)


def convert(
    source: str | os.PathLike, target: str | os.PathLike, *, to: str, overwrite: bool = False
) -> dict[str, Any]:
    """Writes a checkpoint in another format, in fp32 and with its tokenizer. What that cannot express is refused.

    Args:
        source: A folder or a Hub id, saved by statetrack or by any release of flash-linear-attention.
        target: The folder to write.
        to: The target's format: `statetrack`, `fla` or `olmo_hybrid`.
        overwrite: Whether to replace a model that `target` already holds.

    Returns:
        The new `model_type`, the names of the `files` that were written, and in `assumed` a sentence for each choice
        that the checkpoint left open. Those are also logged as warnings.
    """
    check_names([to], FORMATS, "a format")
    folder = _download(source)
    target = Path(target)
    if folder.resolve() == target.resolve():
        raise InputError(f"{target} holds the model to convert, so it cannot be the target too")
    if (target / "metrics.jsonl").exists():
        raise InputError(f"{target} holds a training run, whose records would not fit the new model")
    require_empty(target, overwrite)
    try:
        model, assumed = read_model(folder)
        fla_config = to_fla(model.config) if to == "fla" else None
        converted = to_olmo_hybrid(model) if to == "olmo_hybrid" else model
    except InputError as error:
        raise InputError(f"cannot convert {source}: {error}") from None

    with staged_files(target, last=CONFIG) as staging:
        if fla_config:
            weights = {name: weight.detach() for name, weight in model.named_parameters()}
            save_file(weights, staging / WEIGHTS, metadata={"format": "pt"})
            write_json(staging / CONFIG, fla_config)
        else:
            converted.save_pretrained(staging)
        for file in matching(folder, TOKENIZER_FILES):
            shutil.copyfile(file, staging / file.name)
        files = sorted(file.name for file in staging.iterdir())
    for name in left_over([file.name for file in target.iterdir()], files):
        (target / name).unlink()
    for sentence in assumed:
        logger.warning(sentence)
    return {"model_type": read_json(target / CONFIG)["model_type"], "files": files, "assumed": assumed}


def _download(source: str | os.PathLike) -> Path:
    """Returns the folder that holds the model: `source` itself, or its copy from the Hub."""
    folder = Path(source)
    if not folder.exists():
        try:
            wanted = [CONFIG, *WEIGHT_FILES, *TOKENIZER_FILES]
            folder = Path(snapshot_download(os.fspath(source), allow_patterns=wanted))
        except Exception as error:  # the Hub's client raises many kinds
            raise InputError(f"{source} is not a local folder, and on the Hub: {reasons(error)}") from None
    if not (folder / CONFIG).is_file():
        raise InputError(f"{source} is not a model: it is not a folder with a {CONFIG}")
    return folder
