"""Registers the architectures with the Auto classes of transformers: the built-in ones, and the user's own."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from .backbone import CausalLM, model_classes
from .config import StateTrackConfig
from .mixers.hybrid import HybridForCausalLM
from .mixers.table import MIXERS
from .own_mixers import SETTING_TYPES, config_class

ARCHITECTURES: dict[str, type[CausalLM]] = {}  # by model_type, less the prefix
Mixer = TypeVar("Mixer", bound=type[nn.Module])


def _register(lm: type[CausalLM]) -> None:
    config = lm.config_class
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, lm.backbone_class, exist_ok=True)
    AutoModelForCausalLM.register(config, lm, exist_ok=True)
    # Trainer looks a class up here to learn whether label smoothing must shift the labels.
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[config.model_type] = lm.__name__
    ARCHITECTURES[config.short_name()] = lm


for _lm in (*MIXERS.values(), HybridForCausalLM):
    _register(_lm)
BUILT_IN = tuple(ARCHITECTURES)


def register_mixer(name: str, /, **settings: Any) -> Callable[[Mixer], Mixer]:
    """Returns a class decorator that makes a mixer the architecture `statetrack_<name>`.

    The class takes the config, or the model's width as in `Mixer(d_model, n_heads=4)`, whose `n_heads` is then a
    setting. It has a plain `forward(x)`, or `forward(x, state)` by the protocol in sequences/recurrence.py.

    Args:
        name: Lower-case letters, digits and underscores. Registering a name again replaces the earlier class.
        **settings: Further fields of the mixer's config, with their defaults. Arguments of those names get them.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in BUILT_IN:
        raise ValueError(f"a mixer's name must be new, and of lower-case letters, digits and _, not {name!r}")
    taken = dir(StateTrackConfig)
    for key, default in settings.items():
        if key in taken or not isinstance(default, SETTING_TYPES):
            raise ValueError(
                f"the setting {key} must have a name of its own, and a number, bool or text as its default"
            )

    def register(mixer: Mixer) -> Mixer:
        if not (isinstance(mixer, type) and issubclass(mixer, nn.Module)):
            raise TypeError(f"a mixer must be a subclass of torch.nn.Module, not {mixer!r}")
        _, MIXERS[name] = model_classes(config_class(name, mixer, settings), mixer)
        _register(MIXERS[name])
        return mixer

    return register
