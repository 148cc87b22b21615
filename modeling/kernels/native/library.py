"""Loads the compiled library that suits this processor, and calls into it."""

import ctypes
import functools
import importlib.util
import os
from collections.abc import Sequence

import torch
from torch import Tensor


class _Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int64 * 4), ("stride", ctypes.c_int64 * 4))


class _Threads(ctypes.Structure):
    _fields_ = (("parallel", ctypes.c_void_p), ("count", ctypes.c_int64))


def _path(name: str) -> str | None:
    spec = importlib.util.find_spec(f"{__package__}._{name}")
    return spec.origin if spec else None


if _path("baseline") is None:
    raise ImportError("the native kernels were not compiled when statetrack was installed")


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(_path(name))


@functools.cache
def instruction_sets() -> tuple[str, ...]:
    """Returns the builds that this processor can run, widest first."""
    baseline = _library("baseline")
    wide = [name for name in ("avx512", "avx2") if _path(name) and getattr(baseline, f"supports_{name}")()]
    return (*wide, "baseline")


def instruction_set() -> str:
    """Returns the build in use: the widest, unless the environment variable STATETRACK_ISA names another."""
    name = os.environ.get("STATETRACK_ISA") or instruction_sets()[0]
    if name not in instruction_sets():
        raise ValueError(f"STATETRACK_ISA is {name!r}, but this machine runs only {', '.join(instruction_sets())}")
    return name


@functools.cache
def _torch_parallel() -> int | None:
    """Returns the address of the function that runs work on torch's own OpenMP threads."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return function and ctypes.cast(function, ctypes.c_void_p).value


def call(function: str, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None], scalar: float = 0) -> None:
    """Runs a kernel. The caller has checked the shapes, and `outputs` are contiguous."""
    tensors = [x if x is None or x.stride(-1) == 1 else x.contiguous() for x in inputs] + list(outputs)
    views = (_Tensor * len(tensors))()
    for view, x in zip(views, tensors, strict=True):
        if x is None:
            continue
        if x.dtype != torch.float32 or not x.is_cpu:
            raise TypeError(f"{function} takes float32 tensors on the CPU, not {x.dtype} on {x.device}")
        view.data, view.size, view.stride = x.data_ptr(), tuple(x.shape), x.stride()
    threads = _Threads(_torch_parallel(), torch.get_num_threads())
    if getattr(_library(instruction_set()), function)(ctypes.byref(threads), views, ctypes.c_float(scalar)):
        raise MemoryError(f"{function} could not allocate its working memory")


def empty_like(x: Tensor | None, other: Tensor) -> Tensor:
    """Returns a tensor for the gradient of x. An operator cannot return None, so an absent x gets an empty one."""
    return other.new_empty(0 if x is None else x.shape)
