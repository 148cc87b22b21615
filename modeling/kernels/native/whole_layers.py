"""A whole layer as one native call and one node of autograd. It can be differentiated once, and cannot be traced."""

import ctypes
import weakref
from typing import Any

import torch
from torch import Tensor

from ..guards import require_plain_backward
from .library import call, instruction_set, library


class Tape(ctypes.c_void_p):
    """What a forward pass keeps for the backward pass."""

    def __init__(self) -> None:
        kernels = library(instruction_set())
        kernels.new_tape.restype = ctypes.c_void_p
        super().__init__(kernels.new_tape())
        if not self:
            raise MemoryError("a tape could not be allocated")
        weakref.finalize(self, kernels.delete_tape, ctypes.c_void_p(self.value))


class WholeLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: str, scalars: tuple[float, ...], *given: Any) -> Tensor:
        inputs = [x if x is None else x.contiguous() for x in given]
        ctx.save_for_backward(*inputs)
        ctx.tape = Tape()
        y = torch.empty_like(given[0], memory_format=torch.contiguous_format)
        call(function, inputs, [y], ctx.tape, *scalars)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        require_plain_backward(dy)
        gradients = [x if x is None else torch.empty_like(x) for x in ctx.saved_tensors]
        tape = ctx.tape
        ctx.tape = None
        if tape is None:
            raise RuntimeError("a whole layer can be differentiated only once")
        call("whole_backward", gradients, [dy.contiguous()], tape)
        return None, None, *gradients


def whole_layer(function: str, inputs: list[Tensor | None], *scalars: float) -> Tensor:
    """Returns the output, which has the first input's shape. ../csrc/whole_layers.cpp lists the inputs, unchecked."""
    return WholeLayer.apply(function, scalars, *inputs)
