"""Runs the Python code in which a user registers mixers and tasks."""

import importlib
import importlib.util
import logging
import os
import sys
import traceback
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path

from .errors import InputError, first_line

logger = logging.getLogger(__name__)
ENTRY_POINTS = "statetrack.plugins"
REGISTERED_BY: dict[type, Path] = {}  # by a model's class, the file that registered its mixer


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
        # Compiled afresh: Python's cache of bytecode would miss an edit of the same size within the same second.
        exec(compile(path.read_bytes(), str(spec.origin), "exec"), vars(module))
    except Exception as error:
        raise InputError(explain(error, path)) from None
    if before == _registered():
        raise InputError(
            f"{path} registers no mixer and no task; use @statetrack.register_mixer or @statetrack.register_task"
        )
    new = [each for each in _registered() if isinstance(each, type) and each not in before]
    REGISTERED_BY.update(dict.fromkeys(new, path.resolve()))


def explain(error: Exception, file: Path) -> str:
    """Describes, in one line, an error that was raised in a user's file."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == file.resolve()]
    where = f"{file}, line {lines[-1]}" if lines else file
    return f"{where}: {type(error).__name__}: {first_line(error)}"
