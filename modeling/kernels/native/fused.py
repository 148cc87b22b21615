"""The native one-pass layers. ../fused.py has their definitions."""

from torch import Tensor

from ..shapes import expect_shape
from .operators import Shape, expect_axes, operator


def _short_conv_shapes(x: Tensor, weight: Tensor) -> list[Shape]:
    expect_axes("x", x, 3)
    expect_axes("weight", weight, 2)
    expect_shape("weight", weight, (weight.shape[0], x.shape[2]))
    return [x.shape]


def _rms_norm_shapes(x: Tensor, weight: Tensor, gate: Tensor | None) -> list[Shape]:
    expect_axes("x", x, 2)
    expect_shape("weight", weight, (x.shape[1],))
    expect_shape("gate", gate, x.shape)
    return [x.shape]


def _swiglu_shapes(x: Tensor, gate: Tensor) -> list[Shape]:
    expect_axes("x", x, 1)
    expect_shape("gate", gate, x.shape)
    return [x.shape]


def _cross_entropy_shapes(logits: Tensor, targets: Tensor) -> list[Shape]:
    expect_axes("logits", logits, 2)
    expect_shape("targets", targets, logits.shape[:1])
    return [targets.shape]


_cross_entropy = operator("cross_entropy", "Tensor logits, Tensor targets, float unused", _cross_entropy_shapes)
_short_conv = operator("short_conv", "Tensor x, Tensor weight, bool activate", _short_conv_shapes)
_rms_norm = operator("rms_norm", "Tensor x, Tensor weight, Tensor? gate, float eps", _rms_norm_shapes)
_swiglu = operator("swiglu", "Tensor x, Tensor gate, float unused", _swiglu_shapes)


def short_conv(x: Tensor, weight: Tensor, activate: bool) -> Tensor:
    return _short_conv(x.float(), weight.float().T, activate).to(x.dtype)


def rms_norm(x: Tensor, weight: Tensor, gate: Tensor | None, eps: float) -> Tensor:
    gate = gate if gate is None else gate.float().flatten(0, -2)
    return _rms_norm(x.float().flatten(0, -2), weight.float(), gate, eps).view(x.shape).to(x.dtype)


def swiglu(x: Tensor, gate: Tensor) -> Tensor:
    return _swiglu(x.float().flatten(), gate.float().flatten(), 0.0).view(x.shape).to(x.dtype)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return _cross_entropy(logits.float(), targets.float(), 0.0)
