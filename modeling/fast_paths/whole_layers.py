"""Trains the MLP and the delta family as one native call each, since in a small model the calls themselves are costly.

Attention with small heads gets a kernel too: torch's own computes many of the scores that causality hides.

The layers' own `forward` stays the definition. It runs wherever there is a state or no gradient, and in any layer that
is a user's or has a hook or an adapter.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache

from .. import layers
from ..backbone import CausalLM
from ..hooks import is_plain
from ..kernels.backends import native
from ..mixers.deltanet import DeltaNet
from ..mixers.transformer import Attention
from ..sequences.cache import State

BUILT_IN = (layers.__package__ or "", "torch.nn")  # where the classes are that the native layers were written for
LARGEST_HEAD = 32  # of attention; beyond it, a library's matrix multiply catches up


def _is_learning(layer: nn.Module) -> bool:
    return layer.training and torch.is_grad_enabled()


def _mlp(mlp: Any, x: Tensor) -> Tensor:
    if not _is_learning(mlp):
        return layers.SwiGLU.forward(mlp, x)
    return native.whole_layer("whole_mlp", [x, mlp.gate_proj.weight, mlp.up_proj.weight, mlp.down_proj.weight])


def _delta_mixer(mixer: Any, x: Tensor, state: State | None) -> tuple[Tensor, State]:
    """In training nothing reads the next state, so there is none."""
    if state or not _is_learning(mixer):
        return DeltaNet.forward(mixer, x, state)
    beta = (mixer.b_gate(mixer.b_proj(x)) * mixer.largest_beta).view(len(x), -1, mixer.config.num_heads)
    convolved = mixer.q_proj, mixer.q_conv1d, mixer.k_proj, mixer.k_conv1d, mixer.v_proj, mixer.v_conv1d
    output = (layer and layer.weight for layer in (mixer.g_proj, mixer.o_norm, mixer.o_proj))
    inputs = [x, *(layer.weight for layer in convolved), beta, mixer.decay(x), *output]
    return native.whole_layer("whole_delta_mixer", inputs, mixer.o_norm.eps, mixer.q_conv1d.activate), ()


def _attention(mixer: Any, x: Tensor, mask: Tensor | None, cache: Cache | None, layer: int) -> Tensor:
    if mask is not None or cache is not None or not _is_learning(mixer):
        return Attention.forward(mixer, x, mask, cache, layer)
    q, k, v = mixer.project(x)
    return mixer.o_proj(native.attention(q, k, v, mixer.angles(torch.arange(x.shape[1]))).flatten(2))


def _native_forward(layer: nn.Module) -> Callable[..., Any] | None:
    if isinstance(layer, DeltaNet) and layer.has_usual_layers:
        return _delta_mixer
    if isinstance(layer, Attention) and layer.config.key_size <= LARGEST_HEAD:
        return _attention
    return _mlp if isinstance(layer, layers.SwiGLU) else None


def _is_as_built(layer: nn.Module) -> bool:
    return all(type(part).__module__.startswith(BUILT_IN) and is_plain(part, type(part)) for part in layer.modules())


@contextmanager
def whole_layers(model: CausalLM) -> Iterator[None]:
    """The model must be in fp32 on the CPU, and get no cache while it trains."""
    with ExitStack() as restore:
        # Only a block's own layers: a user's mixer that holds one of ours may read its state.
        for layer in (layer for block in model.model.blocks() for layer in (block.attn, block.mlp)):
            if (forward := _native_forward(layer)) and _is_as_built(layer):
                layer.forward = partial(forward, layer)
                restore.callback(delattr, layer, "forward")
        yield
