"""Loads a causal LM and its tokenizer, and refuses one that did not load whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file, find_adapter_config_file, is_peft_available

from ..errors import InputError, reasons
from ..modeling.architectures import ARCHITECTURES
from ..modeling.config import PREFIX
from ..plurals import counted
from ..storage.files import read_json

ADAPTER = "adapter_config.json"


def load_model(
    name: str | os.PathLike, *, trust_remote_code: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Returns a model in fp32, and its tokenizer. Weights must be safetensors.

    Args:
        name: a folder or a Hub id. That of a PEFT adapter gives its base model, with the adapter merged in
            or, if it is a learnt prompt, around it.
        trust_remote_code: run the code that comes with the model.
    """
    name = os.fspath(name)
    forbid_conversion_requests()
    if Path(name).exists() and not any(Path(name, file).is_file() for file in ("config.json", ADAPTER)):
        raise InputError(f"{name} is not a model: it is not a folder with a config.json")
    with _loading(name):
        adapter = find_adapter_config_file(name)
    if adapter and not Path(name, "config.json").is_file():
        return _with_adapter(name, read_json(Path(adapter)).get("base_model_name_or_path"), trust_remote_code)
    _require_known_mixers(name, trust_remote_code)
    with _loading(name):
        model, report = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            return_dict=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} lacks {counted(len(missing), 'weight')}, such as {missing[0]}, which would be left random"
        )
    if tokenizer.get_vocab().keys() <= set(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer files")
    return model, tokenizer


def load_tokenizer(name: str, trust_remote_code: bool) -> PreTrainedTokenizerBase:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)


def _require_known_mixers(name: str, trust_remote_code: bool) -> None:
    with _loading(name):
        config, _ = PreTrainedConfig.get_config_dict(name)
    kind = str(config.get("model_type"))
    if not kind.startswith(PREFIX) or (trust_remote_code and "auto_map" in config):
        return
    mixers = config.get("mixers")
    for mixer in [kind.removeprefix(PREFIX), *(mixers if isinstance(mixers, list) else ())]:
        if str(mixer) not in ARCHITECTURES:
            raise InputError(f"{name} has the mixer {mixer}; name the file that registers it in --plugin")


def _with_adapter(name: str, base: object, trust_remote_code: bool) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if not is_peft_available():
        raise InputError(f"{name} is an adapter, and loading one needs the package peft")
    if not base or not isinstance(base, str) or Path(base).resolve() == Path(name).resolve():
        raise InputError(f"the adapter {name} does not name its base model, in base_model_name_or_path")
    from .adapters import adapted

    model, tokenizer = load_model(base, trust_remote_code=trust_remote_code)
    with _loading(name):
        if cached_file(name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False):
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
        return adapted(model, name), tokenizer


def forbid_conversion_requests() -> None:
    """Given a Hub model with only .bin weights, transformers asks a service to open a pull request on it."""
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers, safetensors and the Hub's client raise many kinds
        where = "" if Path(name).exists() else "it is not a local folder, and on the Hub: "
        raise InputError(f"cannot load the model {name}: {where}{reasons(error)}") from None
