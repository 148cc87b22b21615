"""Registers a pair of kernels, forward and backward, as one differentiable torch operator."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..derivatives import require_plain_backward
from ..shapes import expect_shape
from .library import call, empty_like

Shape = Sequence[int]


def operator(
    name: str, arguments: str, shapes: Callable[..., list[Shape]], outputs: int = 1, by_rows: bool = False
) -> Callable[..., Any]:
    """Returns a function that runs the kernels `<name>_forward` and `<name>_backward` under autograd.

    Args:
        name: The operator's name, in C++ and in `torch.ops.statetrack`.
        arguments: Its schema's arguments: some tensors, and then one scalar.
        shapes: Checks the tensors, and returns the shape of each output.
        outputs: How many tensors it returns.
        by_rows: Whether the kernel sees all the leading axes of a tensor as one.
    """

    forward_kernel, backward_kernel = f"{name}_forward", f"{name}_backward"

    def allocate(*args: Any) -> Any:
        results = [args[0].new_empty(shape) for shape in shapes(*args[:-1])]
        return results[0] if outputs == 1 else tuple(results)

    def forward(*args: Any) -> Tensor | tuple[Tensor, ...]:
        results = allocate(*args)
        call(forward_kernel, args[:-1], [results] if outputs == 1 else results, args[-1], by_rows=by_rows)
        return results

    def allocate_gradients(*args: Any) -> list[Tensor]:
        return [empty_like(x, args[0]) for x in args[outputs:-1]]

    def backward(*args: Any) -> list[Tensor]:
        """Autograd has checked that each output's gradient has its shape."""
        gradients = allocate_gradients(*args)
        call(backward_kernel, args[outputs:-1] + args[:outputs], gradients, args[-1], by_rows=by_rows)
        return gradients

    def check_and_backward(*args: Any) -> list[Tensor]:
        for gradient, shape in zip(args[:outputs], shapes(*args[outputs:-1]), strict=True):
            expect_shape("an output's gradient", gradient, tuple(shape))
        return backward(*args)

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[:-1])
        ctx.scalar = inputs[-1]

    def differentiate(run: Callable[..., list[Tensor]], ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        require_plain_backward(*given)
        inputs = ctx.saved_tensors
        gradients = run(*given, *inputs, ctx.scalar)
        return *(None if x is None else d for x, d in zip(inputs, gradients, strict=True)), None

    def register(suffix: str, function: Callable[..., Any], schema: str) -> Any:
        return torch.library.custom_op(
            f"statetrack::{name}{suffix}", function, mutates_args=(), device_types="cpu", schema=schema
        )

    declared = "".join(f"Tensor d_output_{i}, " for i in range(outputs))
    forward_op = register("", forward, f"({arguments}) -> ({', '.join(['Tensor'] * outputs)})")
    backward_op = register("_backward", check_and_backward, f"({declared}{arguments}) -> Tensor[]")
    forward_op.register_fake(allocate)
    backward_op.register_fake(allocate_gradients)
    forward_op.register_autograd(partial(differentiate, backward_op), setup_context=remember)
    return without_dispatcher(name, forward_op, forward, remember, partial(differentiate, backward))


def without_dispatcher(
    name: str, registered: Callable[..., Any], forward: Callable[..., Any], remember: Callable[..., None],
    differentiate: Callable[..., Any],
) -> Callable[..., Any]:  # fmt: skip
    """Returns a function that calls the registered operator when it is traced, and otherwise a plain autograd function.

    The dispatcher costs more than these kernels do on a small model.
    """

    def forward_and_remember(ctx: Any, *args: Any) -> Any:
        output = forward(*args)
        remember(ctx, args, output)
        return output

    passes = {"forward": staticmethod(forward_and_remember), "backward": staticmethod(differentiate)}
    direct: Any = type(name, (torch.autograd.Function,), passes)

    def run(*args: Any) -> Any:
        if torch.compiler.is_compiling() or type(args[0]) not in (Tensor, torch.nn.Parameter):
            return registered(*args)
        return direct.apply(*args) if torch.is_grad_enabled() or torch.jit.is_tracing() else forward(*args)

    return run


def expect_axes(name: str, x: Tensor, axes: int) -> None:
    if x.ndim != axes or x.numel() == 0:
        raise ValueError(f"{name} has shape {list(x.shape)}, expected {axes} axes, none of them empty")
