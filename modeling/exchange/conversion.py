"""Reads a checkpoint in one format and writes it in another. flash-linear-attention need not be installed."""

import os
import shutil
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch import Tensor

from ...errors import InputError, check_names, first_line
from ...files import read_json, require_empty, staged_files, write_json
from ...model_files import TOKENIZER_FILES, WEIGHT_FILES, left_over, matching
from ..architectures import ARCHITECTURES
from ..backbone import CausalLM
from ..config import PREFIX
from .fla_format import CLASSES, from_fla, to_fla
from .olmo_format import to_olmo_hybrid

FORMATS = ("statetrack", "fla", "olmo_hybrid")
CONFIG = "config.json"


def convert(
    source: str | os.PathLike, target: str | os.PathLike, *, to: str, overwrite: bool = False
) -> dict[str, Any]:
    """`source` is a folder or a Hub id, in the format `statetrack` or `fla`. The weights are written in fp32."""
    check_names([to], FORMATS, "a format")
    folder, target = _download(source), Path(target)
    if folder.resolve() == target.resolve():
        raise InputError(f"{target} holds the model to convert, so it cannot be the target too")
    if (target / "metrics.jsonl").exists():
        raise InputError(f"{target} holds a training run, whose records would not fit the new model")
    require_empty(target, overwrite)
    try:
        model = _read_model(folder)
        fla_config = to_fla(model.config) if to == "fla" else None
        converted = to_olmo_hybrid(model) if to == "olmo_hybrid" else model
    except InputError as error:
        raise InputError(f"{source}: {error}") from None

    with staged_files(target, last=CONFIG) as staging:
        if fla_config:
            weights = {name: weight.detach() for name, weight in model.named_parameters()}
            save_file(weights, staging / "model.safetensors", metadata={"format": "pt"})
            write_json(staging / CONFIG, fla_config)
        else:
            converted.save_pretrained(staging)
        for file in matching(folder, TOKENIZER_FILES):
            shutil.copyfile(file, staging / file.name)
        files = sorted(file.name for file in staging.iterdir())
    for name in left_over([file.name for file in target.iterdir()], files):
        (target / name).unlink()
    return {"model_type": read_json(target / CONFIG)["model_type"], "files": files}


def _download(source: str | os.PathLike) -> Path:
    try:
        wanted = [CONFIG, *WEIGHT_FILES, *TOKENIZER_FILES]
        folder = Path(source if Path(source).exists() else snapshot_download(os.fspath(source), allow_patterns=wanted))
    except Exception as error:  # the Hub's client raises many kinds
        raise InputError(f"{source} is not a local folder, and on the Hub: {first_line(error)}") from None
    if not (folder / CONFIG).is_file():
        raise InputError(f"{source} is not a model: it is not a folder with a {CONFIG}")
    return folder


def _read_model(folder: Path) -> CausalLM:
    fields = read_json(folder / CONFIG)
    kind = str(fields.get("model_type"))
    check_names([kind], [*CLASSES, *(PREFIX + name for name in ARCHITECTURES)], "a model_type that can be converted")
    try:
        ours = ARCHITECTURES.get(kind.removeprefix(PREFIX))
        config = from_fla(fields) if kind in CLASSES or ours is None else ours.config_class(**fields)
    except ValueError as error:
        raise InputError(first_line(error)) from None
    model, weights = ARCHITECTURES[config.short_name()](config), _read_weights(folder)

    if config.tie_word_embeddings and "model.embeddings.weight" in weights:
        weights["lm_head.weight"] = weights["model.embeddings.weight"]
    expected = model.state_dict()
    for name in sorted(expected.keys() | weights.keys()):
        found, wanted = (list(each[name].shape) if name in each else "absent" for each in (weights, expected))
        if found != wanted:
            raise InputError(f"the weight {name} is {found}, but by the config it should be {wanted}")
    model.load_state_dict(weights)
    return model


def _read_weights(folder: Path) -> dict[str, Tensor]:
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if not whole.is_file() and not index.is_file():
        raise InputError("it has no weights in safetensors, and no other kind is read")
    try:
        shards = {whole.name} if whole.is_file() else set(read_json(index)["weight_map"].values())
        return {name: weight for shard in shards for name, weight in load_file(folder / Path(shard).name).items()}
    except Exception as error:  # safetensors raises its own kind
        raise InputError(f"its weights are damaged: {first_line(error)}") from None
