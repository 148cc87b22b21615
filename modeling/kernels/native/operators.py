"""Registers a pair of kernels, forward and backward, as one differentiable torch operator."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..guards import expect_shape, require_plain_backward
from .library import call


class Signature:
    """The axes of a kernel's tensors. The C++ relies on this check for its memory safety.

    Each letter stands for one size, 1 for itself, and * for one or more leading axes, which the kernel sees as one.

    Args:
        inputs: Each input's axes, by its name. A name that ends in ? may be given None.
        outputs: Each output's axes.
        holds: What else the sizes must meet. It is given them by their letters.
    """

    def __init__(self, inputs: dict[str, str], outputs: list[str], holds: Callable[..., bool] | None = None) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.holds = holds

    def output_shapes(self, *shapes: Sequence[int] | None) -> list[tuple[int, ...]]:
        """Returns the outputs' shapes for inputs of these, and refuses inputs that do not fit together."""
        sizes: dict[str, Any] = {"1": 1}
        for (name, axes), shape in zip(self.inputs.items(), shapes, strict=True):
            if shape is None and name.endswith("?"):
                continue
            shape = shape or ()
            found = (shape[:-1], shape[-1]) if axes[0] == "*" and len(shape) > 1 else shape
            agrees = all(sizes.setdefault(axis, size) == size for axis, size in zip(axes, found, strict=False))
            if len(found) != len(axes) or not agrees or 0 in shape:
                raise ValueError(f"{name.rstrip('?')} has shape {list(shape)}, expected axes {axes} with {sizes}")
        if self.holds and not self.holds(**sizes):
            raise ValueError(f"the kernel does not take the sizes {sizes} for {self.inputs}")
        leading = sizes.get("*", ())
        return [(*leading, *(sizes[axis] for axis in axes.lstrip("*"))) for axes in self.outputs]


def operator(name: str, signature: Signature, scalar: str = "float unused", kept: int = 0) -> Callable[..., Any]:
    """Returns `run(*tensors, scalar=0.0)`, which calls `<name>_forward` and `<name>_backward` under autograd.

    The dispatcher costs more than these kernels do on a small model, so only a tracer goes through it.

    Args:
        name: The operator's name, in C++ and in `torch.ops.statetrack`.
        signature: Its tensors.
        scalar: The type and name of its last argument.
        kept: How many of the first outputs are only for the backward kernel, which gets them in place of a gradient.
    """
    count = len(signature.inputs)
    by_rows = signature.outputs[0].startswith("*")
    known_shapes = functools.lru_cache(signature.output_shapes)

    def allocate(args: Sequence[Any], shapes: Callable[..., list[tuple[int, ...]]], skipped: int = 0) -> list[Tensor]:
        """The kernel takes an empty tensor for an absent one."""
        wanted = shapes(*[x if x is None else x.shape for x in args[:count]])
        return [args[0].new_empty(shape) for shape in [0] * skipped + wanted[skipped:]]

    def returned(results: list[Tensor]) -> Any:
        return results[0] if len(results) == 1 else tuple(results)

    def forward(*args: Any, skipped: int = 0) -> Any:
        results = allocate(args, known_shapes, skipped)
        call(f"{name}_forward", args[:count], results, args[-1], by_rows=by_rows)
        return returned(results)

    def allocate_gradients(*args: Any) -> list[Tensor]:
        return [args[0].new_empty(0 if x is None else x.shape) for x in args[:count]]

    def backward(*args: Any) -> list[Tensor]:
        """Takes the inputs, what was kept, the other outputs' gradients, and the scalar."""
        shapes = known_shapes(*[x if x is None else x.shape for x in args[:count]])
        for gradient, shape in zip(args[count:-1], shapes, strict=True):
            expect_shape("an output's gradient", gradient, shape)
        gradients = allocate_gradients(*args)
        call(f"{name}_backward", args[:-1], gradients, args[-1], by_rows=by_rows)
        return gradients

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        results = output if isinstance(output, tuple) else (output,)
        ctx.save_for_backward(*inputs[:count], *results[:kept])
        ctx.mark_non_differentiable(*results[:kept])
        ctx.set_materialize_grads(False)  # or autograd would fill tensors of zeros for those that are kept
        ctx.shapes = [result.shape for result in results[kept:]]
        ctx.scalar = inputs[-1]
        return output

    def differentiate(run: Callable[..., list[Tensor]], ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        require_plain_backward(*given)
        saved = ctx.saved_tensors
        d_outputs = zip(given[kept:], ctx.shapes, strict=True)
        filled = [saved[0].new_zeros(shape) if d is None else d for d, shape in d_outputs]
        gradients = run(*saved, *filled, ctx.scalar)
        return *(None if x is None else d for x, d in zip(saved[:count], gradients, strict=True)), None

    register: Callable[..., Any] = functools.partial(torch.library.custom_op, mutates_args=(), device_types="cpu")
    tensors = "".join(f"Tensor? {each[:-1]}, " if each[-1] == "?" else f"Tensor {each}, " for each in signature.inputs)
    outputs = ", ".join(f"Tensor output_{i}" for i in range(len(signature.outputs)))
    forward_op = register(f"statetrack::{name}", forward, schema=f"({tensors}{scalar}) -> ({outputs})")
    backward_op = register(
        f"statetrack::{name}_backward", backward, schema=f"({tensors}{outputs}, {scalar}) -> Tensor[]"
    )
    forward_op.register_fake(lambda *args: returned(allocate(args, signature.output_shapes)))
    backward_op.register_fake(allocate_gradients)
    forward_op.register_autograd(functools.partial(differentiate, backward_op), setup_context=remember)

    passes = {
        "forward": staticmethod(lambda ctx, *args: remember(ctx, args, forward(*args))),
        "backward": staticmethod(functools.partial(differentiate, backward)),
    }
    direct: Any = type(name, (torch.autograd.Function,), passes)

    def run(*tensors: Tensor | None, scalar: float = 0.0) -> Any:
        if torch.compiler.is_compiling() or type(tensors[0]) not in (Tensor, torch.nn.Parameter):
            return forward_op(*tensors, scalar)
        if torch.is_grad_enabled() or torch.jit.is_tracing():
            return direct.apply(*tensors, scalar)
        return forward(*tensors, scalar, skipped=kept)

    return run
