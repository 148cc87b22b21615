"""Trains a small model on the CPU without the two costs that dominate at its size.

A library's matrix multiply spends most of its time packing matrices that already fit in the cache. And torch's threads
meet after each of hundreds of short operators, so they all wait whenever another program takes one of the cores.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..eval.greedy import is_recurrent
from ..modeling.backbone import CausalLM
from ..modeling.kernels.backends import is_transformed, native
from .recipe import Recipe

MOST_WEIGHTS = 2**16  # in a matrix that the native multiply takes
MOST_ACTIVATIONS = 2**19  # tokens in a pass × hidden_size, up to which torch's other operators gain little from threads


class NativeLinear(nn.Linear):
    """`nn.Linear` on the native multiply, wherever gradients are wanted. Scoring computes as it does anywhere else."""

    def forward(self, x: Tensor) -> Tensor:
        suits = x.dtype == self.weight.dtype == torch.float32 and x.ndim > 1 and x.numel() > 0
        if not (suits and torch.is_grad_enabled()) or torch.is_autocast_enabled("cpu") or is_transformed():
            return super().forward(x)
        y = native.linear(x, self.weight)
        return y if self.bias is None else y + self.bias


@contextmanager
def tuned_if_small(model: PreTrainedModel, recipe: Recipe, accelerator: Accelerator) -> Iterator[None]:
    """Applies both remedies where they help, and undoes them afterwards. Which apply never depends on a timing."""
    with ExitStack() as stack:
        if _runs_natively(model, accelerator):
            layers = [module for module in model.modules() if type(module) is nn.Linear]
            narrow = [layer for layer in layers if layer.weight.numel() <= MOST_WEIGHTS]
            for layer in narrow:
                layer.__class__ = NativeLinear
                stack.callback(setattr, layer, "__class__", nn.Linear)
            activations = recipe.tokens_per_step // recipe.gradient_accumulation_steps * model.config.hidden_size
            if narrow == layers and is_recurrent(model) and activations <= MOST_ACTIVATIONS:
                stack.enter_context(native.own_threads())
        yield


def _runs_natively(model: PreTrainedModel, accelerator: Accelerator) -> bool:
    """Returns whether it is one of this project's models, unwrapped, in fp32 on a CPU with wide vectors."""
    if not isinstance(model, CausalLM) or model.config.backend not in ("auto", "native") or native is None:
        return False
    alone = accelerator.device.type == "cpu" and accelerator.num_processes == 1
    return alone and accelerator.mixed_precision == "no" and native.instruction_set() != "baseline"
