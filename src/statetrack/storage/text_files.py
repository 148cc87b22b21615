"""Opens a user's text file, however it was saved."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from ..errors import InputError

ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
SAMPLE = 2**24  # bytes. A file may be larger than the memory, so only its start decides the encoding.


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a file in any of the encodings, with any line ending and with or without a byte-order mark."""
    with path.open("rb") as stream:
        sample = stream.read(SAMPLE)
        while not sample[-1:].isascii() and (more := stream.read(4)):  # so that it ends between two characters
            sample += more
    encoding = _encoding_of(sample)
    if encoding is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16, UTF-32 or Windows-1252")
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf_8" else encoding) as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{path} starts in the encoding {encoding}, and then leaves it; save it as UTF-8") from None


def _encoding_of(sample: bytes) -> str | None:
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf)
    if b"\0" in sample:  # as in all UTF-16 or UTF-32 that has a space or a line break
        return next((match.encoding for match in matches), None)
    # The library ranks by resemblance to prose, and so reads € or → in valid UTF-8 as three characters of
    # Windows-1252. That would move every span after it.
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in ENCODINGS if name in possible), None)


def read_text(path: Path) -> str:
    with open_text(path) as stream:
        return stream.read()


def numbered_lines(path: Path, limit: int = -1) -> Iterator[tuple[int, str]]:
    """Yields each line with its number. One of more than `limit` characters comes in pieces, the first too long."""
    size = limit + 2 if limit > 0 else -1
    with open_text(path) as stream:
        yield from enumerate(iter(lambda: stream.readline(size), ""), start=1)
