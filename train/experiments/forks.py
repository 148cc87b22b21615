"""A worker's process as a copy of this one, which spares it the seconds that importing torch and transformers takes."""

import gc
import logging
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import NoReturn

import torch

from . import worker


def can_fork() -> bool:
    """A copy has no other thread to release a lock, and no use of a GPU's driver. macOS's libraries allow no copy."""
    return sys.platform == "linux" and threading.active_count() == 1 and not torch.accelerator.is_available()


class Fork:
    """Has what the pool uses of a `subprocess.Popen`. Make it before any folder is claimed, or it would hold the lock.

    Args:
        earlier: the other forks. This one closes its copies of their pipes, so that they see theirs close.
    """

    def __init__(self, earlier: Sequence["Fork"]) -> None:
        its_input, our_output = os.pipe()
        our_input, its_output = os.pipe()
        self.stdin = os.fdopen(our_output, "wb")
        self.stdout = os.fdopen(our_input, "rb")
        self.status: int | None = None
        self.pid = os.fork()
        if not self.pid:
            _become_worker(its_input, its_output, [*earlier, self])
        os.close(its_input)
        os.close(its_output)

    def wait(self) -> int:
        if self.status is None:
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            self.stdout.close()
        return self.status


def _become_worker(its_input: int, its_output: int, forks: Sequence[Fork]) -> NoReturn:
    try:
        gc.freeze()  # or a search for garbage would visit, and so copy, all that was imported
        torch.set_num_threads(1)  # OpenMP would wait for threads that were not copied
        for fork in forks:
            fork.stdin.close()
            fork.stdout.close()
        os.dup2(its_input, 0)
        os.dup2(its_output, 1)
        sys.stdin = os.fdopen(0, closefd=False)  # the program may have replaced these, or left text in their buffers
        sys.stdout = os.fdopen(1, "w", buffering=1, closefd=False)
        sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False, errors="backslashreplace")
        for name in (None, "statetrack"):
            logging.getLogger(name).handlers.clear()
        worker.main(plugins=[])  # they are loaded
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
