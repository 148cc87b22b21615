"""Registers the architectures with the Auto classes of transformers: the built-in ones, and the user's own."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from .backbone import CausalLM, model_classes
from .config import PREFIX, StateTrackConfig
from .mixers.hybrid import HybridForCausalLM
from .mixers.table import MIXERS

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
    """Returns a class decorator that makes a recurrent mixer the architecture `statetrack_<name>`.

    The class is built as `Mixer(config)`, and follows the protocol in recurrence.py.

    Args:
        name: Lower-case letters, digits and underscores. Registering a name again replaces the earlier class.
        **settings: Further fields of the mixer's config, with their defaults.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in BUILT_IN:
        raise ValueError(f"a mixer's name must be new, and of lower-case letters, digits and _, not {name!r}")
    taken = dir(StateTrackConfig)
    for key, default in settings.items():
        if key in taken or not isinstance(default, bool | int | float | str):
            raise ValueError(
                f"the setting {key} must have a name of its own, and a number, bool or text as its default"
            )

    def register(mixer: Mixer) -> Mixer:
        if not (isinstance(mixer, type) and issubclass(mixer, nn.Module)):
            raise TypeError(f"a mixer must be a subclass of torch.nn.Module, not {mixer!r}")
        _, MIXERS[name] = model_classes(_config_class(name, settings), mixer)
        _register(MIXERS[name])
        return mixer

    return register


def _config_class(name: str, settings: dict[str, Any]) -> type[StateTrackConfig]:
    """Returns the config that a built-in architecture's file would spell out."""
    types = {key: float | int if type(default) is float else type(default) for key, default in settings.items()}
    # Only a setting whose default is a positive whole number is taken for a size.
    free = tuple(key for key, default in settings.items() if type(default) is not int or default <= 0)
    fields = {"model_type": PREFIX + name, "any_sign": StateTrackConfig.any_sign + free, "__annotations__": types}
    # transformers finds a model by its config's class name, so that must be unlike any other.
    return type(f"StateTrack_{name}_Config", (StateTrackConfig,), {"__module__": __name__} | fields | settings)
