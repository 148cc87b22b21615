"""Runs a user's task in other processes, where Python puts a set of strings in other orders."""

import os
import pickle
import random
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import cloudpickle

from ...plugins import REGISTERED_BY, load_plugins
from ..task import TASKS, AnySettings
from .function_task import FunctionTask

PROCESSES = 6  # a set of two strings has the same order in all of them once in 64 times
TRACES = 12


def is_same_elsewhere(task: FunctionTask, settings: AnySettings) -> bool | None:
    """Returns whether they all give this process's traces, or None if its function cannot be run in another."""
    arguments = task.own_settings(settings)
    try:
        function = None if _can_be_loaded(task) else cloudpickle.dumps(task.function)
    except (pickle.PicklingError, TypeError):
        return None
    job = pickle.dumps((task.name, task.source_file, function, arguments))
    for seed in range(1, PROCESSES + 1):
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "PYTHONPATH": os.pathsep.join(sys.path)}
        other = subprocess.run([sys.executable, "-P", "-m", __name__], input=job, capture_output=True, env=environment)
        if other.returncode:
            return None
        if pickle.loads(other.stdout) != _sample(task.function, arguments):
            return False
    return True


def _can_be_loaded(task: FunctionTask) -> bool:
    """Running the file again also remakes the lists that it makes of sets. A script must guard its own work."""
    file = task.source_file
    is_script = task.function.__module__ == "__main__" and file is not None and file.is_file()
    return task in REGISTERED_BY or bool(file and is_script and b"__main__" in file.read_bytes())


def _sample(function: Callable[..., Any], arguments: dict[str, Any]) -> list[list[str]]:
    traces = (function(random.Random(seed), 32, 4, **arguments) for seed in range(TRACES))
    return [[str(getattr(piece, "value", piece)) for piece in pieces] for pieces in traces]


def _answer(name: str, file: Any, function: bytes | None, arguments: dict[str, Any]) -> list[list[str]]:
    if function:
        return _sample(pickle.loads(function), arguments)
    load_plugins([file])
    return _sample(vars(TASKS[name])["function"], arguments)


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        answer = _answer(*pickle.load(sys.stdin.buffer))
    pickle.dump(answer, sys.stdout.buffer)
