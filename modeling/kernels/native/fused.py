"""The native one-pass layers. ../fused.py has their definitions, and the transformer that of attention."""

import functools

import torch
from torch import Tensor

from .library import call
from .operators import Signature, operator

ATTENTION = Signature({"q": "BTHK", "k": "BTHK", "v": "BTHK", "turns": "TK"}, ["BTHK"], lambda K, **_: K % 2 == 0)
LOSS = Signature({"logits": "NC", "targets": "N"}, ["N"])
REFLECTIONS = Signature({"y": "*C", "projected": "*P", "biases": "F"}, ["*C"], lambda C, P, F, **_: P == F * (C + 1))
MIXED = Signature(
    {"written": "*C", "y": "*C", "before": "*C", "from_x": "*P", "by_y": "PC", "biases": "F"}, ["*C"], REFLECTIONS.holds
)

linear = operator("linear", Signature({"x": "*I", "weight": "OI"}, ["*O"]))
_attention = operator("attention", ATTENTION)
_cross_entropy = operator("cross_entropy", LOSS)
_margin_cost = operator("margin_cost", LOSS, "float margin")
_mixed_shapes = functools.lru_cache(MIXED.output_shapes)
_reflections = operator("reflections", REFLECTIONS)
_rms_norm = operator("rms_norm", Signature({"x": "*C", "weight": "C", "gate?": "*C"}, ["*C"]), "float eps")
_short_conv = operator("short_conv", Signature({"x": "BTC", "weight": "CW"}, ["BTC"]), "bool activate")
_swiglu = operator("swiglu", Signature({"x": "N", "gate": "N"}, ["N"]))


def attention(q: Tensor, k: Tensor, v: Tensor, angles: Tensor) -> Tensor:
    """Returns causal attention for q, k, v [B,T,H,K], after RoPE by `angles` [T,K/2], which get no gradient."""
    return _attention(q, k, v, torch.cat([angles.cos(), angles.sin()], dim=-1).detach())


def short_conv(x: Tensor, weight: Tensor, activate: bool) -> Tensor:
    return _short_conv(x.float(), weight.float(), scalar=activate).to(x.dtype)


def rms_norm(x: Tensor, weight: Tensor, gate: Tensor | None, eps: float) -> Tensor:
    return _rms_norm(x.float(), weight.float(), gate if gate is None else gate.float(), scalar=eps).to(x.dtype)


def swiglu(x: Tensor, gate: Tensor) -> Tensor:
    return _swiglu(x.float().flatten(), gate.float().flatten()).view(x.shape).to(x.dtype)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return _cross_entropy(logits.float(), targets.float())


def reflections(y: Tensor, projected: Tensor, biases: Tensor) -> Tensor:
    return _reflections(y.float(), projected.float(), biases.float())


def mixed_input(written: Tensor, y: Tensor, before: Tensor, from_x: Tensor, by_y: Tensor, biases: Tensor) -> Tensor:
    """Returns `reflections(written − y, from_x + before · by_yᵀ, biases) + y`, with no gradient and no tracing."""
    inputs = written, y, before, from_x, by_y, biases
    (shape,) = _mixed_shapes(*(x.shape for x in inputs))
    result = y.new_empty(shape)
    call("mixed_input", inputs, [result], by_rows=True)
    return result


def margin_cost(logits: Tensor, targets: Tensor, margin: float) -> Tensor:
    return _margin_cost(logits.float(), targets.float(), scalar=margin)
