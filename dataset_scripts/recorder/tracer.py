"""Runs a script in this process, and reports each of its lines as it runs. recording.py starts it, by its path.

It imports nothing of statetrack, so that the script finds an interpreter much like a fresh one. Each report is one
line of JSON, written at once, so that all before a crash or a kill is kept.
"""

import ast
import importlib
import inspect
import itertools
import json
import linecache
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

MOST_ITEMS = 32  # of a value that can be revealed
MOST_CHARACTERS = 80
THIS_FILE = Path(__file__).resolve()
STANDARD_LIBRARY = Path(inspect.__file__).resolve().parent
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


class Statement(NamedTuple):
    """A simple statement, or the header of a compound one."""

    text: str
    lines: range
    within: range = range(0)  # the lines of its body, if it is a `with`


class Source:
    """A recorded file, as its statements."""

    def __init__(self, file: str) -> None:
        self.lines = linecache.getlines(file)
        nodes = list(ast.walk(ast.parse("".join(self.lines))))
        statements = [self._statement(node) for node in nodes if isinstance(node, ast.stmt | ast.ExceptHandler)]
        self._by_line = {line: statement for statement in statements for line in statement.lines}
        self._comprehensions = [
            ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))
            for node in nodes
            if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp)
        ]

    def _statement(self, node: Any) -> Statement:
        def first_line(node: Any) -> int:
            return min(each.lineno for each in [getattr(node, "pattern", node), *getattr(node, "decorator_list", [])])

        body = getattr(node, "body", getattr(node, "cases", []))
        first = first_line(node)
        last = max(first_line(body[0]) - 1, node.lineno) if body else node.end_lineno
        while body and last > node.lineno and self.lines[last - 1].strip()[:1] in ("", "#"):
            last -= 1
        within = range(last + 1, (node.end_lineno or 0) + 1) if isinstance(node, ast.With | ast.AsyncWith) else range(0)
        return Statement("".join(self.lines[first - 1 : last]).rstrip(), range(first, last + 1), within)

    def at(self, line: int) -> Statement:
        return self._by_line.get(line) or Statement(
            "".join(self.lines[line - 1 : line]).rstrip(), range(line, line + 1)
        )

    def in_comprehension(self, frame: FrameType) -> bool:
        """From Python 3.12 one runs in the frame around it, where its variables hide that frame's own."""
        line, _, column, _ = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return None not in (line, column) and any(start <= (line, column) < end for start, end in self._comprehensions)


class Recorder:
    """Decides which files are recorded, writes the reports, and counts them against the limits."""

    def __init__(self, script: Path, reports: str, spacing: int, seed: int, limits: dict[str, float]) -> None:
        self.descriptor = os.open(reports, os.O_WRONLY | os.O_APPEND)
        self.folder = script.parent
        self.included = [script]
        self.spacing = spacing
        self.limits = limits
        self.rng = random.Random(seed)
        self.deadline = time.monotonic() + limits["seconds"]
        self.lines = self.characters = self.since_reveal = self.reveals = 0
        self.sources: dict[str, Source | None] = {}

    def report(self, **content: object) -> None:
        os.write(self.descriptor, (json.dumps(content) + "\n").encode())

    def source_of(self, file: str) -> Source | None:
        """Returns None for a file that is not recorded. Python and its packages may lie inside the script's folder."""
        if file not in self.sources:
            path = Path(file).resolve()
            is_library = path.is_relative_to(STANDARD_LIBRARY) or "site-packages" in path.parts or path == THIS_FILE
            is_own = path.is_relative_to(self.folder) and not is_library
            wanted = path.is_file() and (is_own or any(map(path.is_relative_to, self.included)))
            self.sources[file] = Source(file) if wanted else None
        return self.sources[file]

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Tracer | None:
        code = frame.f_code
        is_expression = code.co_name.startswith("<") and code.co_name != "<module>"  # a lambda or a comprehension
        if is_expression or (source := self.source_of(code.co_filename)) is None:
            return None
        if frame.f_trace:  # a generator or a coroutine that has run before
            self.report(note=f"# resuming {code.co_name}")
            return frame.f_trace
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

    def __init__(self, recorder: Recorder, source: Source, frame: FrameType) -> None:
        self.recorder = recorder
        self.source = source
        is_module = frame.f_code.co_name == "<module>"
        self.name = frame.f_globals.get("__name__") if is_module else frame.f_code.co_name
        self.is_main = is_module and self.name == "__main__"
        self.shown: dict[str, str] = {}
        self.previous = 0  # the line of the last event
        self.indent = ""
        self.header = None if is_module else source.at(frame.f_code.co_firstlineno)
        if self.header and frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # a function. A class's has just been recorded
            recorder.line(self.header.text)

    def on_event(self, frame: FrameType, event: str, argument: Any) -> Tracer:
        recorder = self.recorder
        if event == "exception":
            if not issubclass(argument[0], StopIteration | StopAsyncIteration | GeneratorExit):  # how loops end
                recorder.report(note=f"# raised {argument[0].__name__}")
            return self.on_event
        if event == "line" and not self.starts_statement(frame):
            self.previous = frame.f_lineno
            return self.on_event

        limit = recorder.limit_reached()
        is_last = limit or (self.is_main and event == "return")
        if recorder.since_reveal >= (1 if is_last else recorder.spacing) and (self.previous or is_last):
            self.reveal(frame)
        elif event == "return" and not recorder.reveals and frame.f_back and frame.f_back.f_code.co_name == "<module>":
            self.reveal(frame, in_reserve=True)  # the script's top level may have nothing to show, after its main()
        if limit:  # it leaves at once, since the script could catch an exception
            recorder.report(ended=limit)
            os._exit(0)
        if event == "return" and not self.is_main:  # or it would be unclear whose variable the next reveal shows
            recorder.report(note=f"# leaving {self.name}")
        if event == "line" and (text := self.source.at(frame.f_lineno).text):
            recorder.line(text)
            self.previous = frame.f_lineno
            self.indent = text[: len(text) - len(text.lstrip())]
        return self.on_event

    def starts_statement(self, frame: FrameType) -> bool:
        """Python also reports a statement's further lines, the end of a `with`, and each turn of a comprehension."""
        statement = self.source.at(frame.f_lineno)
        if statement is self.header:
            return False
        if self.previous not in statement.lines:
            return self.previous not in statement.within
        return frame.f_lineno == self.previous and not self.source.in_comprehension(frame)

    def reveal(self, frame: FrameType, in_reserve: bool = False) -> None:
        """Shows a variable whose value this call has not shown yet, if it has one."""
        is_shared = (frame.f_code.co_cellvars or frame.f_code.co_freevars) and threading.active_count() > 1
        if is_shared:  # before 3.13, Python would write the values that it read back over another thread's
            return
        named = [(name, value) for name, value in frame.f_locals.items() if type(name) is str and name.isidentifier()]
        values = {name: repr(value) for name, value in named if not name.startswith("__") and is_plain(value)}
        new = [name for name, text in values.items() if len(text) <= MOST_CHARACTERS and text != self.shown.get(name)]
        if new:
            name = self.recorder.rng.choice(new)
            self.recorder.report(before=f"{self.indent}assert {name} == ", value=values[name], in_reserve=in_reserve)
            if not in_reserve:
                self.shown[name] = values[name]
                self.recorder.since_reveal = 0
                self.recorder.reveals += 1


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
    where = f" ({Path(places[-1].filename).name}, line {places[-1].lineno})" if places[2:] else ""
    return f"{type(error).__name__}: {error}"[:500] + where


def run_as_main(script: Path, recorder: Recorder) -> str:
    """Returns how the script ended, unless it raises."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(script)
    code = compile(script.read_bytes(), str(script), "exec")
    sys.settrace(recorder.on_call)
    try:
        exec(code, vars(module))
        return "finished" if sys.gettrace() else "untraced"
    finally:
        sys.settrace(None)


def main(script: str, arguments: list[str], include: list[str], **options: Any) -> None:
    path = Path(script).resolve()
    process = os.getpid()
    recorder = Recorder(path, **options)
    sys.argv = [script, *arguments]
    sys.path[:0] = [str(path.parent)]
    for name in list(sys.modules):  # a module beside the script comes before a standard one that is imported here
        top = path.parent / name.partition(".")[0]
        if name != "__main__" and (top.with_suffix(".py").is_file() or (top / "__init__.py").is_file()):
            del sys.modules[name]
    try:
        recorder.included += (Path(import_in_python(name)) for name in include)
    except Exception as error:
        return recorder.report(ended="unstarted", error=f"{type(error).__name__}: {error}")
    if hasattr(os, "register_at_fork"):  # a forked copy of the script must not report too
        os.register_at_fork(after_in_child=lambda: sys.settrace(None))
    try:
        ending = {"ended": run_as_main(path, recorder)}
    except BaseException as error:
        if os.getpid() != process:
            raise
        is_clean = isinstance(error, SystemExit) and error.code in (None, 0)
        ending = {"ended": "finished"} if is_clean else {"ended": "error", "error": described(error)}
    if os.getpid() == process:
        recorder.report(**ending)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
