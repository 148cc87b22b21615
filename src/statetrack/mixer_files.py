"""Runs the Python file in which a user registers a mixer."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError, first_line
from .modeling.architectures import ARCHITECTURES


def load_mixer_files(files: Iterable[str | os.PathLike]) -> None:
    for file in files:
        _load(Path(file))


def _load(path: Path) -> None:
    """As a script would be: with its folder on the import path."""
    name = f"statetrack_mixer_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file")
    before, sys.modules[name] = dict(ARCHITECTURES), importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    try:
        spec.loader.exec_module(sys.modules[name])
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {first_line(error)}") from None
    if before == ARCHITECTURES:
        raise InputError(f"{path} registers no mixer; decorate one with @statetrack.register_mixer(NAME)")
