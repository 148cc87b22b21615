"""Which code a call goes to, and in what precision."""

import functools
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

BACKENDS = ("auto", "native", "fla", "torch", "reference")

try:
    from . import native
except ImportError:  # not compiled, or this is the copy of the code that a saved model carries
    native = None  # type: ignore[assignment]


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend is {backend!r}, expected one of {', '.join(BACKENDS)}")


def working_dtype(*tensors: Tensor | None) -> torch.dtype:
    """Returns the dtype that a recurrence runs in: fp32, or fp64 if an input is."""
    return torch.float64 if any(x is not None and x.dtype == torch.float64 for x in tensors) else torch.float32


def at_least_fp32(x: Tensor) -> Tensor:
    """Widens half precision, which would round a decay of 0.999 to 1."""
    return x.to(working_dtype(x))


def widen(*tensors: Tensor) -> list[Tensor]:
    """Returns the tensors in their working dtype."""
    dtype = working_dtype(*tensors)
    return [x.to(dtype) for x in tensors]


def full_precision(x: Tensor) -> AbstractContextManager[None]:
    """Returns a context in which cuDNN takes TF32 only if the user has chosen that for matrix multiplies.

    By default cuDNN rounds the fp32 inputs of convolutions and RNNs to 10 bits, which a long recurrence adds up.
    """
    if torch.compiler.is_compiling() or not torch.backends.cudnn.is_acceptable(x):
        return nullcontext()
    return nullcontext() if torch.backends.cuda.matmul.fp32_precision == "tf32" else _without_tf32()


@contextmanager
def _without_tf32() -> Iterator[None]:
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


def is_traced() -> bool:
    """Returns whether the code may not branch on a tensor's values: under torch.compile, export or torch.func."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def is_transformed(backend: str = "auto") -> bool:
    """Returns whether torch.func or forward-mode differentiation is at work, for which the kernels have no rules.

    `auto` then takes PyTorch's operators. A back end that asks for kernels by name is refused.
    """
    active = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    if active and backend in ("native", "fla"):
        raise RuntimeError(
            f'the {backend} back end does not work under torch.vmap, torch.func or forward mode; use backend="torch"'
        )
    return active


def use_plain_torch(backend: str, device: torch.device) -> bool:
    """Returns whether to do without torch's own fused attention and RNNs, which lack some of the same rules."""
    return backend == "reference" or (backend == "torch" and device.type == "cpu") or is_transformed(backend)


def use_native(backend: str, device: torch.device, dtype: torch.dtype) -> bool:
    """Returns whether a call goes to C++. Only `auto` falls back, and it says so once."""
    if backend not in ("auto", "native") or is_transformed(backend):
        return False
    suits = device.type == "cpu" and dtype != torch.float64
    if backend == "native" and not suits:
        raise TypeError(f"the native back end computes in float32 on the CPU, and was given {dtype} on {device}")
    if suits and native is None:
        advice = "Install statetrack on a machine with a C++17 compiler to get them."
        if backend == "native":
            raise RuntimeError(f"The native kernels are missing. {advice}")
        warn_once(f"The native kernels are missing, so slower PyTorch code runs. {advice}")
    return suits and native is not None


def runs_directly(backend: str, *tensors: Tensor) -> bool:
    """Returns whether a native call that is no torch operator may take them: they are plain fp32, and not traced."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    plain = all(type(x) in (Tensor, torch.nn.Parameter) and x.dtype is torch.float32 for x in tensors)
    return plain and use_native(backend, tensors[0].device, torch.float32)


def warn_once(message: str) -> None:
    if not torch.compiler.is_compiling():
        _warn(message)


@functools.cache
def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
