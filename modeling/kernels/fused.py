"""The small layers around a recurrence. Each is its PyTorch definition, or on the CPU one native pass."""

import torch.nn.functional as F
from torch import Tensor

from .backends import at_least_fp32, native, use_native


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


def cross_entropy(logits: Tensor, targets: Tensor, *, backend: str = "auto") -> Tensor:
    """Returns each row's loss, for logits [N,C]. It is 0 where the target is −100."""
    if use_native(backend, logits.device, logits.dtype):
        return native.cross_entropy(logits, targets)
    return F.cross_entropy(at_least_fp32(logits), targets, reduction="none")
