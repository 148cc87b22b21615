"""The native one-pass layers. ../fused.py has their definitions, and the transformer that of attention."""

import torch
from torch import Tensor

from .operators import Signature, operator

ATTENTION = Signature({"q": "BTHK", "k": "BTHK", "v": "BTHK", "turns": "TK"}, ["BTHK"], lambda K, **_: K % 2 == 0)

linear = operator("linear", Signature({"x": "*I", "weight": "OI"}, ["*O"]))
_attention = operator("attention", ATTENTION)
_cross_entropy = operator("cross_entropy", Signature({"logits": "NC", "targets": "N"}, ["N"]))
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
