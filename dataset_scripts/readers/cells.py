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


def text_in(fields: Mapping[str, Any], name: str) -> str:
    """A number stands for its digits. NaN is how pandas marks a missing cell."""
    cell = fields[name]
    if not isinstance(cell, str | int | float) or (isinstance(cell, float) and not math.isfinite(cell)):
        raise InputError(f"the {name} must be text, and not {brief(cell)}")
    return str(cell)


def as_texts(values: Iterable[Any]) -> list[str]:
    return [str(value).strip() for value in values]


def list_in(fields: Mapping[str, Any], name: str) -> list[Any]:
    """A cell of text holds a list as JSON, or as a Python literal."""
    cell = fields.get(name)
    if cell is None or cell == "":
        return []
    items = _parsed(cell.strip()) if isinstance(cell, str) else cell
    if not isinstance(items, list):
        raise InputError(f'{name} must be a list in JSON or Python, such as ["a", "b"], and not {brief(cell)}')
    return items


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str)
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
