"""Runs a model's small linear layers on the native multiply, for the length of a run or of a scoring.

A library's multiply spends most of its time packing matrices that already fit in the cache. Outside this context the
layers are plain `nn.Linear`, which is what adapters, quantisers and exporters look for.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..backbone import CausalLM
from ..kernels.backends import is_traced, is_transformed, native

MOST_WEIGHTS = 2**16  # in a small matrix


class NativeLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        suits = x.dtype == self.weight.dtype == torch.float32 and x.is_cpu and x.ndim > 1 and x.numel() > 0
        if not suits or torch.is_autocast_enabled("cpu") or is_traced() or is_transformed():
            return super().forward(x)
        y = native.linear(x, self.weight)
        return y if self.bias is None else y + self.bias


@contextmanager
def native_multiplies(model: PreTrainedModel) -> Iterator[bool]:
    """Yields whether every linear layer now multiplies natively. Only this project's models on a CPU do."""
    ours = isinstance(model, CausalLM) and model.config.backend in ("auto", "native") and model.device.type == "cpu"
    if not ours or native is None or native.instruction_set() == "baseline":  # whose vectors are too narrow to gain
        yield False
        return
    layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
    with ExitStack() as restore:
        for layer in layers:
            if type(layer) is nn.Linear and layer.weight.numel() <= MOST_WEIGHTS:
                layer.__class__ = NativeLinear
                restore.callback(setattr, layer, "__class__", nn.Linear)
        yield all(type(layer) is NativeLinear for layer in layers)
