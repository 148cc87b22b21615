"""Sets up the process for training: its threads, its memory and its signals."""

import ctypes
import os
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from accelerate import Accelerator


def available_cores() -> int:
    physical = psutil.cpu_count(logical=False) or 1
    return min(physical, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else physical


def default_threads(accelerator: Accelerator) -> int:
    """torch's own choice, except that `accelerate launch` would leave a lone CPU process just one thread."""
    launched = "ACCELERATE_DYNAMO_BACKEND" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1"
    alone = accelerator.device.type == "cpu" and accelerator.num_processes == 1
    return available_cores() if launched and alone else torch.get_num_threads()


def keep_freed_memory() -> None:
    """Stops glibc from handing each step's activations back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def processor(info: Path = Path("/proc/cpuinfo")) -> str:
    """Its name and generation. A virtual machine may give one name to generations of very different speeds."""
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields and "model" in fields:
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name


def hardware(accelerator: Accelerator) -> str:
    cuda = accelerator.device.type == "cuda"
    each = torch.cuda.get_device_name() if cuda else f"{processor()}, {torch.get_num_threads()} threads"
    each += "" if accelerator.mixed_precision == "no" else f", in {accelerator.mixed_precision}"
    return each if accelerator.num_processes == 1 else f"{accelerator.num_processes} processes of {each}"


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
