"""Puts off heavy imports, so that `--help` and the commands that need no model do not wait for torch."""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def lazy_names(package: str, **modules: str) -> Callable[[str], Any]:
    """Returns a `__getattr__` for the package, which takes each name from its module on first use."""

    def attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(modules[name], package)
        return module if modules[name] == f".{name}" else getattr(module, name)

    return attribute


def import_after(first: str, then: str) -> None:
    """Imports the module `then` as soon as the module `first` has been imported, which may be now.

    This takes a finder, since nothing plainer registers the models. transformers has no entry point for them, and its
    tables take classes, which need torch. Registering at once would make every command wait for torch, because each
    imports this package first. Registering on a name's first use would miss `import statetrack` followed by
    `AutoModel.from_pretrained`, which uses none.
    """
    if first in sys.modules:
        importlib.import_module(then)
    else:
        sys.meta_path.insert(0, _Follower(first, then))


class _Follower(importlib.abc.MetaPathFinder):
    """Lets the other finders find `first`, and makes its loader import `then` afterwards."""

    def __init__(self, first: str, then: str) -> None:
        self.first = first
        self.then = then
        self.searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.first or self.searching:
            return None
        self.searching = True  # so that the other finders answer
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_follow(module: ModuleType) -> None:
            execute(module)
            importlib.import_module(self.then)

        spec.loader.exec_module = execute_and_follow
        return spec
