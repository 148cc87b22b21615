"""The workers of a study: which device each has, and the process in which it trains one cell.

A cell has a process of its own, so that one that fails takes no other with it.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from ...errors import NotFinite, first_line
from ...plugins import load_plugins
from ...storage.files import write_json
from ..loop.machine import available_cores, choose_device
from ..recipe import Recipe
from ..recipe_files import load_recipe
from .cells import Cell

logger = logging.getLogger("statetrack.study")


class Worker(NamedTuple):
    device: str
    mixed_precision: str | None
    plugins: Sequence[str]


def worker_devices(device: str | None, jobs: int | None) -> list[str]:
    """Returns each worker's device. By default there is a worker for each GPU, or else for each core."""
    chosen = choose_device(device)
    if chosen.type == "cpu":
        return ["cpu"] * (jobs or available_cores())
    every = chosen.type == "cuda" and chosen.index is None
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if every else [str(chosen)]
    return [devices[worker % len(devices)] for worker in range(jobs or len(devices))]


def train_cell(cell: Cell, recipe: Recipe, worker: Worker, stop: threading.Event) -> None:
    """Trains the cell, or records why that failed. If `stop` is set, the cell saves a checkpoint and ends."""
    file, log = cell.beside(".recipe.json"), cell.beside(".log")
    write_json(file, recipe.as_dict() | {"seed": cell.seed, "learning_rate": cell.learning_rate})
    job = json.dumps([str(file), str(cell.folder.path), str(cell.failure), *worker])
    # With -P, an evaluate.py in the working directory is not taken for the library.
    command = [sys.executable, "-P", "-m", __name__, job]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output) as process,
    ):
        while process.poll() is None:
            if stop.wait(0.1):
                return  # which closes the pipe
    if process.returncode and not stop.wait(0.5):  # Ctrl-C may reach the cell first
        if not cell.failure.is_file():
            write_json(cell.failure, {"error": f"it ended with status {process.returncode}", "diverged": False})
        logger.warning("A cell failed; see %s", log)


def _end_with_the_study() -> None:
    """The study holds the other end of standard input, so that closes however the study ends."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


def _work(recipe: str, folder: str, failure: str, device: str, precision: str | None, plugins: list[str]) -> None:
    from ..run_clm import train

    logging.basicConfig(format="%(message)s")
    logging.getLogger("statetrack").setLevel(logging.INFO)
    try:
        load_plugins(plugins)
        train(load_recipe(recipe), folder, resume=True, num_threads=1, device=device, mixed_precision=precision)
    except KeyboardInterrupt as interrupt:
        sys.exit(f"interrupted: {interrupt}")
    except Exception as error:
        write_json(Path(failure), {"error": first_line(error), "diverged": isinstance(error, NotFinite)})
        raise


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    _work(*json.loads(sys.argv[1]))
