"""Loads the compiled library that suits this processor, and calls into it."""

import ctypes
import functools
import importlib.util
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

# The structs of ../csrc/runtime.h. A tensor is its address, four sizes and four strides; here by its number of axes.
THREADS = struct.Struct("Pq")
TENSORS = [struct.Struct("P" + f"{axes}q{8 * (4 - axes)}x" * 2) for axes in range(5)]
ABSENT = TENSORS[0].pack(0)
ALONE = THREADS.pack(0, 1)
FEW_NUMBERS = 2**15  # in all of a call's tensors: waking another thread would take longer than the work

_own_threads = 0
_listed_calls: ContextVar[list[Callable[[], object]] | None] = ContextVar("listed_calls", default=None)


def _path(name: str) -> str | None:
    spec = importlib.util.find_spec(f"{__package__}._{name}")
    return spec.origin if spec else None


if _path("baseline") is None:
    raise ImportError("the native kernels were not compiled when statetrack was installed")


@functools.cache
def library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(_path(name))


@functools.cache
def instruction_sets() -> tuple[str, ...]:
    """Returns the builds that this processor can run, widest first."""
    baseline = library("baseline")
    wide = [name for name in ("avx512", "avx2") if _path(name) and getattr(baseline, f"supports_{name}")()]
    return (*wide, "baseline")


def instruction_set() -> str:
    """Returns the build in use: the widest, unless the environment variable STATETRACK_ISA names another."""
    name = os.environ.get("STATETRACK_ISA") or instruction_sets()[0]
    if name not in instruction_sets():
        raise ValueError(f"STATETRACK_ISA is {name!r}, but this machine runs only {', '.join(instruction_sets())}")
    return name


def multiplies_fast() -> bool:
    """Returns whether the build in use multiplies small matrices faster than torch does."""
    return bool(library(instruction_set()).multiplies_fast())


@functools.cache
def _torch_parallel() -> int:
    """Returns the address of the function that runs work on torch's own OpenMP threads, or 0 if there is none."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def thread_count() -> int:
    """Returns how many threads the kernels use."""
    return _own_threads or torch.get_num_threads()


@contextmanager
def own_threads() -> Iterator[None]:
    """Takes torch's threads away from it, and gives the kernels as many that step aside for other programs.

    Each of torch's parallel operators waits for all its threads, so one busy core stalls every operator.
    """
    global _own_threads
    before = _own_threads, torch.get_num_threads()
    _own_threads = thread_count()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        _own_threads = before[0]
        torch.set_num_threads(before[1])


@contextmanager
def listing_calls(calls: list[Callable[[], object]]) -> Iterator[None]:
    """Adds to the list, for each kernel that this thread runs, a function that runs it again on the same memory."""
    token = _listed_calls.set(calls)
    try:
        yield
    finally:
        _listed_calls.reset(token)


def call(
    function: str, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None],
    *scalars: float | ctypes.c_void_p, by_rows: bool = False,
) -> None:  # fmt: skip
    """Runs a kernel. The caller has checked the shapes, and `outputs` are contiguous.

    With `by_rows`, the kernel sees all the leading axes of a tensor as one.
    """
    views = []
    memory = []
    numbers = 0
    for x in (*inputs, *outputs):
        if x is None:
            views.append(ABSENT)
            continue
        if x.dtype is not torch.float32 or not x.is_cpu:
            raise TypeError(f"{function} takes float32 tensors on the CPU, not {x.dtype} on {x.device}")
        if not x.is_contiguous() and (by_rows or x.stride(-1) != 1):
            x = x.contiguous()
        memory.append(x)
        shape = x.shape
        size = x.numel()
        if by_rows and len(shape) > 2:
            views.append(TENSORS[2].pack(x.data_ptr(), size // shape[-1], shape[-1], shape[-1], 1))
        else:
            views.append(TENSORS[len(shape)].pack(x.data_ptr(), *shape, *x.stride()))
        numbers += size
    threads = ALONE if numbers < FEW_NUMBERS else THREADS.pack(0 if _own_threads else _torch_parallel(), thread_count())
    extras = [x if isinstance(x, ctypes.c_void_p) else ctypes.c_float(x) for x in scalars]
    kernel = getattr(library(instruction_set()), function)
    arguments = threads, b"".join(views), *extras
    _run(kernel, arguments, memory)
    if (calls := _listed_calls.get()) is not None:
        calls.append(functools.partial(_run, kernel, arguments, [x.untyped_storage() for x in memory]))


def _run(kernel: Callable[..., int], arguments: Sequence[object], memory: object) -> None:
    """`memory` holds what the arguments point to."""
    if kernel(*arguments):
        raise MemoryError(f"{kernel.__name__} could not allocate its working memory")
