"""Whether the native kernels exist, and which calls they take."""

import warnings

import torch
from torch import Tensor

BACKENDS = ("auto", "native", "fla", "torch", "reference")

try:
    from . import native
except ImportError:  # not compiled, or this is the copy of the code that a saved model carries
    native = None  # type: ignore[assignment]

_warned = False


def working_dtype(*tensors: Tensor | None) -> torch.dtype:
    """Recurrences run in fp32, or in fp64 if an input is."""
    return torch.float64 if any(x is not None and x.dtype == torch.float64 for x in tensors) else torch.float32


def at_least_fp32(x: Tensor) -> Tensor:
    """bf16 would round a decay of 0.999 to 1."""
    return x.to(working_dtype(x))


def widen(*tensors: Tensor) -> list[Tensor]:
    dtype = working_dtype(*tensors)
    return [x.to(dtype) for x in tensors]


def use_native(backend: str, device: torch.device, dtype: torch.dtype) -> bool:
    """Whether a call goes to C++. Only `auto` falls back, and it says so once."""
    global _warned
    if backend not in ("auto", "native"):
        return False
    suits = device.type == "cpu" and dtype != torch.float64
    if backend == "native" and not suits:
        raise TypeError(f"the native back end computes in float32 on the CPU, and was given {dtype} on {device}")
    if suits and native is None:
        advice = "Install statetrack on a machine with a C++17 compiler to get them."
        if backend == "native":
            raise RuntimeError(f"The native kernels are missing. {advice}")
        if not _warned:
            _warned = True
            warnings.warn(f"The native kernels are missing, so slower PyTorch code runs. {advice}", stacklevel=3)
    return suits and native is not None
