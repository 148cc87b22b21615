"""Watches what modules take in and give out during a forward pass."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from torch import nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

Watched = TypeVar("Watched", bound=nn.Module)


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Returns whether it is of exactly that class, with no hook, adapter or offloading on it."""
    hooks = module._forward_hooks or module._forward_pre_hooks or _global_forward_hooks or _global_forward_pre_hooks
    backward_hooks = module._backward_hooks or module._backward_pre_hooks
    return type(module) is kind and not (hooks or backward_hooks) and "forward" not in module.__dict__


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
