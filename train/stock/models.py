"""Builds a stock architecture at a recipe's size, from transformers' own class."""

import copy
import dataclasses
import functools
import inspect
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from ...errors import InputError, check_names
from ...eval.scoring.causality import require_causal
from ...modeling.config import LIMITS
from ...modeling.gates import step_bias
from ...settings.validation import require, require_whole
from .layers import chosen_layers, with_layers
from .sizes import SHARED, TOKENS, VOCABULARY, Sizes, narrowed
from .sources import Fields, classes, content, refusing

SIZES = tuple(field.name for field in dataclasses.fields(Sizes))
SOME_VOCABULARY = {"vocab_size": 16, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
NO_MATRIX = re.compile(r"A_log|time_.*|.*bias")  # parameters that may have two dimensions, and yet are no linear map


class StockArchitecture:
    """A user's config, with the classes that build it. `stock_architecture` makes one."""

    def __init__(self, config: Fields, trust_remote_code: bool) -> None:
        self.name = config["model_type"]
        self.config_class, self.model_class = classes(config, trust_remote_code)
        given = {name: value for name, value in content(config).items() if name not in ("model_type", "auto_map")}
        self.given = PreTrainedConfig._decode_special_floats(given)
        self.depth = self._config(self.given).num_hidden_layers
        require_whole("num_hidden_layers", self.depth, 1, LIMITS["num_hidden_layers"])
        self.fields = self._without_derived(self.given)
        self.parts = self._parts(range(self.depth), "meta")
        self.least_layers = self._least_layers()

    def _config(self, fields: Fields) -> PreTrainedConfig:
        return self.config_class(**copy.deepcopy(fields))

    def _without_derived(self, fields: Fields) -> Fields:
        """Leaves out what the class works out for itself, so that it does so again at the new size."""
        declared = {*inspect.signature(self.config_class.__init__).parameters, *self.config_class.__dataclass_fields__}
        declared |= set(self.config_class.attribute_map.values())
        taken = {name: value for name, value in fields.items() if name in declared or isinstance(value, dict)}
        derived = self._config(taken).to_dict()
        return {name: value for name, value in fields.items() if name in taken or derived.get(name) != value}

    def _least_layers(self) -> int:
        """The config may have ways of its own to tell layers apart. So the proof is in the modules that get built."""
        count = len(chosen_layers(self.fields, self.depth, 1))
        while count < self.depth:
            with suppress(Exception):  # the class refuses so few
                if self._parts(chosen_layers(self.fields, self.depth, count), "cpu") >= self.parts:
                    return count
            count += 1 + count // 4
        return self.depth

    def _parts(self, layers: Sequence[int], device: str) -> set[str]:
        """Returns the class of every module, and the last name of every parameter, in a model of those layers."""
        config = self._config(self._resized(Sizes(), layers, SOME_VOCABULARY))
        with torch.random.fork_rng(devices=[]), torch.device(device):
            model = self.model_class._from_config(config)
        names = {re.sub(r".*\.|\d+", "", name) for name, _ in model.named_parameters()}
        return names | {type(module).__name__ for module in model.modules()}

    @functools.cached_property
    def sizes(self) -> set[str]:
        """Those of SIZES that have an effect on this architecture."""
        layers = range(self.depth)
        plain = self._resized(Sizes(), layers, SOME_VOCABULARY)
        found = {name for name in SIZES if self._resized(_sizes({name: 13}), layers, SOME_VOCABULARY) != plain}
        return found | {"timescale"} if "A_log" in self.parts else found

    def _resized(self, sizes: Sizes, layers: Sequence[int], vocabulary: Fields) -> Fields:
        aliases = self.config_class.attribute_map
        fields = self.fields | with_layers(self.fields, self.depth, layers)
        for name in fields.keys() & {aliases.get("num_hidden_layers"), "num_hidden_layers", "num_blocks"}:
            fields[name] = len(layers)
        return narrowed(fields, aliases, sizes, vocabulary)

    def config(self, settings: Mapping[str, Any], vocabulary: Fields) -> PreTrainedConfig:
        """Returns the small config. A setting is one of SIZES, or a field of the config, which is then set last."""
        # transformers would keep a misspelt setting without a word, and train the default.
        check_names(
            settings, sorted({*SHARED, *self.sizes, *self.fields} - vocabulary.keys()), f"a setting of {self.name}"
        )
        sizes = _sizes(settings)
        own = {name: value for name, value in settings.items() if name not in SIZES}
        least = len(own["layer_types"]) if isinstance(own.get("layer_types"), list) else self.least_layers
        count = sizes.num_hidden_layers or least
        require("num_hidden_layers", count, count >= least, f"at least {least}, for a layer of each kind")
        layers = chosen_layers(self.fields, self.depth, count)[:count]
        with refusing(f"cannot build {self.name} at this size"):
            config = self._config(self._resized(sizes, layers, vocabulary) | own)
        for name, value in own.items():
            if value is not None and not isinstance(value, dict) and config.to_dict().get(name) != value:
                raise InputError(f"{name} would have no effect, since the rest of the config decides it")
        return config

    def build(self, settings: Mapping[str, Any], vocabulary: Fields) -> PreTrainedModel:
        config = self.config(settings, vocabulary)
        with refusing(f"cannot use {self.name}"):
            model = self.model_class._from_config(config, dtype=torch.float32)
            if model.device.type != "meta":
                require_causal(model)  # which also shows that its sizes fit together
        for module in model.modules():
            if names := [name for name, _ in module.named_parameters(recurse=False) if NO_MATRIX.fullmatch(name)]:
                module.no_weight_decay = names
        if timescale := settings.get("timescale"):
            _start_gates(model, timescale)
        return model

    def changes(self, settings: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Returns the old and the new value of each field that differs in the small config, but for the vocabulary."""
        small = self.config(settings, SOME_VOCABULARY).to_dict()
        names = [name for name in self.given if not re.search(f"{VOCABULARY}|{TOKENS}", name)]
        changed = {name: [self.given[name], small.get(name)] for name in names if small.get(name) != self.given[name]}
        return PreTrainedConfig._encode_special_floats(changed)


def stock_architecture(config: Fields, trust_remote_code: bool) -> StockArchitecture:
    """Takes a config as `stock_config` gives it."""
    return _architecture(json.dumps(config), trust_remote_code)


@functools.lru_cache(maxsize=64)
def _architecture(config: str, trust_remote_code: bool) -> StockArchitecture:
    fields = json.loads(config)
    with refusing(f"cannot build {fields['model_type']} at a small size"):
        return StockArchitecture(fields, trust_remote_code)


def _sizes(settings: Mapping[str, Any]) -> Sizes:
    given = {name: settings[name] for name in SIZES if settings.get(name) is not None}
    for name, value in given.items():
        if name == "timescale":
            require(name, value, type(value) in (int, float) and 0 < value <= LIMITS[name], "a positive number")
        else:
            require_whole(name, value, 1, LIMITS[name])
    return Sizes(**given)


@torch.no_grad()
def _start_gates(model: nn.Module, timescale: float) -> None:
    """Starts a gate exp(−e^A · softplus(z + b)) as our own mixers do. Only first weights change, not the layer."""
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            parameter.zero_()
        elif name.endswith(("dt_bias", "dt_proj.bias", "dt_proj_bias")):
            parameter.copy_(step_bias(1, timescale))
