"""Opens a user's text file, however it was saved."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from ..errors import InputError

SAMPLE = 2**24  # bytes. A file may be larger than the memory, so only its start decides the encoding.
BLOCK = 2**16


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    """Opens a file in any encoding, with or without a byte-order mark. `newline` is that of `open`."""
    with path.open("rb") as stream:
        encoding = _encoding_of(stream.read(SAMPLE))
    if encoding is None:
        raise InputError(f"{path} is not text in any known encoding; save it as UTF-8")
    try:
        with path.open(encoding=encoding, newline=newline) as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{path} starts in the encoding {encoding}, and then leaves it; save it as UTF-8") from None


def _encoding_of(sample: bytes) -> str | None:
    """Valid UTF-8 is never left to a guess: chardet 6, the newest that lm-eval allows, gets short files wrong."""
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < SAMPLE)
    except UnicodeDecodeError as error:
        sample = sample[error.start // BLOCK * BLOCK :]  # chardet looks only at the start
    else:
        if text.count("\0") <= text.count("\n"):  # UTF-16 has one for every line break, space and comma
            return "utf-8-sig"
    return chardet.detect(sample)["encoding"]


def read_text(path: Path) -> str:
    with open_text(path) as stream:
        return stream.read()


def numbered_lines(path: Path, limit: int = -1) -> Iterator[tuple[int, str]]:
    """Yields each line with its number. One of more than `limit` characters comes in pieces, the first too long."""
    size = limit + 2 if limit > 0 else -1
    with open_text(path) as stream:
        yield from enumerate(iter(lambda: stream.readline(size), ""), start=1)
