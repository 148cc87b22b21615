"""A mixer of the delta family as one native call: for a whole sequence in training, and for one token in decoding.

Decoding does not wait for the switch, since it is also for `generate` and for a user's own loop. So it checks at every
token that nothing watches or replaces the convolutions and the norm that it stands in for.
"""

from typing import Any

import torch
from torch import Tensor

from ..hooks import is_plain
from ..kernels.backends import native, runs_directly
from ..layers import RMSNorm, ShortConv, trains_whole
from ..sequences.cache import State


def short_cut(mixer: Any, x: Tensor, state: State | None) -> tuple[Tensor, State] | None:
    """Returns what this `DeltaNet` would for x [B,T,D], or None if no short cut applies."""
    if not mixer.has_usual_layers:
        return None
    if state:
        return _decode(mixer, x, state) if _can_decode(mixer, x, state) else None
    return (_train(mixer, x), ()) if trains_whole(mixer) else None  # in training nothing reads the next state


def _train(mixer: Any, x: Tensor) -> Tensor:
    beta = mixer.beta(x).view(len(x), -1, mixer.config.num_heads)
    convolved = mixer.q_proj, mixer.q_conv1d, mixer.k_proj, mixer.k_conv1d, mixer.v_proj, mixer.v_conv1d
    output = (layer and layer.weight for layer in (mixer.g_proj, mixer.o_norm, mixer.o_proj))
    inputs = [x, *(layer.weight for layer in convolved), beta, mixer.decay(x), *output]
    return native.whole_layer("whole_delta_mixer", inputs, mixer.o_norm.eps, mixer.q_conv1d.activate)


def whole_gla(mixer: Any, x: Tensor, decay: Tensor) -> Tensor:
    """Returns what this `GLA` would from the start state. It is a delta rule that erases nothing."""
    before = (layer.weight for layer in (mixer.q_proj, mixer.k_proj, mixer.v_proj))
    after = (layer.weight for layer in (mixer.g_proj, mixer.o_norm, mixer.o_proj))
    return native.whole_layer("whole_gla_mixer", [x, *before, decay, *after], mixer.o_norm.eps)


def _can_decode(mixer: Any, x: Tensor, state: State) -> bool:
    layers = mixer._modules
    return (
        x.shape[1] == 1
        and not torch.is_grad_enabled()
        and runs_directly(mixer.config.backend, x, *state)
        and layers["q_conv1d"].width > 1
        and all(is_plain(layers[name], ShortConv) for name in ("q_conv1d", "k_conv1d", "v_conv1d"))
        and is_plain(layers["o_norm"], RMSNorm)
    )


def _decode(mixer: Any, x: Tensor, state: State) -> tuple[Tensor, State]:
    S, q_window, k_window, v_window = state
    convolutions = (
        (mixer.q_proj(x), q_window, mixer.q_conv1d.weight),
        (mixer.k_proj(x), k_window, mixer.k_conv1d.weight),
        (mixer.v_proj(x), v_window, mixer.v_conv1d.weight),
    )
    gate = None if mixer.g_proj is None else mixer.g_proj(x)
    options = {"eps": mixer.o_norm.eps, "activate": mixer.q_conv1d.activate}
    o, state = native.delta_token(convolutions, mixer.beta(x), mixer.decay(x), S, mixer.o_norm.weight, gate, **options)
    return mixer.o_proj(o), state
