"""Runs a script in this process, and reports each of its lines as it runs. recording.py starts it, by its path.

It imports nothing of statetrack, so that the script finds an interpreter much like a fresh one. Each report is one
line of JSON, written at once, so that all before a crash or a kill is kept.
"""

import ast
import importlib
import json
import linecache
import os
import random
import runpy
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

MOST_ITEMS, MOST_CHARACTERS = 32, 80  # of a value that can be revealed
Tracer = Callable[[FrameType, str, Any], Any]


def is_plain(value: Any, depth: int = 2) -> bool:
    """Whether its repr is a short literal that equals it. Exact types only, so that none of the script's code runs."""
    kind = type(value)
    if value is None or kind is bool:
        return True
    if kind is int or kind is float:
        return abs(value) < 10**18  # which NaN is not
    if kind is str or kind is bytes:
        return len(value) <= MOST_CHARACTERS
    if depth and (kind is list or kind is tuple or kind is dict) and len(value) <= MOST_ITEMS:
        return all(is_plain(item, depth - 1) for item in [*value, *(value.values() if kind is dict else ())])
    return False


def statements_of(file: str) -> dict[int, tuple[int, str]]:
    """Returns, by line, the first line of the statement that it is part of, and its text. A body is not part of it."""
    lines = linecache.getlines(file)
    found: dict[int, tuple[int, str]] = {}
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            inner = [getattr(each, "pattern", each) for each in getattr(node, "body", getattr(node, "cases", []))]
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            last = max(inner[0].lineno - 1, node.lineno) if inner else node.end_lineno or node.lineno
            while last > node.lineno and inner and lines[last - 1].strip()[:1] in ("", "#"):
                last -= 1
            found |= dict.fromkeys(range(first, last + 1), (first, "".join(lines[first - 1 : last]).rstrip()))
    return found


class Recorder:
    def __init__(self, reports: str, files: Sequence[str], spacing: int, seed: int, limits: dict[str, float]) -> None:
        self.descriptor = os.open(reports, os.O_WRONLY | os.O_APPEND)
        self.files, self.spacing, self.limits, self.rng = list(map(Path, files)), spacing, limits, random.Random(seed)
        self.deadline = time.monotonic() + limits["seconds"]
        self.lines = self.characters = self.since_reveal = 0
        self.sources: dict[str, dict[int, tuple[int, str]] | None] = {}

    def report(self, **content: object) -> None:
        os.write(self.descriptor, (json.dumps(content) + "\n").encode())

    def end(self, how: str, error: str | None = None) -> None:
        """Leaves at once, since the script could catch an exception, and its threads could keep it alive."""
        self.report(ended=how, error=error)
        os._exit(0)

    def source_of(self, file: str) -> dict[int, tuple[int, str]] | None:
        """Returns None for a file that is not recorded. Installed packages may lie inside the script's folder."""
        if file not in self.sources:
            path = Path(file).resolve()
            own = [each for each in self.files if path.is_relative_to(each) and path.is_file()]
            wanted = any("site-packages" not in path.relative_to(each).parts for each in own)
            self.sources[file] = statements_of(file) if wanted and path != Path(__file__).resolve() else None
        return self.sources[file]

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Tracer | None:
        code = frame.f_code
        is_expression = code.co_name.startswith("<") and code.co_name != "<module>"  # a lambda or a comprehension
        if is_expression or (source := self.source_of(code.co_filename)) is None:
            return None
        return Call(self, source, frame).on_event

    def line(self, text: str) -> None:
        self.report(line=text)
        self.lines += 1
        self.since_reveal += 1
        self.characters += len(text)

    def limit_reached(self) -> str | None:
        if self.lines >= self.limits["lines"] or self.characters >= self.limits["characters"]:
            return "output"
        return "time" if time.monotonic() > self.deadline else None


class Call:
    """Follows one frame. A line has finished when the frame's next event comes, and only then is a value revealed."""

    def __init__(self, recorder: Recorder, source: dict[int, tuple[int, str]], frame: FrameType) -> None:
        self.recorder, self.source = recorder, source
        is_module = frame.f_code.co_name == "<module>"
        self.name = frame.f_globals.get("__name__") if is_module else frame.f_code.co_name
        self.is_main = is_module and self.name == "__main__"
        self.shown: dict[str, str] = {}
        self.previous: int | None = None  # the line of the last event
        self.indent = ""
        if not is_module and frame.f_code.co_firstlineno in source:
            recorder.line(source[frame.f_code.co_firstlineno][1])

    def on_event(self, frame: FrameType, event: str, argument: Any) -> Tracer:
        recorder, line = self.recorder, frame.f_lineno
        first, text = self.source.get(line) or (line, linecache.getline(frame.f_code.co_filename, line).rstrip())
        goes_on = line != self.previous and first == self.source.get(self.previous or 0, (None,))[0]
        if event == "exception" or (event == "line" and goes_on):
            self.previous = line
            return self.on_event
        limit = recorder.limit_reached()
        is_last = limit or (self.is_main and event == "return")
        if recorder.since_reveal >= (1 if is_last else recorder.spacing) and (self.previous or is_last):
            self.reveal(frame)
        if limit:
            recorder.end(limit)
        if event == "return" and not self.is_main:  # or it would be unclear whose variable the next reveal shows
            recorder.report(note=f"# leaving {self.name}")
        if event == "line" and text:
            recorder.line(text)
            self.previous, self.indent = line, text[: len(text) - len(text.lstrip())]
        return self.on_event

    def reveal(self, frame: FrameType) -> None:
        """Shows a variable whose value this call has not shown yet, if it has one."""
        named = [(name, value) for name, value in frame.f_locals.items() if type(name) is str and name.isidentifier()]
        values = {name: repr(value) for name, value in named if not name.startswith("__") and is_plain(value)}
        new = [name for name, text in values.items() if len(text) <= MOST_CHARACTERS and text != self.shown.get(name)]
        if new:
            name = self.recorder.rng.choice(new)
            self.shown[name], self.recorder.since_reveal = values[name], 0
            self.recorder.report(before=f"{self.indent}assert {name} == ", value=values[name])


def import_in_python(name: str) -> str:
    """Imports a module afresh, without its C accelerator if it can do without, and returns its file or folder."""
    accelerator = f"_{name}"
    for each in (name, accelerator):
        sys.modules.pop(each, None)
    sys.modules[accelerator] = None  # type: ignore[assignment]
    try:
        module = importlib.import_module(name)
    except ImportError:
        del sys.modules[accelerator]
        module = importlib.import_module(name)
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py"):
        raise ImportError(f"{name} is not written in Python")
    return str(Path(file).resolve().parent if hasattr(module, "__path__") else Path(file).resolve())


def described(error: BaseException) -> str:
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_file()]
    where = f" ({Path(places[-1].filename).name}, line {places[-1].lineno})" if places[1:] else ""
    return f"{type(error).__name__}: {error}"[:500] + where


def main(script: str, arguments: list[str], include: list[str], **options: Any) -> None:
    folder = str(Path(script).resolve().parent)
    sys.argv, sys.path[:0] = [script, *arguments], [folder]
    recorder = Recorder(files=[folder], **options)
    try:
        recorder.files += (Path(import_in_python(name)) for name in include)
    except Exception as error:
        recorder.end("unstarted", f"{type(error).__name__}: {error}")
    if hasattr(os, "register_at_fork"):  # a forked copy of the script must not report too
        os.register_at_fork(after_in_child=lambda: sys.settrace(None))
    own = os.getpid()
    try:
        sys.settrace(recorder.on_call)
        try:
            runpy.run_path(script, run_name="__main__")
        finally:
            was_on = sys.gettrace() is not None
            sys.settrace(None)
    except BaseException as error:
        if os.getpid() != own:
            raise
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            recorder.end("error", described(error))
    if os.getpid() == own:
        recorder.report(ended="finished" if was_on else "untraced", error=None)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
