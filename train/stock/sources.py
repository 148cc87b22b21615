"""Reads the config that a model_type names. From then on a recipe holds that config, and needs its source no more."""

import difflib
import hashlib
import importlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING, PreTrainedConfig
from transformers.dynamic_module_utils import get_class_from_dynamic_module, init_hf_modules
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import TRANSFORMERS_DYNAMIC_MODULE_NAME

from ...errors import InputError, brief, check_names, reasons
from ...modeling.architectures import ARCHITECTURES
from ...modeling.config import PREFIX
from ...storage.files import read_json
from ..recipe import STOCK, Recipe

logger = logging.getLogger(__name__)
Fields = dict[str, Any]
NAME = "_name_or_path"  # in a recipe's config: the last part of what it was read from
SOURCE = "_source"  # and a checksum of the whole, which may be a private path
AUTO_CLASSES = ("AutoConfig", "AutoModelForCausalLM")
OF_THE_WEIGHTS = ("quantization_config", "task_specific_params", "trained_on", "auto_map", "torch_dtype")
# The defaults of these hybrids lack one of their two kinds of layer, or its sizes. A bare type is given both kinds.
COMPLETED: dict[str, Fields] = {
    "bamba": {"attn_layer_indices": [9, 18, 27]},
    "granitemoehybrid": {"layer_types": (["linear_attention"] * 7 + ["full_attention"]) * 4},
    "lfm2": {"layer_types": ["conv", "conv", "full_attention", "conv"] * 8},
    "lfm2_moe": {"layer_types": ["conv", "conv", "full_attention", "conv"] * 8},
    "qwen4_exp_text": {"indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 256}
    | {"indexer_budget": 2048, "indexer_compress_ratio": 4},
}


def is_stock(model_type: str) -> bool:
    """Whether it names a type of transformers or a config. A name that is ours too means ours."""
    if model_type.removeprefix(PREFIX) in ARCHITECTURES:
        return False
    return model_type.startswith(STOCK) or model_type in CONFIG_MAPPING or _is_place(model_type)


def _is_place(name: str) -> bool:
    return "/" in name or name.endswith(".json") or Path(name).exists()


def public_name(model_type: str) -> str:
    """Returns what tables call it: of a path or a Hub name, the last part, marked if it could pass for a type."""
    bare = model_type.removeprefix(STOCK)
    if "/" not in bare and not bare.endswith(".json"):
        return model_type if bare in ARCHITECTURES else bare
    path = Path(bare)
    name = (path.parent.name if path.name == "config.json" else path.name.removesuffix(".json")).strip(".")
    return f"{name}-config".lstrip("-") if not name or name in ARCHITECTURES or name in CONFIG_MAPPING else name


def with_stock_config(recipe: Recipe, trust_remote_code: bool = False, before: Fields | None = None) -> Recipe:
    """Returns the recipe with the config that its model_type names, if that is a stock architecture."""
    if recipe.stock_config or recipe.model_name_or_path or not is_stock(recipe.model_type):
        return recipe
    config = stock_config(recipe.model_type, trust_remote_code, before)
    return replace(recipe, model_type=STOCK + config["model_type"], stock_config=config)


def stock_config(name: str, trust_remote_code: bool = False, before: Fields | None = None) -> Fields:
    """Returns the config of that language model, as JSON, with no path in it. No weights are read.

    Args:
        name: a type of transformers, a config.json, a model's folder, or its name on the Hub.
        trust_remote_code: run the code that comes with the config.
        before: the config that the same experiment began with. It stands, unless a local file now says otherwise.
    """
    source = hashlib.sha256(name.encode()).hexdigest()[:16]
    if before and before.get(SOURCE) == source and not Path(name).exists():
        return before
    with refusing(f"cannot read the config of {name}"):
        config = _read(name, trust_remote_code)
    if before and content(before) == config:
        return before
    return config | {NAME: public_name(name), SOURCE: source}


def content(config: Mapping[str, Any]) -> Fields:
    return {name: value for name, value in config.items() if name not in (NAME, SOURCE)}


def _read(name: str, trust_remote_code: bool) -> Fields:
    fields = _fields(name)
    model_type = fields.get("model_type")
    if not isinstance(model_type, str):
        raise InputError("it has no model_type")
    if model_type.startswith(PREFIX):
        raise InputError(f"it is statetrack's own {model_type.removeprefix(PREFIX)}; give that as the model_type")
    has_code = set(AUTO_CLASSES) <= set(fields.get("auto_map", ()))
    code = {}
    if has_code and (trust_remote_code or model_type not in CONFIG_MAPPING):
        _require_trust(model_type, trust_remote_code)
        code = {"auto_map": {auto: _cached_class(fields["auto_map"][auto], name) for auto in AUTO_CLASSES}}
    elif has_code:
        logger.warning("Without --trust_remote_code, transformers' own %s is built, not the model's code.", model_type)
    check_names([] if code else [model_type], CONFIG_MAPPING.keys(), "a model_type of the installed transformers")
    config_class = classes(fields | code, trust_remote_code)[0] if code else CONFIG_MAPPING[model_type]
    whole = config_class.from_dict(fields)
    if whole.is_encoder_decoder:
        raise InputError(f"{model_type} has an encoder, and is not a causal language model")
    text = whole if code else whole.get_text_config(decoder=True)
    left_out = {*PreTrainedConfig().to_dict(), *OF_THE_WEIGHTS}
    own = {key: value for key, value in text.to_dict().items() if key not in left_out}
    config = {"model_type": text.model_type or model_type} | _without_paths(own) | code
    classes(config, trust_remote_code)
    _warn_of_misspellings(text, fields if text is whole else fields.get("text_config") or {})
    return PreTrainedConfig._encode_special_floats(config)  # JSON has no infinity


def _warn_of_misspellings(config: PreTrainedConfig, given: Fields) -> None:
    """transformers keeps any field without a word, and builds the default of the one that was meant."""
    declared = config.__dataclass_fields__.keys()
    for name in sorted(given.keys() & vars(config).keys() - declared):
        for meant in difflib.get_close_matches(name, declared - given.keys(), n=1, cutoff=0.8):
            if (value := getattr(config, meant)) != given[name]:
                logger.warning("The config sets %s, but not %s, which is %s. Is that meant?", name, meant, brief(value))


def _fields(name: str) -> Fields:
    model_type = name.removeprefix(STOCK)
    if name in CONFIG_MAPPING and Path(name, "config.json").is_file():
        raise InputError(f"it is both a type and a folder; write {STOCK}{name} or ./{name}")
    if model_type in CONFIG_MAPPING or not _is_place(model_type):
        check_names([model_type], MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "a causal language model of transformers")
        if f"{model_type}_text" in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            model_type += "_text"
        return {"model_type": model_type} | COMPLETED.get(model_type, {})
    path = Path(model_type).expanduser()
    file = path / "config.json" if path.is_dir() else path
    if file.is_file():
        return PreTrainedConfig._decode_special_floats(read_json(file))
    if path.is_dir() or path.suffix == ".json" or path.is_absolute():
        raise InputError(f"there is no file {file}")
    with refusing("it is not a local folder, and on the Hub"):
        return PreTrainedConfig.get_config_dict(model_type)[0]


def _without_paths(fields: Fields) -> Fields:
    kept = {
        name: value for name, value in fields.items() if not (isinstance(value, str) and value.startswith(("/", "~/")))
    }
    return {name: _without_paths(value) if isinstance(value, dict) else value for name, value in kept.items()}


def _cached_class(reference: str, name: str) -> str:
    """Has transformers copy a class's code into its cache, and returns its name there, which holds a hash of it."""
    found = get_class_from_dynamic_module(reference, Path(name).parent if Path(name).is_file() else name)
    return f"{found.__module__}.{found.__name__}"


def classes(config: Mapping[str, Any], trust_remote_code: bool) -> tuple[Any, Any]:
    """Returns the classes of the config and of its causal LM."""
    model_type = config["model_type"]
    if "auto_map" not in config:
        if model_type not in CONFIG_MAPPING or CONFIG_MAPPING[model_type] not in MODEL_FOR_CAUSAL_LM_MAPPING:
            raise InputError(f"the installed transformers has no causal language model of the type {model_type}")
        return CONFIG_MAPPING[model_type], MODEL_FOR_CAUSAL_LM_MAPPING[CONFIG_MAPPING[model_type]]
    _require_trust(model_type, trust_remote_code)
    return _remote_class(config["auto_map"], "AutoConfig"), _remote_class(config["auto_map"], "AutoModelForCausalLM")


def _require_trust(model_type: str, trust_remote_code: bool) -> None:
    if not trust_remote_code:
        raise InputError(f"{model_type} comes with code of its own, which only --trust_remote_code runs")


def _remote_class(auto_map: Mapping[str, str], auto: str) -> Any:
    module, _, name = auto_map[auto].rpartition(".")
    if not module.startswith(f"{TRANSFORMERS_DYNAMIC_MODULE_NAME}."):
        raise InputError(f"{brief(auto_map[auto])} is not in transformers' cache of remote code")
    init_hf_modules()
    found = getattr(importlib.import_module(module), name)
    found.register_for_auto_class(auto)  # so that a saved model carries its code
    return found


@contextmanager
def refusing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers, a model's own code and the Hub's client raise many kinds
        raise InputError(f"{what}: {reasons(error)}") from None
