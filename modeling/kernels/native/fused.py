"""The native one-pass layers. ../fused.py has their definitions, and the transformer that of attention."""

import torch
from torch import Tensor

from ..shapes import expect_shape
from .operators import Shape, expect_axes, operator


def _expect_rows(x: Tensor) -> None:
    expect_axes("x", x, max(x.ndim, 2))


def _short_conv_shapes(x: Tensor, weight: Tensor) -> list[Shape]:
    expect_axes("x", x, 3)
    expect_axes("weight", weight, 2)
    expect_shape("weight", weight, (x.shape[2], weight.shape[1]))
    return [x.shape]


def _linear_shapes(x: Tensor, weight: Tensor) -> list[Shape]:
    _expect_rows(x)
    expect_axes("weight", weight, 2)
    expect_shape("weight", weight, (weight.shape[0], x.shape[-1]))
    return [(*x.shape[:-1], weight.shape[0])]


def _rms_norm_shapes(x: Tensor, weight: Tensor, gate: Tensor | None) -> list[Shape]:
    _expect_rows(x)
    expect_shape("weight", weight, x.shape[-1:])
    expect_shape("gate", gate, x.shape)
    return [x.shape]


def _swiglu_shapes(x: Tensor, gate: Tensor) -> list[Shape]:
    expect_axes("x", x, 1)
    expect_shape("gate", gate, x.shape)
    return [x.shape]


def _attention_shapes(q: Tensor, k: Tensor, v: Tensor, turns: Tensor) -> list[Shape]:
    expect_axes("q", q, 4)
    expect_shape("q", q, (*q.shape[:3], q.shape[3] // 2 * 2))
    expect_shape("k", k, q.shape)
    expect_shape("v", v, q.shape)
    expect_shape("turns", turns, (q.shape[1], q.shape[3]))
    return [q.shape]


def _cross_entropy_shapes(logits: Tensor, targets: Tensor) -> list[Shape]:
    expect_axes("logits", logits, 2)
    expect_shape("targets", targets, logits.shape[:1])
    return [targets.shape]


_attention = operator("attention", "Tensor q, Tensor k, Tensor v, Tensor turns, float unused", _attention_shapes)
_cross_entropy = operator("cross_entropy", "Tensor logits, Tensor targets, float unused", _cross_entropy_shapes)
_linear = operator("linear", "Tensor x, Tensor weight, float unused", _linear_shapes, by_rows=True)
_short_conv = operator("short_conv", "Tensor x, Tensor weight, bool activate", _short_conv_shapes)
_rms_norm = operator("rms_norm", "Tensor x, Tensor weight, Tensor? gate, float eps", _rms_norm_shapes, by_rows=True)
_swiglu = operator("swiglu", "Tensor x, Tensor gate, float unused", _swiglu_shapes)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return _linear(x, weight, 0.0)


def attention(q: Tensor, k: Tensor, v: Tensor, angles: Tensor) -> Tensor:
    """Returns causal attention for q, k, v [B,T,H,K], after RoPE by `angles` [T,K/2], which get no gradient."""
    return _attention(q, k, v, torch.cat([angles.cos(), angles.sin()], dim=-1).detach(), 0.0)


def short_conv(x: Tensor, weight: Tensor, activate: bool) -> Tensor:
    return _short_conv(x.float(), weight.float(), activate).to(x.dtype)


def rms_norm(x: Tensor, weight: Tensor, gate: Tensor | None, eps: float) -> Tensor:
    return _rms_norm(x.float(), weight.float(), gate if gate is None else gate.float(), eps).to(x.dtype)


def swiglu(x: Tensor, gate: Tensor) -> Tensor:
    return _swiglu(x.float().flatten(), gate.float().flatten(), 0.0).view(x.shape).to(x.dtype)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return _cross_entropy(logits.float(), targets.float(), 0.0)
