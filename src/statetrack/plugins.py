"""Runs the Python code in which a user registers mixers and tasks."""

import importlib
import importlib.util
import inspect
import logging
import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

from .errors import InputError, first_line
from .user_code import users_file, with_imports

logger = logging.getLogger(__name__)
ENTRY_POINTS = "statetrack.plugins"
REGISTERED_BY: dict[object, Path] = {}  # by a task or a model's class, the file that registered it
LOADED_WITH: dict[Path, set[Path]] = {}  # by such a file, the other files of the user's that it imports


def load_installed_plugins() -> None:
    """Imports the modules that installed packages name in their entry points."""
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            importlib.import_module(entry.module)
        except Exception as error:  # one broken package must not take statetrack with it
            logger.warning("The plug-in %s did not load: %s", entry.name, first_line(error))


def load_plugins(files: Iterable[str | os.PathLike]) -> None:
    """Runs each file as a script would be run, with its folder on the import path."""
    for file in files:
        _load(Path(file))


def _registered() -> list[object]:
    tasks = sys.modules.get("statetrack.dataset_scripts.task")
    mixers = sys.modules.get("statetrack.modeling.architectures")
    own_mixers = [lm for name, lm in mixers.ARCHITECTURES.items() if name not in mixers.BUILT_IN] if mixers else []
    return own_mixers + [task for task in (tasks.TASKS.values() if tasks else ()) if task.source_file]


def _load(path: Path) -> None:
    name = f"statetrack_plugin_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file")
    before = _registered()
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    try:
        _run_afresh(path.resolve(), vars(module))
    except Exception as error:
        raise InputError(explain(error, path)) from None
    if before == _registered():
        raise InputError(
            f"{path} registers no mixer and no task; use @statetrack.register_mixer or @statetrack.register_task"
        )
    REGISTERED_BY.update({each: path.resolve() for each in _registered() if each not in before})


def _run_afresh(file: Path, namespace: dict[str, object]) -> None:
    """Runs the file and its imports as they now stand, and notes which those are.

    Python would keep a module that it has imported, and its bytecode misses an edit of one size within one second.
    """
    earlier = LOADED_WITH.get(file, set())
    for name in [name for name, module in list(sys.modules.items()) if _source(module) in earlier]:
        del sys.modules[name]
    for each in with_imports([file, *earlier]):
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(each))).unlink()
    present = set(sys.modules)
    setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), namespace)
    finally:
        sys.dont_write_bytecode = setting
    used: list[object] = [sys.modules[name] for name in sys.modules.keys() - present]
    used += [inspect.getmodule(value) for value in namespace.values()]  # the program may have imported these already
    LOADED_WITH[file] = with_imports([file, *filter(None, map(_source, used))]) - {file}


def _source(module: object) -> Path | None:
    attributes = getattr(module, "__dict__", {})  # asking a lazy module for an attribute would load it
    return users_file(attributes.get("__name__", ""), attributes.get("__file__"))


def explain(error: Exception, file: Path) -> str:
    """Describes, in one line, an error that was raised in a user's file."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == file.resolve()]
    where = f"{file}, line {lines[-1]}" if lines else file
    return f"{where}: {type(error).__name__}: {first_line(error)}"
