"""Finds the files of a user's own that a Python file imports, without running any."""

import ast
import importlib.util
import os
import site
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

INSTALLED = tuple(
    folder + os.sep for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


def users_file(module: str, origin: str | None) -> Path | None:
    """Returns the source file of a module, unless it is Python's, statetrack's or that of an installed package."""
    if module.partition(".")[0] in ("statetrack", "__main__") or not str(origin).endswith(".py"):
        return None
    return None if str(origin).startswith(INSTALLED) else Path(str(origin)).resolve()


def with_imports(files: Iterable[Path]) -> set[Path]:
    """Returns those files that exist, and every file of the user's that they import at any depth, even lazily."""
    found: set[Path] = set()
    waiting = [file.resolve() for file in files]
    while waiting:
        file = waiting.pop()
        if file not in found and file.is_file():
            found.add(file)
            for name in _imported_names(file):
                waiting += _files_on_the_way(name, file)
    return found


def _imported_names(file: Path) -> Iterator[str]:
    """Yields dotted names, of modules or of things in them. A relative one starts with its dots."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # which its import will report
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                start = "." * node.level + (f"{node.module}." if node.module else "")
                yield from (start + alias.name for alias in node.names)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(node.func).endswith(("import_module", "__import__")):
                    yield name


def _files_on_the_way(name: str, importer: Path) -> Iterator[Path]:
    """Yields the file of each package and module that importing the name would run."""
    dots = len(name) - len(name.lstrip("."))
    folders = [str(folder) for folder in importer.parents[dots - 1 : dots]] if dots else None
    parts = name[dots:].split(".")
    for part in parts:
        try:
            spec = importlib.util.find_spec(part) if folders is None else PathFinder.find_spec(part, folders)
        except ValueError:  # a module that was not made from a file
            return
        if spec is None:
            return
        if file := users_file(parts[0], spec.origin):
            yield file
        folders = list(spec.submodule_search_locations or [])
