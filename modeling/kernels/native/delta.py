"""The native delta rule, registered so that autograd and torch.compile can see it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..derivatives import require_plain_backward
from ..shapes import check_delta_rule, expect_shape
from .library import call, empty_like
from .operators import without_dispatcher

INPUTS = 7  # q, k, v, beta, decay, state, read


def delta_rule(*inputs: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    training = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)
    output, final_state, _ = _run(*(x if x is None else x.float() for x in inputs), scale, training)
    return output, final_state


def _channels(x: Tensor | None) -> Tensor | None:
    """Gives beta and a scalar decay a last axis of one channel."""
    return x.unsqueeze(-1) if x is not None and x.ndim == 3 else x


def _allocate_forward(q: Tensor, v: Tensor, training: bool) -> tuple[Tensor, Tensor, Tensor]:
    (B, T, H, K), V = q.shape, v.shape[3]
    return q.new_empty(B, T, H, V), q.new_empty(B, H, K, V), empty_like(v if training else None, q)


def _forward(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, state: Tensor | None, read: Tensor | None,
    scale: float, training: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    check_delta_rule(q, k, v, beta, decay, state)
    expect_shape("read", read, k.shape)
    output, final_state, error = _allocate_forward(q, v, training)
    inputs = [q, k, v, _channels(beta), _channels(decay), state, read]
    call("delta_rule_forward", inputs, [error if training else None, output, final_state], scale)
    return output, final_state, error


def _backward(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, state: Tensor | None, read: Tensor | None,
    error: Tensor, d_output: Tensor, d_final: Tensor, scale: float,
) -> list[Tensor]:  # fmt: skip
    check_delta_rule(q, k, v, beta, decay, d_final)
    expect_shape("initial_state", state, d_final.shape)
    expect_shape("read", read, k.shape)
    expect_shape("error", error, v.shape)
    expect_shape("d_output", d_output, (*q.shape[:3], v.shape[3]))
    inputs = [q, k, v, beta, decay, state, read]
    gradients = [empty_like(x, q) for x in inputs]
    outputs = [None if x is None else _channels(d) for x, d in zip(inputs, gradients, strict=True)]
    call("delta_rule_backward", [*map(_channels, inputs), error, d_output, d_final], outputs, scale)
    return gradients


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:INPUTS], output[2])
    ctx.scale, ctx.shapes = inputs[INPUTS], (output[0].shape, output[1].shape)
    ctx.mark_non_differentiable(output[2])
    ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros for the errors


def _differentiate(run: Callable[..., list[Tensor]], ctx: Any, *d_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
    require_plain_backward(*d_outputs)
    saved = ctx.saved_tensors
    given = [saved[0].new_zeros(shape) if d is None else d for d, shape in zip(d_outputs, ctx.shapes, strict=False)]
    gradients = run(*saved, *given, ctx.scale)
    return *(None if x is None else d for x, d in zip(saved[:INPUTS], gradients, strict=True)), None, None


_register: Callable[..., Any] = partial(torch.library.custom_op, mutates_args=(), device_types="cpu")
_forward_op = _register("statetrack::delta_rule", _forward)
_backward_op = _register("statetrack::delta_rule_backward", _backward)
_forward_op.register_fake(lambda q, k, v, *others: _allocate_forward(q, v, training=others[-1]))
_backward_op.register_fake(lambda *args: [empty_like(x, args[0]) for x in args[:INPUTS]])
_forward_op.register_autograd(partial(_differentiate, _backward_op), setup_context=_remember)
_run = without_dispatcher("delta_rule", _forward_op, _forward, _remember, partial(_differentiate, _backward))
