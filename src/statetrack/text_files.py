"""Opens a user's text file, however it was saved."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error("statetrack.cp1252", _as_windows_text)


def open_text(path: Path, newline: str | None = None) -> TextIO:
    """UTF-8, -16 or -32, with or without a byte-order mark. Bytes that are not UTF-8 are read as Windows-1252."""
    with path.open("rb") as stream:
        head = stream.read(4)
    if head in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        encoding = "utf-32"
    elif head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16"
    elif head[:2].count(0) == 1:
        encoding = "utf-16-le" if head[0] else "utf-16-be"
    else:
        return path.open(encoding="utf-8-sig", errors="statetrack.cp1252", newline=newline)
    return path.open(encoding=encoding, errors="replace", newline=newline)


def numbered_lines(path: Path, limit: int = -1) -> Iterator[tuple[int, str]]:
    """A line of more than `limit` characters comes in pieces, the first of them too long."""
    with open_text(path) as stream:
        yield from enumerate(iter(lambda: stream.readline(limit + 2 if limit > 0 else -1), ""), start=1)
