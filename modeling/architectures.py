"""Registers the architectures with the Auto classes of transformers: the built-in ones, and the user's own."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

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
    ARCHITECTURES[config.short_name()] = lm


for _lm in (*MIXERS.values(), HybridForCausalLM):
    _register(_lm)
BUILT_IN = tuple(ARCHITECTURES)


def register_mixer(name: str, /, **settings: Any) -> Callable[[Mixer], Mixer]:
    """A class decorator that makes a recurrent mixer the architecture `statetrack_<name>`.

    The class is built as `Mixer(config)`, and follows the protocol in recurrence.py. `settings` become further fields
    of its config, with these defaults. Registering a name again replaces the earlier class.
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
        # Only a setting whose default is a positive whole number is taken for a size.
        free = tuple(key for key, default in settings.items() if type(default) is not int or default <= 0)
        fields = settings | {
            "model_type": PREFIX + name,
            "any_sign": StateTrackConfig.any_sign + free,
            "__annotations__": {key: type(default) for key, default in settings.items()},
            "__module__": __name__,
        }
        # transformers finds a model by its config's class name, so that must be unlike any other.
        config = type(f"StateTrack_{name}_Config", (StateTrackConfig,), fields)
        MIXERS[name] = model_classes(config, mixer)[1]
        _register(MIXERS[name])
        return mixer

    return register
