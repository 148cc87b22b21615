"""The native steps of an optimiser, which change their tensors in place. All of those must be contiguous."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..guards import expect_shape
from .library import call


def clip_gradients(gradients: Sequence[Tensor], most: float) -> Tensor:
    """Scales them down if their norm exceeds `most`, and returns that norm."""
    norm = torch.empty((), dtype=torch.float32)
    call("clip_gradients", gradients, [norm], len(gradients), most)
    return norm


def muon_step(weights: Sequence[Any], momenta: Sequence[Tensor], rate: float, decay: float) -> None:
    """Updates each weight, a matrix or a stack of them, from its `grad`."""
    tensors: list[Tensor] = []
    for weight, momentum in zip(weights, momenta, strict=True):
        expect_shape("a momentum", momentum, weight.shape)
        tensors += weight, weight.grad.contiguous(), momentum
    call("muon_step", tensors, [], len(weights), rate, decay)
    torch.autograd.graph.increment_version(weights)
