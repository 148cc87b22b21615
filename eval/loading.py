"""Loads a causal LM and its tokenizer, and refuses one that did not load whole."""

import os
import re
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from ..errors import InputError, first_line
from ..modeling.config import PREFIX


def load_model(
    name: str | os.PathLike, *, trust_remote_code: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """From a folder or the Hub, in fp32. Weights must be safetensors."""
    name = os.fspath(name)
    if Path(name).exists() and not Path(name, "config.json").is_file():
        raise InputError(f"{name} is not a model: it is not a folder with a config.json")
    try:
        model, report = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
    except Exception as error:  # transformers, safetensors and the Hub's client raise many kinds
        if unknown := re.search(rf"model type `{PREFIX}(\w+)`", str(error)):
            raise InputError(
                f"{name} has the mixer {unknown[1]}; name the file that registers it in --mixer_file"
            ) from None
        where = "" if Path(name).exists() else "it is not a local folder, and on the Hub: "
        raise InputError(f"cannot load the model {name}: {where}{first_line(error)}") from None
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} lacks {len(missing)} weights, such as {missing[0]}, which would be left random")
    if not tokenizer("0", add_special_tokens=False).input_ids:
        raise InputError(f"{name} has no tokenizer files")
    return model, tokenizer
