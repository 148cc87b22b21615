"""Sets up the process for training: its device, its threads, its memory and its signals."""

import ctypes
import logging
import os
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import patch_environment

from ...errors import InputError, check_names, first_line
from ...modeling.kernels.backends import native
from ...plurals import counted

logger = logging.getLogger(__name__)
PRECISIONS = ("no", "bf16", "fp16")


def available_cores() -> int:
    """Counts physical cores, within the process's affinity and its container's quota."""
    import joblib

    return joblib.cpu_count(only_physical_cores=True)


def choose_device(name: str | None) -> torch.device:
    """By default this is CUDA if there is one, and otherwise the CPU, which has the native kernels."""
    launched_for_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    name = name or ("cuda" if torch.cuda.is_available() and not launched_for_cpu else "cpu")
    try:
        torch.ones(1, device=name).item()
    except Exception as error:  # torch raises many kinds
        raise InputError(f"cannot use the device {name}: {first_line(error)}") from None
    return torch.device(name)


def start_accelerator(device: str | None, mixed_precision: str | None, **options: Any) -> Accelerator:
    """Under a launcher of several processes, each takes its own GPU."""
    check_names([mixed_precision or "no"], PRECISIONS, "a mixed_precision")
    alone = int(os.environ.get("WORLD_SIZE", 1)) == 1
    chosen = (
        choose_device(device) if alone else torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    )
    if chosen.type == "cpu" and (mixed_precision or os.environ.get("ACCELERATE_MIXED_PRECISION")) == "fp16":
        logger.warning("The CPU does not train in fp16, so this run is in fp32.")
        mixed_precision = "no"
    if not alone:
        return Accelerator(cpu=chosen.type == "cpu", mixed_precision=mixed_precision, **options)
    if chosen.type == "cuda" and chosen.index is not None:
        torch.cuda.set_device(chosen)
    AcceleratorState._reset_state(reset_partial_state=True)  # or an earlier run's device and precision would stay
    with patch_environment(ACCELERATE_TORCH_DEVICE=str(chosen)):
        return Accelerator(cpu=chosen.type == "cpu", mixed_precision=mixed_precision, **options)


def default_threads(accelerator: Accelerator) -> int:
    """Returns torch's choice, but for two cases: it misses a container's quota, and a launcher leaves one thread."""
    launched = "ACCELERATE_DYNAMO_BACKEND" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1"
    alone = accelerator.device.type == "cpu" and accelerator.num_processes == 1
    if launched and alone:
        return available_cores()
    threads = torch.get_num_threads()
    return threads if threads == 1 or "OMP_NUM_THREADS" in os.environ else min(threads, available_cores())


def keep_freed_memory() -> None:
    """Stops glibc from handing each step's activations back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def processor(info: Path = Path("/proc/cpuinfo")) -> str:
    """Returns its name and generation. A virtual machine may give one name to generations of different speeds."""
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields and "model" in fields:
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name


def hardware(accelerator: Accelerator) -> str:
    if accelerator.device.type == "cpu":
        threads = native.thread_count() if native else torch.get_num_threads()
        each = f"{processor()}, {counted(threads, 'thread')}"
    else:
        each = torch.cuda.get_device_name() if accelerator.device.type == "cuda" else accelerator.device.type
    if accelerator.mixed_precision != "no":
        each += f", in {accelerator.mixed_precision}"
    return each if accelerator.num_processes == 1 else f"{accelerator.num_processes} processes of {each}"


def versions() -> dict[str, str]:
    return {package: version(package) for package in ("statetrack", "torch", "transformers", "accelerate")}


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that a step can finish. A second Ctrl-C stops at once."""
    requested = threading.Event()

    def request(number: int, frame: object) -> None:
        if number == signal.SIGINT and requested.is_set() and "WORLD_SIZE" not in os.environ:
            raise KeyboardInterrupt  # a launcher of several processes repeats the first one, so it is exempt
        requested.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
