"""What the benchmarks share. They run on 2 threads, unless OMP_NUM_THREADS says otherwise."""

import os
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
import transformers

from statetrack.modeling.kernels import native
from statetrack.train.loop import machine

Key = TypeVar("Key")


def set_up() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 2)))
    machine.keep_freed_memory()  # for both sides, as in training
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    threads = f"{torch.get_num_threads()} threads"
    print(machine.processor(), native.instruction_set(), threads, f"torch {torch.__version__}\n", sep=", ")


def best_times(functions: Mapping[Key, Callable[[], object]], rounds: int, warm_up: bool = True) -> dict[Key, float]:
    """Each one's shortest time in seconds. They take turns, so that a slow spell of the machine falls on all alike."""
    times: dict[Key, list[float]] = {name: [] for name in functions}
    for _ in range(warm_up + rounds):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: min(seconds[warm_up:]) for name, seconds in times.items()}
