"""The switch for a small model's short cuts, where calling an operator costs more than its arithmetic.

Small matrices: a library's multiply spends most of its time packing matrices that already fit in the cache. With the
switch off the layers are plain `nn.Linear`, which is what adapters, quantisers and exporters look for.

Whole layers: a mixer or MLP that has the attribute `runs_whole` trains wholly or mostly as one native call while that
is set. The rest of its `forward` stays the definition, and runs wherever there is a state or no gradient.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .. import backbone
from ..hooks import is_plain
from ..kernels.backends import is_traced, is_transformed, native
from .stock import native_kernels

MOST_WEIGHTS = 2**16  # in a small matrix
BUILT_IN = (backbone.__package__ or "", "torch.nn")  # where the classes are that the native layers were written for


class NativeLinear(nn.Linear):
    """What a small linear layer is while the switch is on."""

    def forward(self, x: Tensor) -> Tensor:
        suits = x.dtype == self.weight.dtype == torch.float32 and x.is_cpu and x.ndim > 1 and x.numel() > 0
        if not suits or torch.is_autocast_enabled("cpu") or is_traced() or is_transformed():
            return super().forward(x)
        y = native.linear(x, self.weight)
        return y if self.bias is None else y + self.bias


@contextmanager
def fast_paths(model: PreTrainedModel) -> Iterator[bool]:
    """Switches on the short cuts that suit the model, and yields whether it is small enough for them all.

    Only a CPU has any. Meanwhile one of this project's models may train only in fp32, and without a cache. Another
    library's model gets the native kernels under its recurrences.
    """
    if not isinstance(model, backbone.CausalLM):
        with native_kernels(model):
            yield False
        return
    allowed = model.config.backend in ("auto", "native")
    if not allowed or model.device.type != "cpu" or native is None or not native.multiplies_fast():
        yield False
        return
    linears = [module for module in model.modules() if isinstance(module, nn.Linear)]
    with ExitStack() as restore:
        for linear in linears:
            if type(linear) is nn.Linear and linear.weight.numel() <= MOST_WEIGHTS:
                linear.__class__ = NativeLinear
                restore.callback(setattr, linear, "__class__", nn.Linear)
        is_small = all(type(linear) is NativeLinear for linear in linears)
        if is_small and not model.is_activation_checkpointing:  # which could not free what whole layers keep
            restore.enter_context(whole_layers(model))
        yield is_small


@contextmanager
def whole_layers(model: backbone.CausalLM) -> Iterator[None]:
    """Only a block's own layers run whole, since a user's mixer that holds one of ours may read its state."""
    with ExitStack() as restore:
        layers: list[Any] = [layer for block in model.model.blocks() for layer in (block.attn, block.mlp)]
        for layer in layers:
            if hasattr(layer, "runs_whole") and is_as_built(layer):
                restore.callback(setattr, layer, "runs_whole", layer.runs_whole)
                layer.runs_whole = True
        yield


def is_as_built(layer: nn.Module) -> bool:
    """Returns whether no part of it is a user's, or has a hook or an adapter."""
    return all(type(part).__module__.startswith(BUILT_IN) and is_plain(part, type(part)) for part in layer.modules())
