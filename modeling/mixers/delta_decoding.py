"""A short cut for decoding with the delta family, where calling each small layer costs far more than its arithmetic.

It stands in for the convolutions, the norms and the recurrence, so it is taken only where nothing watches or replaces
those layers. The projections are called as always.
"""

from typing import Any

import torch
from torch import Tensor

from ..hooks import is_plain
from ..kernels.backends import native, use_native
from ..layers import RMSNorm, ShortConv
from ..sequences.cache import State


def can_decode_natively(mixer: Any, x: Tensor, state: State) -> bool:
    """Returns whether `decode_natively` computes what this `DeltaNet` would, for x [B,T,D]."""
    if x.shape[1] != 1 or torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    in_fp32 = type(x) is Tensor and all(part.dtype is torch.float32 for part in (x, *state))
    layers = mixer._modules
    return (
        mixer.has_usual_layers
        and in_fp32
        and not torch.is_autocast_enabled("cpu")
        and use_native(mixer.config.backend, x.device, x.dtype)
        and all(is_plain(layers[name], ShortConv) for name in ("q_conv1d", "k_conv1d", "v_conv1d"))
        and is_plain(layers["o_norm"], RMSNorm)
    )


def decode_natively(mixer: Any, x: Tensor, state: State) -> tuple[Tensor, State]:
    """Returns what `DeltaNet.forward` does."""
    S, q_window, k_window, v_window = state
    convolutions = (
        (mixer.q_proj(x), q_window, mixer.q_conv1d.weight),
        (mixer.k_proj(x), k_window, mixer.k_conv1d.weight),
        (mixer.v_proj(x), v_window, mixer.v_conv1d.weight),
    )
    beta = mixer.b_gate(mixer.b_proj(x)) * mixer.largest_beta
    gate, norm = None if mixer.g_proj is None else mixer.g_proj(x), mixer.o_norm
    o, state = native.delta_token(
        convolutions, beta, mixer.decay(x), S, norm.weight, gate, eps=norm.eps, activate=mixer.q_conv1d.activate
    )
    return mixer.o_proj(o), state
