"""The native one-pass layers. ../fused.py has their definitions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..shapes import expect_shape
from .library import call, empty_like


def _operator(name: str, arguments: str, check: Callable[..., None]) -> Callable[..., Tensor]:
    """Registers a kernel of some tensors and one scalar, whose output has the shape of its first input."""

    def forward(*args: Any) -> Tensor:
        *inputs, scalar = args
        check(*inputs)
        output = empty_like(inputs[0], inputs[0])
        call(f"{name}_forward", inputs, [output], scalar)
        return output

    def backward(d_output: Tensor, *args: Any) -> list[Tensor]:
        *inputs, scalar = args
        check(*inputs)
        expect_shape("d_output", d_output, inputs[0].shape)
        gradients = [empty_like(x, d_output) for x in inputs]
        call(f"{name}_backward", [*inputs, d_output], gradients, scalar)
        return gradients

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:-1])
        ctx.scalar = inputs[-1]

    def differentiate(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        gradients = backward_op(d_output, *inputs, ctx.scalar)
        return *(None if x is None else d for x, d in zip(inputs, gradients, strict=True)), None

    def register(suffix: str, function: Callable[..., Any], schema: str) -> Any:
        return torch.library.custom_op(
            f"statetrack::{name}{suffix}", function, mutates_args=(), device_types="cpu", schema=schema
        )

    forward_op = register("", forward, f"({arguments}) -> Tensor")
    backward_op = register("_backward", backward, f"(Tensor d_output, {arguments}) -> Tensor[]")
    forward_op.register_fake(lambda x, *_: empty_like(x, x))
    backward_op.register_fake(lambda d_output, *args: [empty_like(x, d_output) for x in args[:-1]])
    forward_op.register_autograd(differentiate, setup_context=remember)
    return forward_op


def _expect_axes(name: str, x: Tensor, axes: int) -> None:
    if x.ndim != axes or x.numel() == 0:
        raise ValueError(f"{name} has shape {list(x.shape)}, expected {axes} axes, none of them empty")


def _check_short_conv(x: Tensor, weight: Tensor) -> None:
    _expect_axes("x", x, 3)
    _expect_axes("weight", weight, 2)
    expect_shape("weight", weight, (weight.shape[0], x.shape[2]))


def _check_rms_norm(x: Tensor, weight: Tensor, gate: Tensor | None) -> None:
    _expect_axes("x", x, 2)
    expect_shape("weight", weight, (x.shape[1],))
    expect_shape("gate", gate, x.shape)


def _check_swiglu(x: Tensor, gate: Tensor) -> None:
    _expect_axes("x", x, 1)
    expect_shape("gate", gate, x.shape)


_short_conv = _operator("short_conv", "Tensor x, Tensor weight, bool activate", _check_short_conv)
_rms_norm = _operator("rms_norm", "Tensor x, Tensor weight, Tensor? gate, float eps", _check_rms_norm)
_swiglu = _operator("swiglu", "Tensor x, Tensor gate, float unused", _check_swiglu)


def short_conv(x: Tensor, weight: Tensor, activate: bool) -> Tensor:
    return _short_conv(x.float(), weight.float().T, activate).to(x.dtype)


def rms_norm(x: Tensor, weight: Tensor, gate: Tensor | None, eps: float) -> Tensor:
    gate = gate if gate is None else gate.float().flatten(0, -2)
    return _rms_norm(x.float().flatten(0, -2), weight.float(), gate, eps).view(x.shape).to(x.dtype)


def swiglu(x: Tensor, gate: Tensor) -> Tensor:
    return _swiglu(x.float().flatten(), gate.float().flatten(), 0.0).view(x.shape).to(x.dtype)
