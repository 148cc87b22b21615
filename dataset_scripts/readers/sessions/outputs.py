"""Finds the revealed values in a line of output, however that is spaced or quoted."""

import functools
import re

from .grammar import Output, Slot
from .prompts import OUTPUT_PROMPT

COMMENT = r"\s*#\s*(?:=>|->|[Oo]utput:)?"  # tutorials often show an output as one
Values = tuple[int | str | None, ...]  # for each slot; None where chance decides it


def written(output: Output, values: Values) -> str:
    """Returns the line that CPython would print."""
    shown = iter(values)

    def text(part: str | Slot) -> str:
        if isinstance(part, str):
            return part
        value = next(shown)
        if value is None:
            return "VALUE"
        return repr(value) if part.quoted else str(value)

    return "".join(map(text, output)).strip()


def find_values(line: str, output: Output, values: Values) -> list[tuple[int, str]] | None:
    """Returns where each value starts in the line and what it is, or None if the line is not that output."""
    match = _pattern(output, values).fullmatch(line)
    return match and [(match.start(group), match[group]) for group in range(1, len(values) + 1)]


def mentions(line: str, values: Values) -> bool:
    """Whether the line has those values in order, in whatever form."""
    position = 0
    for value in values:
        found = re.compile(rf"(?<![\w.-]){re.escape(str(value))}(?!\w|\.\d)").search(line, position)
        if not found:
            return False
        position = found.end()
    return True


@functools.lru_cache(maxsize=4096)
def _pattern(output: Output, values: Values) -> re.Pattern[str]:
    shown = iter(values)
    parts = []
    for part in output:
        if isinstance(part, str):
            parts += [r"\s+" if character.isspace() else re.escape(character) for character in part]
            continue
        value = next(shown)
        if value is None:
            parts.append(r"""['"]?+(\S.*?)['"]?""" if part.quoted else r"(\S.*?)")
        else:
            quote = """['"]""" if part.quoted and isinstance(value, str) else ""
            parts.append(f"{quote}({re.escape(str(value))}){quote}")
    body = re.sub(r"(\\s\+)+", r"\\s+", "".join(parts)).removeprefix(r"\s+").removesuffix(r"\s+")
    body = body.replace(r",\s+", r",\s*")
    return re.compile(rf"(?:{OUTPUT_PROMPT.pattern}|{COMMENT})?\s*{body}\s*")
