"""Reads one cell of a row, as text or as a list. A number keeps the spelling that its file gave it."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ...errors import InputError, brief

ONE_STRING = re.compile(r"""u?'(?:[^'\\]|\\.)*'|u?"(?:[^"\\]|\\.)*\"""")


class Number(float):
    """A number of a JSON file, whose text stays as it was written: 1.50, or 1e3."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


def is_missing(cell: object) -> bool:
    """NaN is how pandas marks a missing cell."""
    return cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def text_in(fields: Mapping[str, Any], name: str) -> str:
    cell = fields[name]
    if not isinstance(cell, str | int | float) or (isinstance(cell, float) and not math.isfinite(cell)):
        raise InputError(f"the {name} must be text, and not {brief(cell)}")
    return _as_text(cell)


def as_texts(values: Iterable[Any]) -> list[str]:
    return [_as_text(value).strip() for value in values]


def _as_text(value: object) -> str:
    """A bool is spelt as in JSON, so that a file gives the same text as the rows that `datasets` makes of it."""
    return json.dumps(value) if isinstance(value, bool) else str(value)


def list_in(fields: Mapping[str, Any], name: str) -> list[Any]:
    """A cell of text holds a list as JSON, or as a Python literal."""
    cell = fields.get(name)
    if is_missing(cell):
        return []
    items = _parsed(cell.strip()) if isinstance(cell, str) else cell
    if not isinstance(items, list | tuple):
        raise InputError(f'{name} must be a list in JSON or Python, such as ["a", "b"], and not {brief(cell)}')
    return list(items)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=Number)
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return _literal(ast.parse(text, mode="eval").body, text.encode().splitlines())
    return None


def _literal(node: ast.expr, lines: list[bytes]) -> Any:
    """As `ast.literal_eval`, which would respell 1.50, and take NumPy's ['on' 'off'] for ['onoff']."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item, lines) for item in node.elts]
    value = ast.literal_eval(node)
    spelling = lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
    if isinstance(value, str) and (node.lineno != node.end_lineno or not ONE_STRING.fullmatch(spelling)):
        raise ValueError(spelling)
    return spelling if isinstance(value, int | float) else value
