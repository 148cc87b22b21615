"""The small layers around a recurrence. Each is its PyTorch definition, or on the CPU one native pass."""

import torch.nn.functional as F
from torch import Tensor

from .backends import at_least_fp32, native, use_native, working_dtype


def short_conv(x: Tensor, weight: Tensor, *, activate: bool, backend: str = "auto") -> Tensor:
    """Returns the causal depthwise convolution of x [B,T,C] by weight [C,W], then SiLU if `activate`."""
    if use_native(backend, x.device, x.dtype):
        return native.short_conv(x, weight, activate)
    channels, width = weight.shape
    y = F.conv1d(F.pad(x.mT, (width - 1, 0)), weight.unsqueeze(1).to(x.dtype), groups=channels).mT
    return F.silu(y) if activate else y


def rms_norm(x: Tensor, weight: Tensor, *, eps: float, gate: Tensor | None = None, backend: str = "auto") -> Tensor:
    """Returns x / √(mean(x²) + eps) · weight · SiLU(gate), over the last axis."""
    if use_native(backend, x.device, x.dtype):
        return native.rms_norm(x, weight, gate, eps)
    wide = at_least_fp32(x)
    y = F.rms_norm(wide, x.shape[-1:], weight.to(wide.dtype), eps)
    return (y if gate is None else y * F.silu(gate.to(wide.dtype))).to(x.dtype)


def l2_norm(x: Tensor, *, eps: float = 1e-6, backend: str = "auto") -> Tensor:
    """Returns x / √(Σx² + eps) in at least fp32, since only a key of unit length makes an exact reflection."""
    x = at_least_fp32(x)
    size = x.shape[-1]
    return rms_norm(x, x.new_full((size,), size**-0.5), eps=eps / size, backend=backend)


def swiglu(x: Tensor, *, gate: Tensor, backend: str = "auto") -> Tensor:
    """Returns SiLU(gate) · x."""
    return native.swiglu(x, gate) if use_native(backend, x.device, x.dtype) else F.silu(gate) * x


def reflections(y: Tensor, projected: Tensor, biases: Tensor, *, backend: str = "auto") -> Tensor:
    """Returns Π_i (I − 2 γ_i u_i u_iᵀ) y, in at least fp32, with u_i = unit(SiLU(z_i)) and γ_i = σ(logit_i + bias_i).

    `projected` holds each factor's z, and then its logit.
    """
    if use_native(backend, y.device, working_dtype(y, projected)):
        return native.reflections(y, projected, biases)
    for factor, bias in zip(projected.chunk(len(biases), dim=-1), biases, strict=True):
        u = l2_norm(F.silu(factor[..., :-1]), backend=backend)
        gamma = (at_least_fp32(factor[..., -1:]) + bias).sigmoid()
        y = y.addcmul(u, -2 * gamma * (u * y).sum(-1, keepdim=True))
    return y


def cross_entropy(logits: Tensor, targets: Tensor, *, backend: str = "auto") -> Tensor:
    """Returns each row's loss, for logits [N,C]. It is 0 where the target is −100."""
    if use_native(backend, logits.device, logits.dtype):
        return native.cross_entropy(logits, targets)
    return F.cross_entropy(at_least_fp32(logits), targets, reduction="none")


def margin_cost(logits: Tensor, targets: Tensor, *, margin: float, backend: str = "auto") -> Tensor:
    """Returns each row's squared distance, in margins, from logits whose target leads all others by one margin.

    It is 0 where the target is negative.
    """
    if use_native(backend, logits.device, logits.dtype):
        return native.margin_cost(logits, targets, margin)
    gaps = at_least_fp32(logits) / margin - F.one_hot(targets.clamp(min=0), logits.shape[-1])
    return (gaps - gaps.mean(-1, keepdim=True)).square().sum(-1) * (targets >= 0)
