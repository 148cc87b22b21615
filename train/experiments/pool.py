"""Runs the trials that a policy asks for, each in a worker's process, so that one that dies takes no other with it."""

import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import torch

from ..loop.machine import available_cores, choose_device
from .forks import Fork, can_fork
from .store import Store
from .trial import Record, Trial
from .worker import outcome_of

# As the command line does, and before any import: Python would search torch's million objects for garbage too often.
START = f"import gc, sys; gc.set_threshold(100_000); from {outcome_of.__module__} import main; main(sys.argv[1:])"


class Policy(Protocol):
    def wanted(self) -> Sequence[Trial]:
        """Returns the trials that are worth running now, the surest first. With none, the experiment has ended."""

    def ended(self, trial: Trial, record: Record) -> None:
        """Is told of each trial, once the store has its record."""


def worker_devices(device: str | None, jobs: int | None) -> list[str]:
    """Returns each worker's device. By default there is a worker for each GPU, or else for each core."""
    chosen = choose_device(device)
    if chosen.type == "cpu":
        return ["cpu"] * (jobs or available_cores())
    every = chosen.type == "cuda" and chosen.index is None
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if every else [str(chosen)]
    return [devices[worker % len(devices)] for worker in range(jobs or len(devices))]


class Worker:
    """A process that imports everything once, and then runs trial after trial on one device. worker.py is its side."""

    def __init__(self, device: str, plugins: Sequence[str], process: Fork | None = None) -> None:
        self.device = device
        self.plugins = plugins
        self.process: subprocess.Popen[bytes] | Fork | None = process
        self.thread = ThreadPoolExecutor(1)

    def start(self, trial: Trial, folder: Path) -> Future[Record]:
        # With -P, an evaluate.py in the working directory is not taken for the library.
        command = [sys.executable, "-P", "-c", START, *self.plugins]
        self.process = self.process or subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin
        with suppress(BrokenPipeError):  # it has died, which shows when its answer is read
            self.process.stdin.write(pickle.dumps((trial, folder, self.device)))
            self.process.stdin.flush()
        return self.thread.submit(self._answer, self.process)

    def _answer(self, process: subprocess.Popen[bytes] | Fork) -> Record:
        assert process.stdout
        try:
            outcome: Record = pickle.load(process.stdout)
        except EOFError:
            outcome = Record(status="failed", error=f"its process ended with status {process.wait()}")
        if outcome["status"] == "failed":  # the next trial gets a process that this one cannot have spoilt
            self.stop()
            self.process = None
            process.stdout.close()
            process.wait()
        return outcome

    def stop(self) -> None:
        """A trial that is running saves a checkpoint, and ends."""
        if (process := self.process) and process.stdin:
            with suppress(BrokenPipeError):
                process.stdin.close()

    def join(self) -> None:
        self.thread.shutdown()
        if self.process:
            self.process.wait()


def ready_workers(devices: Sequence[str], plugins: Sequence[str]) -> list[Worker]:
    """Returns workers that have nothing left to import, where that is safe. The plug-ins must be loaded."""
    if not can_fork():
        return [Worker(device, plugins) for device in devices]
    forks: list[Fork] = []
    for _ in devices:
        forks.append(Fork(earlier=forks))
    return [Worker(device, plugins, fork) for device, fork in zip(devices, forks, strict=True)]


class InProcess(Worker):
    """For a mixer or a task that only this process knows."""

    def start(self, trial: Trial, folder: Path) -> Future[Record]:
        future: Future[Record] = Future()
        future.set_result(outcome_of(trial, folder, self.device))
        return future


def run_trials(policy: Policy, store: Store, workers: Sequence[Worker]) -> None:
    """Runs each trial that the policy wants, once. Ctrl-C or SIGTERM stops them, and raises KeyboardInterrupt."""
    idle = list(workers)
    running: dict[Future[Record], tuple[Worker, Trial]] = {}
    started: set[tuple[type, str]] = set()
    try:
        with stopped_afterwards(workers), _interrupted_by_sigterm():
            while wanted := policy.wanted():
                for trial in wanted:
                    if idle and (type(trial), trial.key) not in started:
                        started.add((type(trial), trial.key))
                        worker = idle.pop(0)
                        running[worker.start(trial, store.begin(trial))] = worker, trial
                if not running:  # all that are still wanted have failed
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    worker, trial = running.pop(future)
                    idle.insert(0, worker)
                    policy.ended(trial, store.end(trial, future.result()))
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"{store.root} is ready to resume") from None


@contextmanager
def stopped_afterwards(workers: Sequence[Worker]) -> Iterator[None]:
    try:
        yield
    finally:
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.join()


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield
