"""Runs a script in this process, and reports each of its lines as it runs. recording.py starts it.

It imports only its neighbours, so that the script finds an interpreter much like a fresh one. Each report is one
line of JSON, written at once, so that all before a crash or a kill is kept.
"""

import importlib
import importlib.util
import inspect
import json
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

from .privacy import Privacy
from .source import Source
from .values import MOST_CHARACTERS, attributes, is_plain, texts_in

THIS_FOLDER = Path(__file__).resolve().parent
STANDARD_LIBRARY = Path(inspect.__file__).resolve().parent
Tracer = Callable[[FrameType, str, Any], Any]


class Recorder:
    """Decides which files are recorded, writes the reports, and counts them against the limits."""

    def __init__(
        self, script: Path, folder: Path, reports: str, spacing: int, seed: int, limits: dict[str, float]
    ) -> None:
        self.descriptor = os.open(reports, os.O_WRONLY | os.O_APPEND)
        self.folder = folder
        self.included = [script]
        self.privacy = Privacy(script)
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
            is_library = (
                path.is_relative_to(STANDARD_LIBRARY) or "site-packages" in path.parts or path.parent == THIS_FOLDER
            )
            is_own = path.is_relative_to(self.folder) and not is_library
            wanted = path.is_file() and (is_own or any(map(path.is_relative_to, self.included)))
            self.sources[file] = Source(file) if wanted else None
        return self.sources[file]

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Tracer | None:
        code = frame.f_code
        if (source := self.source_of(code.co_filename)) is None or not source.defines(code):
            return None
        if call := _call_of(frame):  # a generator or a coroutine that has run before
            self.report(note=f"# resuming {code.co_name}")
        else:
            call = Call(self, source, frame)
        caller = _caller_of(frame)
        call.is_all_private |= caller is not None and caller.is_private
        return call.on_event

    def is_own(self, kind: type) -> bool:
        """Whether a recorded file defines the class."""
        file = getattr(sys.modules.get(kind.__module__), "__dict__", {}).get("__file__")
        return kind is SimpleNamespace or (isinstance(file, str) and self.source_of(file) is not None)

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
        self.code = frame.f_code
        self.private: set[str] = set()  # its own variables that are, as privacy.py has it
        self.is_private = False  # the statement that is running
        self.is_all_private = False  # a private statement made the call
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
            if self.hands_back_private() and (caller := _caller_of(frame)):
                caller.make_private()
        if event == "line" and (text := self.source.at(frame.f_lineno).text):
            recorder.line(text)
            self.previous = frame.f_lineno
            self.indent = text[: len(text) - len(text.lstrip())]
            self.is_private = False
            if self.has_private(self.source.uses(self.source.at(self.previous))):
                self.make_private()
        return self.on_event

    def has_private(self, names: set[str]) -> bool:
        return self.is_all_private or bool(names & self.private or names & self.recorder.privacy.names)

    def make_private(self) -> None:
        """Makes the running statement private, and so the names that it may change."""
        privacy = self.recorder.privacy
        self.is_private = privacy.was_read = True
        changed = self.source.changes(self.source.at(self.previous))
        is_function = self.code.co_flags & inspect.CO_OPTIMIZED
        own = set(self.code.co_varnames if is_function else ()) - set(self.code.co_cellvars)
        self.private |= changed
        privacy.names |= changed - own

    def hands_back_private(self) -> bool:
        """Whether a function returns a private value, or may have put one into an argument."""
        arguments = self.code.co_varnames[: self.code.co_argcount + self.code.co_kwonlyargcount]
        return bool(self.code.co_flags & inspect.CO_OPTIMIZED and (self.is_private or self.private & set(arguments)))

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
        plain = {name: value for name, value in self.variables(frame) if is_plain(value)}
        values = {name: repr(value) for name, value in plain.items()}
        new = [name for name, text in values.items() if len(text) <= MOST_CHARACTERS and text != self.shown.get(name)]
        new = [name for name in new if self.may_show(name, plain[name])]
        if new:
            name = self.recorder.rng.choice(new)
            self.recorder.report(before=f"{self.indent}assert {name} == ", value=values[name], in_reserve=in_reserve)
            if not in_reserve:
                self.shown[name] = values[name]
                self.recorder.since_reveal = 0
                self.recorder.reveals += 1

    def variables(self, frame: FrameType) -> Iterator[tuple[str, Any]]:
        """Yields the frame's variables, and the attributes of those that are of the script's own classes."""
        for name, value in list(frame.f_locals.items()):
            if _is_name(name):
                yield name, value
                if self.recorder.is_own(type(value)):
                    yield from ((f"{name}.{each}", held) for each, held in attributes(value) if _is_name(each))

    def may_show(self, name: str, value: Any) -> bool:
        if self.has_private(set(name.split("."))):
            return False
        return not self.recorder.privacy.gives_away(texts_in(value), self.source.text)


def _is_name(name: object) -> bool:
    return type(name) is str and name.isidentifier() and not name.startswith("__")


def _call_of(frame: FrameType) -> Call | None:
    call = getattr(frame.f_trace, "__self__", None)
    return call if isinstance(call, Call) else None


def _caller_of(frame: FrameType) -> Call | None:
    """Returns the nearest call that is recorded, of those that led to the frame."""
    outer = frame.f_back
    while outer and not _call_of(outer):
        outer = outer.f_back
    return _call_of(outer) if outer else None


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


def find_module(name: str) -> ModuleSpec:
    """Finds what `python -m` would run."""
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(f"{name}.__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise ImportError(f"{name} is not a module in Python that can be run")
    return spec


def run_as_main(script: Path, spec: ModuleSpec | None, recorder: Recorder) -> str:
    """Returns how the script ended, unless it raises."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(script)
    module.__spec__ = spec
    module.__package__ = spec.parent if spec else None
    code = compile(script.read_bytes(), str(script), "exec")
    sys.settrace(recorder.on_call)
    try:
        exec(code, vars(module))
        return "finished" if sys.gettrace() else "untraced"
    finally:
        sys.settrace(None)


def main(script: str, is_module: bool, arguments: list[str], include: list[str], **options: Any) -> None:
    path = Path(script).resolve()
    folder = Path.cwd() if is_module else path.parent
    process = os.getpid()
    recorder = Recorder(path, folder, **options)
    sys.path[0] = str(folder)  # in the place of the folder from which this was imported
    for name in list(sys.modules):  # a module beside the script comes before one that is imported here
        top = folder / name.partition(".")[0]
        is_beside = top.with_suffix(".py").is_file() or (top / "__init__.py").is_file()
        if name != "__main__" and (is_beside or top.name == __package__):
            del sys.modules[name]
    try:
        recorder.included += (Path(import_in_python(name)) for name in include)
        spec = find_module(script) if is_module else None
    except Exception as error:
        return recorder.report(ended="unstarted", error=f"{type(error).__name__}: {error}")
    if spec:
        path = Path(str(spec.origin)).resolve()
        recorder.included.append(path.parent if spec.parent else path)
    sys.argv = [str(path) if spec else script, *arguments]
    if hasattr(os, "register_at_fork"):  # a forked copy of the script must not report too
        os.register_at_fork(after_in_child=lambda: sys.settrace(None))
    try:
        ending = {"ended": run_as_main(path, spec, recorder)}
    except BaseException as error:
        if os.getpid() != process:
            raise
        is_clean = isinstance(error, SystemExit) and error.code in (None, 0)
        ending = {"ended": "finished"} if is_clean else {"ended": "error", "error": described(error)}
    if os.getpid() == process:
        recorder.report(**ending)
