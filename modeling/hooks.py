"""Watches what modules give out during a forward pass."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from torch import nn

Watched = TypeVar("Watched", bound=nn.Module)


@contextmanager
def recording(modules: Iterable[Watched]) -> Iterator[list[tuple[Watched, Any]]]:
    """A list that gains a module and its output at each call."""
    calls: list[tuple[Watched, Any]] = []
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda called, _, output: calls.append((called, output))))
        yield calls
