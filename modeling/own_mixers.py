"""Fits a user's module to the backbone: what its constructor is given, and whether its state suits the cache."""

import functools
import inspect
from collections.abc import Mapping
from inspect import Parameter
from typing import Any

import torch
from torch import Tensor, nn

from .backbone import initialised_in_fp32
from .checks.soundness import keeping_random_state
from .config import PREFIX, StateTrackConfig
from .sequences.plain import forward_parameters, needs_state

CONFIGS = ("config", "cfg", "conf", "args", "hparams", "params", "settings")
WIDTHS = (  # of the model, as constructors name it, the surest first
    *("d_model", "model_dim", "embed_dim", "n_embd", "dim", "d", "width", "input_size", "input_dim", "in_features"),
    *("channels", "features", "hidden_size", "hidden_dim", "output_size", "output_dim", "out_features"),
)
DEPTHS = ("depth", "layer_idx")
SETTING_TYPES = (bool, int, float, str)
ROWS = 5  # on which a mixer is tried


def config_class(name: str, mixer: type[nn.Module], declared: dict[str, Any]) -> type[StateTrackConfig]:
    """Returns the config that a built-in architecture's file would spell out, with the `declared` settings."""
    own = {} if mixer.__init__ is nn.Module.__init__ else inspect.signature(mixer.__init__).parameters
    parameters = [each for each in list(own.values())[1:] if each.kind is not Parameter.VAR_KEYWORD]
    takes_config = bool(parameters) and parameters[0].name not in declared and _is_config(parameters[0], mixer)
    parameters = [each for each in parameters[takes_config:] if each.kind is not Parameter.VAR_POSITIONAL]
    sources, settings = _read_arguments(parameters, declared, takes_config)

    def build_mixer(config: StateTrackConfig, kind: type[nn.Module], depth: int) -> nn.Module:
        values = {key: depth if field is None else getattr(config, field) for key, field in sources.items()}
        return kind(config, **values) if takes_config else kind(**values)

    @functools.cache
    def keeps_state() -> bool:
        return _keeps_state(mixer, untried)

    def layer_type(settings: Mapping[str, Any]) -> str:
        return "linear_attention" if keeps_state() else "full_attention"

    types = {key: float | int if type(default) is float else type(default) for key, default in settings.items()}
    # Only a setting whose default is a positive whole number is taken for a size.
    free = tuple(key for key, default in settings.items() if type(default) is not int or default <= 0)
    fields = {
        "__module__": __name__,
        "__annotations__": types,
        "model_type": PREFIX + name,
        "any_sign": StateTrackConfig.any_sign + free,
        "attribute_map": {alias: "hidden_size" for alias in WIDTHS[:5] if alias not in settings},
        "build_mixer": build_mixer,
    }
    untried = type("Untried", (StateTrackConfig,), fields | settings)  # a config asks for its layer type as it is made
    # transformers finds a model by its config's class name, so that must be unlike any other.
    return type(
        f"StateTrack_{name}_Config", (untried,), {"__module__": __name__, "layer_type": staticmethod(layer_type)}
    )


def _read_arguments(
    parameters: list[Parameter], declared: dict[str, Any], takes_config: bool
) -> tuple[dict[str, str | None], dict[str, Any]]:
    """Returns the field of the config that each argument gets, or None for the depth, and all the mixer's settings."""
    free = [each.name for each in parameters if each.name not in declared and each.name not in DEPTHS]
    required = [each.name for each in parameters if each.name in free and each.default is Parameter.empty]
    width = None if takes_config else next(iter([name for name in WIDTHS if name in free] + required), None)
    sources: dict[str, str | None] = {}
    settings = dict(declared)
    for parameter in parameters:
        name, default = parameter.name, parameter.default
        if name in DEPTHS and (takes_config or (name not in declared and default in (Parameter.empty, None, 0))):
            sources[name] = None
        elif name in declared:
            sources[name] = name
        elif name == width or (name in required and name in WIDTHS):
            sources[name] = "hidden_size"
        elif name in required:
            raise TypeError(f"the mixer needs a value for {name}; give one, as in register_mixer(name, {name}=…)")
        elif not takes_config and isinstance(default, SETTING_TYPES) and name not in dir(StateTrackConfig):
            sources[name] = name
            settings[name] = default
    return sources, settings


def _is_config(first: Parameter, mixer: type[nn.Module]) -> bool:
    """Returns whether a constructor's first argument is the config. Beside `forward(x, state)` it may have any name."""
    is_number = first.name in WIDTHS or first.annotation in (int, "int") or isinstance(first.default, SETTING_TYPES)
    return first.name in CONFIGS or (not is_number and len(forward_parameters(mixer)) > 1)


def _keeps_state(mixer: type[nn.Module], config: type[StateTrackConfig]) -> bool:
    """Returns whether a small one, tried on pieces of three lengths, returns a tuple of tensors of constant shapes."""
    if len(forward_parameters(mixer)) < 2:
        return False
    is_meant_to = needs_state(mixer) or forward_parameters(mixer)[1].name == "state"
    state = None
    shapes = set()
    with keeping_random_state(torch.device("cpu")), torch.device("cpu"), torch.no_grad():
        try:
            small = config()
            layer = initialised_in_fp32(small.build_mixer, mixer, 0).float().eval()
            for length in (1, 2, 70):
                output = layer(torch.randn(ROWS, length, small.hidden_size, dtype=torch.float32), state)
                if isinstance(output, Tensor) or len(output) != 2:
                    return False
                state = output[1]
                shapes.add(_shapes(state))
                if len(shapes) > 1 or None in shapes:
                    return False
        except Exception:  # it may need other settings or a GPU. If it is broken, the checks before a score say how
            return is_meant_to
    return is_meant_to or bool(state)


def _shapes(state: Any) -> tuple[torch.Size, ...] | None:
    """Returns the shapes of a state's tensors, or None if the cache cannot hold it."""
    parts = () if state is None else state
    if not isinstance(parts, tuple) or len(parts) > StateTrackConfig.number_of_conv_states:
        return None
    fits = all(isinstance(part, Tensor) and part.shape[:1] == (ROWS,) for part in parts)
    return tuple(part.shape for part in parts) if fits else None
