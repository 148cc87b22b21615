"""Reads a checkpoint of statetrack or of flash-linear-attention. Its weights must fit its config exactly."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ...errors import InputError, check_names, first_line
from ...storage.files import read_json
from ...storage.model_files import CONFIG, weight_files
from ..architectures import ARCHITECTURES
from ..backbone import CausalLM
from ..config import PREFIX, StateTrackConfig
from .fla_format import CLASSES, assumptions, from_fla
from .older_fla import OLDER_KEYS, RENAMED_TYPES, Weights, update_config, update_weights

EMBEDDINGS = "model.embeddings.weight"
HEAD = "lm_head.weight"


def read_model(folder: Path) -> tuple[CausalLM, list[str]]:
    """Returns the checkpoint as one of our models, in fp32, and what had to be assumed. No code in it is run."""
    fields = read_json(folder / CONFIG)
    kind = str(fields.get("model_type"))
    known = [*CLASSES, *RENAMED_TYPES, *(PREFIX + name for name in ARCHITECTURES)]
    check_names([kind], known, "a model_type that can be converted")
    if kind.startswith(PREFIX):
        config = _our_config(fields)
        weights = _read_weights(folder)
        assumed = []
    else:
        updated = update_config(fields)
        config = from_fla(updated)
        assumed = assumptions(updated, OLDER_KEYS)
        weights = update_weights(_read_weights(folder), fields, config)
    if config.tie_word_embeddings:
        _tie(weights)
    return _build(config, weights), assumed


def _our_config(fields: dict[str, Any]) -> StateTrackConfig:
    config_class = ARCHITECTURES[fields["model_type"].removeprefix(PREFIX)].config_class
    try:
        return config_class(**fields)
    except Exception as error:  # transformers validates with errors of its own
        raise InputError(first_line(error)) from None


def _read_weights(folder: Path) -> Weights:
    weights: Weights = {}
    for file in weight_files(folder):
        try:
            weights |= load_file(file)
        except SafetensorError as error:
            raise InputError(f"its weights are damaged: {file.name}: {first_line(error)}") from None
    for name, weight in weights.items():
        if weight.is_floating_point():
            weights[name] = weight.float()
    return weights


def _tie(weights: Weights) -> None:
    """Gives the shared matrix both of its names. A checkpoint may hold it under either, or under both."""
    saved = [weights[name] for name in (EMBEDDINGS, HEAD) if name in weights]
    if len(saved) == 2 and not torch.equal(*saved):
        raise InputError(f"tie_word_embeddings is True, but {HEAD} differs from {EMBEDDINGS}; set it to false")
    if saved:
        weights[EMBEDDINGS] = weights[HEAD] = saved[0]


def _build(config: StateTrackConfig, weights: Weights) -> CausalLM:
    """Returns a model that holds `weights`. It takes no memory of its own, however large the config says it is."""
    if config.num_hidden_layers > len(weights):
        raise InputError(f"num_hidden_layers is {config.num_hidden_layers}, but there are only {len(weights)} weights")
    with torch.device("meta"):
        model = ARCHITECTURES[config.short_name()](config)
    expected = model.state_dict()
    for name in sorted(expected.keys() | weights.keys()):
        found, wanted = _shape(weights, name), _shape(expected, name)
        if found != wanted:
            raise InputError(f"the weight {name} is {found}, but by the config it should be {wanted}")
        if weights[name].dtype != expected[name].dtype:
            raise InputError(f"the weight {name} is of type {weights[name].dtype}; quantised weights are not read")
    model.load_state_dict(weights, assign=True)
    model.tie_weights()
    return model


def _shape(weights: Weights, name: str) -> list[int] | str:
    return list(weights[name].shape) if name in weights else "absent"
