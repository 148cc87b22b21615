"""Runs a user's script in a child process, and writes its execution as marked text."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

from ...errors import InputError
from ...plurals import counted
from ...records import Recording
from ...settings.validation import require, require_whole
from ...storage.files import require_absent, write_text

# It imports this folder as a package of its own, and so none of the rest of statetrack.
LAUNCH = """
import json, sys
sys.path.insert(0, sys.argv[1])
from recorder.tracer import main
main(**json.loads(sys.argv[2]))
"""
ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
MAX_LINES = 1_000_000
MAX_CHARACTERS = 2**26
GRACE = 2.0  # seconds, for the child to start, and to stop by itself at its limit


def record_script(
    script: str | os.PathLike,
    output_file: str | os.PathLike,
    arguments: Sequence[str] = (),
    *,
    module: bool = False,
    stdin: IO[Any] | int | None = None,
    spacing: int | None = 8,
    include: Sequence[str] = (),
    max_seconds: float = 10,
    max_lines: int = 10_000,
    seed: int = 0,
    overwrite: bool = False,
) -> Recording:
    """Runs the script, with all your rights, and writes its lines as they ran, with asserts that reveal its variables.

    What was recorded is written however the script ends. What it prints is dropped. No reveal shows a value from
    the environment, or the names of the machine, its user or its folders.

    Args:
        script: a Python file. Modules in its folder are recorded with it.
        output_file: a .jsonl file, for one row of marked text.
        arguments: the script's own.
        module: `script` is a module's name, as for `python -m`. Its package is recorded with it.
        stdin: its standard input, as an open file or a descriptor. By default that is empty.
        spacing: the least number of lines between reveals. None is blind: there is one, at the end.
        include: further modules to record, such as heapq. One that has a C accelerator runs without it.
        max_seconds, max_lines: the script is stopped at either.
        seed: for the choice of the variables that are revealed.
        overwrite: replace the file if it exists.
    """
    script = Path(script)
    output = Path(output_file)
    if not module and not script.is_file():
        raise InputError(f"{script} is not a file")
    require_absent(output, ".jsonl", overwrite)
    require_whole("max_lines", max_lines, 1, MAX_LINES)
    require_whole("spacing", MAX_LINES if spacing is None else spacing, 1, MAX_LINES)
    require("max_seconds", max_seconds, 0 < max_seconds <= 86_400, "above 0, and at most a day")

    limits = {"seconds": max_seconds, "lines": max_lines, "characters": MAX_CHARACTERS}
    job: dict[str, Any] = {
        "script": str(script),
        "arguments": list(arguments),
        "include": list(include),
        "limits": limits,
    }
    job |= {"is_module": module, "spacing": spacing or MAX_LINES + 1, "seed": seed}
    reports, ended, error = _run(job, subprocess.DEVNULL if stdin is None else stdin, max_seconds + GRACE)
    if ended == "unstarted":
        raise InputError(f"a module cannot be recorded: {error}")
    text, spans, lines = _marked(reports)
    message = {
        "finished": "The script finished.",
        "error": f"The script raised {error}.",
        "time": f"The script was stopped after {max_seconds:g} seconds.",
        "output": f"The script was stopped at the limit on what is recorded, after {counted(lines, 'line')}.",
        "untraced": "The script switched tracing off, so its later lines are missing.",
        "interrupted": "The script was interrupted.",
        "died": f"The script's process ended abruptly, with {error}.",
    }[ended]
    if not lines:
        raise InputError(f"no line of {script} ran. {message}")
    if not spans:
        message += " No variable had a short, plain value that may be shown, so there is nothing to score."
    write_text(output, json.dumps({"text": text, "reveal_spans": spans}) + "\n")
    if ended == "interrupted":
        raise KeyboardInterrupt(f"{counted(lines, 'line')} had run, and {output} has them")
    return Recording(path=str(output), lines=lines, reveals=len(spans), ended=ended, message=message)


def _run(job: dict[str, Any], stdin: IO[Any] | int, seconds: float) -> tuple[list[dict[str, Any]], str, str | None]:
    """Returns the child's reports, how it ended, and with what error."""
    with tempfile.TemporaryDirectory() as folder, _endings_as_interrupts():
        file = Path(folder, "reports")
        file.touch()
        job = job | {"reports": str(file)}
        command = [sys.executable, "-P", "-B", "-c", LAUNCH, str(Path(__file__).parents[1]), json.dumps(job)]
        streams: dict[str, Any] = {"stdin": stdin, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        child = psutil.Popen(command, env=os.environ | {"PYTHONHASHSEED": "0"}, start_new_session=True, **streams)
        try:
            ended, error = "died", f"status {child.wait(seconds)}"
        except psutil.TimeoutExpired:
            ended, error = "time", None
        except KeyboardInterrupt:
            ended, error = "interrupted", None
        finally:
            _kill(child)
        # A kill may have cut the last report short.
        reports = [json.loads(line) for line in file.read_text().splitlines(keepends=True) if line.endswith("\n")]
    last = reports[-1] if reports else {}
    return reports, last.get("ended", ended), last.get("error", error)


@contextlib.contextmanager
def _endings_as_interrupts() -> Iterator[None]:
    """A signal that would end this process on the spot acts as Ctrl-C does. Only the main thread can arrange that."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in ENDINGS if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


def _kill(child: psutil.Popen) -> None:
    """Ends the child, and any process that it has started."""
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
        os.killpg(child.pid, 9) if hasattr(os, "killpg") else child.kill()
    child.wait()


def _marked(reports: list[dict[str, Any]]) -> tuple[str, list[list[int]], int]:
    """Returns the text, the spans of its reveals, and how many lines of the script it has."""
    reveals = [report for report in reports if "value" in report]
    only_reserves = all(reveal["in_reserve"] for reveal in reveals)
    parts = []
    spans = []
    size = 0
    for report in reports:
        if report.get("in_reserve") and not (only_reserves and report is reveals[-1]):
            continue
        if "value" in report:
            start = size + len(report["before"])
            spans.append([start, start + len(report["value"])])
            parts.append(f"{report['before']}{report['value']}\n")
        elif text := report.get("line") or report.get("note"):
            parts.append(f"{text}\n")
        else:
            continue
        size += len(parts[-1])
    return "".join(parts), spans, sum("line" in report for report in reports)
