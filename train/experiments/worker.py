"""A worker's process. It reads trials from standard input and answers on standard output, until its input closes."""

import logging
import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import torch

from ...errors import NotFinite, StateTrackError, first_line
from ...modeling.config import stored_settings
from ...plugins import load_plugins
from .trial import Record, Trial

logger = logging.getLogger("statetrack.experiments")


def outcome_of(trial: Trial, folder: Path, device: str) -> Record:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with stored_settings():  # the experiment has already refused any harmful one that is new
            return cast(Record, {"status": "finished", **trial.run(folder, device)})
    except NotFinite as error:
        return Record(status="diverged", error=first_line(error))
    except Exception as error:
        logger.error("The trial failed: %s", first_line(error), exc_info=not isinstance(error, StateTrackError))
        return Record(status="failed", error=first_line(error))
    finally:
        torch.set_num_threads(threads)


def _listen(pipe: BinaryIO, jobs: queue.SimpleQueue[Any]) -> None:
    """The experiment holds the other end of the pipe, so that closes however the experiment ends."""
    with suppress(EOFError):
        while True:
            jobs.put(pickle.load(pipe))
    os.kill(os.getpid(), signal.SIGTERM)


def _log_beside(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.log").open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())


def _serve(plugins: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the experiment too, which then stops its workers
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("statetrack").setLevel(logging.INFO)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(sys.stdin.fileno()), "rb"), jobs), daemon=True).start()
    while True:
        trial, folder, device = jobs.get()
        _log_beside(folder)
        load_plugins(plugins)
        plugins = []
        pickle.dump(outcome_of(trial, folder, device), answers)
        answers.flush()


def main(plugins: list[str]) -> None:
    try:
        _serve(plugins)
    except KeyboardInterrupt as interrupt:
        print(*interrupt.args, file=sys.stderr, end="", flush=True)
        os._exit(130)  # Python would spend seconds on clearing up torch
