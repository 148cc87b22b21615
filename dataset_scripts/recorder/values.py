"""The values that a reveal can show. None of the script's code runs to find them."""

import inspect
from collections.abc import Iterator
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

MOST_ITEMS = 32
MOST_CHARACTERS = 80


def is_plain(value: Any, depth: int = 2) -> bool:
    """Whether its repr is a short literal that equals it. Subclasses are not, since they have reprs of their own."""
    kind = type(value)
    if value is None or kind is bool:
        return True
    if kind is int or kind is float:
        return abs(value) < 10**18  # which NaN is not
    if kind is str or kind is bytes:
        return len(value) <= MOST_CHARACTERS
    if depth and (kind is list or kind is tuple or kind is dict) and len(value) <= MOST_ITEMS:
        return all(is_plain(item, depth - 1) for item in _items(value))
    return False


def _items(value: Any) -> list[Any]:
    return [*value, *(value.values() if type(value) is dict else ())]


def texts_in(value: Any) -> Iterator[str]:
    """Yields every text and number within a plain value."""
    if type(value) in (list, tuple, dict):
        for item in _items(value):
            yield from texts_in(item)
    elif type(value) is bytes:
        yield value.decode(errors="replace")
    elif type(value) in (str, int, float):
        yield str(value)


def attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """Yields what an object stores, under each name that reads it without a property or a `__getattribute__`."""
    members = {name: member for base in reversed(type(value).__mro__) for name, member in vars(base).items()}
    if type(value) is not SimpleNamespace and members["__getattribute__"] is not object.__getattribute__:
        return
    is_stored = inspect.isgetsetdescriptor(members.get("__dict__")) or type(value) is SimpleNamespace
    for name, stored in list(vars(value).items()) if is_stored else ():
        if not inspect.isdatadescriptor(members.get(name)):
            yield name, stored
    for name, member in members.items():
        if type(member) is MemberDescriptorType:  # one of its __slots__
            try:
                yield name, member.__get__(value)
            except AttributeError:
                continue
