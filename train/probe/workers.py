"""The probe's workers. A try takes seconds, so unlike a study's cell it cannot afford a process of its own."""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from ...errors import StateTrackError
from ...plugins import load_plugins
from .climb import Job
from .records import Try

IDLE_SECONDS = 120  # after which a worker's process ends, so that none outlives a probe that was killed


class Workers:
    """One for each device. If there is only one, it is this process."""

    def __init__(self, devices: Sequence[str], plugins: Sequence[str]) -> None:
        self.devices, self.idle = devices, list(range(len(devices)))
        self.running: dict[Future[Try], tuple[int, Job]] = {}
        self.pools = [
            ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_set_up, initargs=(plugins,))
            for _ in (devices if len(devices) > 1 else ())
        ]

    def start(self, job: Job, work: Callable[[str], Try]) -> None:
        """Has an idle worker call `work` with its device."""
        worker = self.idle.pop(0)
        if self.pools:
            future = self.pools[worker].submit(work, self.devices[worker])
        else:
            future = Future()
            future.set_result(work(self.devices[worker]))
        self.running[future] = worker, job

    def next_result(self) -> tuple[Job, Try]:
        future = wait(self.running, return_when=FIRST_COMPLETED).done.pop()
        worker, job = self.running.pop(future)
        self.idle.append(worker)
        try:
            return job, future.result()
        except BrokenExecutor:
            raise StateTrackError(
                f"the process of a try on {job.rung} died, perhaps for lack of memory; --jobs 1 will show the cause"
            ) from None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *error: Any) -> None:
        for pool in self.pools:
            pool.shutdown(kill_workers=True)


def _set_up(plugins: Sequence[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the probe too, which ends its workers
    load_plugins(plugins)
