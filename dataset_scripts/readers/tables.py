"""Reads the rows of a JSON, CSV or Parquet file. Each comes with the words that an error calls it by."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from ...errors import InputError, first_line, naming
from ...storage.text_files import numbered_lines, open_text, read_text
from .rows import FIELDS, NEEDED, is_row, plain_names, refuse_repeats
from .sessions.prompts import MAX_LINE_BYTES

Rows = Iterator[tuple[str, Any]]
TITLE_ROWS = 20  # how far down a table's header may stand
QUOTING = "put quotes around each text, and double any quote within it"
BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    refuse_repeats((name for name, _ in pairs), "fields")
    return dict(pairs)


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_fields)


def _json_values(text: str, path: Path, line: int = 1) -> Iterator[Any]:
    end = 0
    try:
        while (start := BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = _DECODER.raw_decode(text, start)
            yield value
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else first_line(error)
        raise InputError(f"{path}, line {line}: cannot read the JSON: {cause}") from None


def _json(path: Path) -> Rows:
    """The file holds rows one after another, a list of them, or an object whose only list is of them."""

    def rows(value: Any) -> list[Any]:
        if isinstance(value, dict) and not is_row(value):
            lists = [each for each in value.values() if isinstance(each, list)]
            return lists[0] if len(lists) == 1 else [value]
        return value if isinstance(value, list) else [value]

    every = (row for value in _json_values(read_text(path), path) for row in rows(value))
    return ((f"{path}, record {number}", row) for number, row in enumerate(every, start=1))


def _json_lines(path: Path) -> Rows:
    lines = ((number, line.strip()) for number, line in numbered_lines(path) if line.strip())
    for index, (number, line) in enumerate(lines):
        if index == 0 and line.startswith("["):  # one JSON list, under the wrong suffix
            yield from _json(path)
            return
        for row in _json_values(line, path, number):
            yield f"{path}, the record on line {number}", row


def _csv(path: Path) -> Rows:
    """Spaces before a cell are part of it, unless the header too has one after each delimiter."""
    csv.field_size_limit(2**31 - 1)  # a cell holds a whole trace
    delimiter, header_line, header = _find_header(path)
    names = plain_names(header)
    is_padded = all(name.startswith(" ") for name in header[1:] if name) and any(header[1:])
    with open_text(path) as stream:
        lines = itertools.islice(stream, header_line, None)
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
        while True:
            source = f"{path}, the row on line {header_line + rows.line_num + 1}"
            try:
                row = next(rows, None)
            except csv.Error as error:
                raise InputError(f"{source} has a stray or unclosed quote ({error}); {QUOTING}") from None
            if row is None:
                return
            if any(map(str.strip, row[len(names) :])):
                raise InputError(f"{source} has more cells than the header; {QUOTING}")
            if any(map(str.strip, row)):
                cells: dict[str, Any] = dict(itertools.zip_longest(names, row[: len(names)], fillvalue=""))
                if "format_version" in cells:  # a spreadsheet may have changed it, and it is no version of the file
                    cells["format_version"] = 1
                yield source, cells


def _find_header(path: Path) -> tuple[str, int, list[str]]:
    """Returns the delimiter, the header's line and its cells: those that name the columns of a row."""
    for number, line in itertools.islice(numbered_lines(path, MAX_LINE_BYTES), TITLE_ROWS):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter), [])
            if is_row(cells):
                with naming(f"{path}, line {number}"):
                    refuse_repeats(cells, "columns")
                return delimiter if len(cells) > 1 else "\0", number, cells
    raise InputError(f"{path} has no header with a column {NEEDED}, in its first {TITLE_ROWS} lines")


def parquet_rows(path: Path, name: str | None = None) -> Rows:
    try:
        with path.open("rb") as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            names = file.schema_arrow.names
            wanted = [name for name, plain in zip(names, plain_names(names), strict=True) if plain in FIELDS]
            batches = file.iter_batches(batch_size=64, columns=wanted if is_row(names) else None)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                yield f"{name or path}, row {number}", row
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from None


TABLES: dict[str, Callable[[Path], Rows]] = {
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".csv": _csv,
    ".tsv": _csv,
    ".parquet": parquet_rows,
}
