"""Watches what modules take in and give out during a forward pass."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from torch import nn

Watched = TypeVar("Watched", bound=nn.Module)


@contextmanager
def recording(modules: Iterable[Watched], *, inputs: bool = False) -> Iterator[list[tuple[Watched, Any]]]:
    """Yields a list that gains a module and its output at each call; or with `inputs`, its first argument."""
    calls: list[tuple[Watched, Any]] = []

    def record(module: Watched, arguments: tuple[Any, ...], output: Any) -> None:
        calls.append((module, arguments[0] if inputs else output))

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(record))
        yield calls
