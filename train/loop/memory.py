"""Refuses a model or a batch that cannot fit in memory, before the allocator fails or the machine starts to swap."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor, nn

from ...errors import InputError

BYTES_TO_HOLD, BYTES_TO_TRAIN = 4, 16  # for each parameter: with its gradient and the optimiser's two moments
SURELY_FITS = 16_384  # tokens in one pass, below which nothing is measured
MEASURED_AT = (16, 48)  # tokens
CGROUP = Path("/sys/fs/cgroup")
CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")  # in versions 2 and 1 of cgroups


def memory_of(device: torch.device) -> int:
    """Returns the most bytes that this process could ever have there."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    for name in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int((CGROUP / name).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def require_memory(what: str, needed: float, device: torch.device, advice: str = "") -> None:
    if needed > (limit := memory_of(device)):
        sizes = f"at least {needed / 2**30:,.1f} GiB, and the limit on {device} is {limit / 2**30:,.1f} GiB"
        raise InputError(f"{what} needs {sizes}{advice}")


def require_room_to_build(parameters: int, trains: bool) -> None:
    """A model is built in the CPU's memory. Without a GPU it is trained there too, at best in equal shards."""
    each = BYTES_TO_HOLD
    if trains and not torch.cuda.is_available():
        each = max(each, BYTES_TO_TRAIN // int(os.environ.get("WORLD_SIZE", 1)))
    require_memory(f"a model of {parameters:,} parameters", parameters * each, torch.device("cpu"))


def require_room_for_pass(
    model: nn.Module, batch_tokens: int, trace_tokens: int, device: torch.device, half_precision: bool
) -> None:
    """Measures what a short pass keeps for its backward pass. A longer one keeps at least that much for each token."""
    tokens = max(batch_tokens, trace_tokens)
    if tokens <= SURELY_FITS:
        return
    short, long = (_kept_bytes(model, length) for length in MEASURED_AT)
    needed = tokens * (long - short) / (MEASURED_AT[1] - MEASURED_AT[0])
    if half_precision:  # the measurement is in fp32
        needed /= 2
    if trace_tokens >= batch_tokens:
        require_memory(f"a training trace of {tokens:,} tokens", needed, device, "; train on shorter traces")
    else:
        advice = "; lower tokens_per_step, or raise gradient_accumulation_steps"
        require_memory(f"a pass over {tokens:,} tokens", needed, device, advice)


def _kept_bytes(model: nn.Module, length: int) -> int:
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    with torch.random.fork_rng(devices=[]), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(torch.zeros(1, length, dtype=torch.long), use_cache=False)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())
