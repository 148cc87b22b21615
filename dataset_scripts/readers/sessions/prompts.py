"""The shape of any Python session: its prompts, the source at each, and the output that follows.

doctest's parser is not used, since it refuses what users' files have: IPython's prompts, a prompt with no space after
it, and ragged indentation.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....errors import InputError
from ...trace import Place

MAX_LINE_BYTES = 65_536
PROMPT = re.compile(r"\s*(?:>>>|In\s*\[\s*\d*\s*\]:)")
CONTINUATION = re.compile(r"\s*\.\.\.:?(?:\s|$)")
OUTPUT_PROMPT = re.compile(r"\s*Out\s*\[\s*\d*\s*\]:")
FENCE = re.compile(r"\s*(`{3,}|~{3,})")  # of Markdown
COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as a terminal session is captured

Numbered = tuple[Place, str]


class Line(NamedTuple):
    """A line of a session. A prompt's line includes those that continue it."""

    number: Place
    text: str
    source: str | None = None  # what was typed, if there is a prompt


class LineError(InputError):
    """A session that cannot be read as a trace."""

    def __init__(self, source: str, number: Place, cause: str) -> None:
        super().__init__(f"{source}, line {number}: {cause}")
        self.number = number
        self.cause = cause


def python_tree(source: str) -> ast.Module | None:
    """Returns None if it is not Python that this interpreter can parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def numbered(text: str, start: int = 1) -> Iterator[tuple[int, str]]:
    """Yields the lines of a text, however they end, without holding them all."""
    lines = re.finditer(r"[^\r\n]+(?:\r*\n|\r)?|\r*\n|\r", text.removeprefix("\ufeff"))
    return enumerate((line[0] for line in lines), start=start)


def session_lines(lines: Iterable[Numbered], source: str) -> Iterator[Line]:
    """Finds the prompts, and takes out line endings and colour codes."""
    typed: Line | None = None  # a prompt that may yet be continued
    for number, text in lines:
        text = text.rstrip("\r\n")
        if len(text) > MAX_LINE_BYTES // 4 and len(text.encode(errors="replace")) > MAX_LINE_BYTES:
            raise LineError(source, number, "the line is longer than the limit of 64 KiB")
        if "\x1b" in text:
            text = COLOUR.sub("", text)
        if typed and (more := _continuation(typed, text)) is not None:
            typed = Line(typed.number, f"{typed.text}\n{text}", f"{typed.source}\n{more}")
            continue
        if typed:
            yield typed
        if prompt := PROMPT.match(text):
            typed = Line(number, text, text[prompt.end() :].replace("\xa0", " ").strip())
        else:
            typed = None
            yield Line(number, text)
    if typed:
        yield typed


def _continuation(typed: Line, text: str) -> str | None:
    """Returns what the line adds to the source. A statement that is complete may print three dots of its own."""
    if not (dots := CONTINUATION.match(text)):
        return None
    source = typed.source or ""
    more = text[dots.end() :].replace("\xa0", " ")
    if not more:  # three dots alone end a block
        return more if re.search("[:\n]", source) else None
    if ":" in dots[0] or more[0].isspace() or more.endswith(":"):  # IPython's prompt, or surely code
        return more
    match python_tree(source):
        case ast.Module([ast.Expr()]):
            return None
        case ast.Module([_, *_]) if source.endswith("\n"):
            return None
    return more
