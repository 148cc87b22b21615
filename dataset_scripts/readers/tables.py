"""Reads the rows of a JSON, CSV or Parquet file. Each comes with the words that an error calls it by."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import pyarrow.parquet

from ...errors import InputError, first_line, naming
from ...storage.text_files import numbered_lines, open_text, read_text
from ..trace import MAX_CHARACTERS
from .cells import Number
from .sessions.prompts import MAX_LINE_BYTES
from .shapes import Reading, plain_names

Rows = Iterator[tuple[str, Any]]
TITLE_ROWS = 20  # how far down a table's header may stand
QUOTING = "put quotes around each text, double any quote within it, and leave none open"
BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")


def _json_values(text: str, path: Path, reading: Reading, line: int = 1) -> Iterator[Any]:
    def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        reading.refuse_repeats((name for name, _ in pairs), "fields")
        return dict(pairs)

    decoder = json.JSONDecoder(object_pairs_hook=unique_fields, parse_float=Number)
    end = 0
    try:
        while (start := BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            yield value
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else first_line(error)
        raise InputError(f"{path}, line {line}: cannot read the JSON: {cause}") from None


def _json(path: Path, reading: Reading) -> Rows:
    every = (row for value in _json_values(read_text(path), path, reading) for row in _rows_in(value, reading))
    return ((f"{path}, record {number}", row) for number, row in enumerate(every, start=1))


def _rows_in(value: Any, reading: Reading) -> list[Any]:
    """A value is a row, a list of rows, an object whose only list is of rows, or a table as pandas writes it."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    members = list(value.values())
    if members and all(isinstance(member, dict) and "role" not in member for member in members):
        if reading.shapes_of(value):  # by column
            return [{name: column.get(index) for name, column in value.items()} for index in members[0]]
        return members if reading.shapes_of(members[0]) else [value]
    if reading.shapes_of(value):
        return [value]
    match value:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    lists = [member for member in members if isinstance(member, list)]
    return lists[0] if len(lists) == 1 else [value]


def _json_lines(path: Path, reading: Reading) -> Rows:
    lines = ((number, line) for number, line in numbered_lines(path, MAX_CHARACTERS) if not line.isspace())
    for index, (number, line) in enumerate(lines):
        if index == 0 and line.lstrip().startswith("["):  # one JSON list, under the wrong suffix
            yield from _json(path, reading)
            return
        if len(line) > MAX_CHARACTERS:
            raise InputError(f"{path}, line {number}: the row has more than the limit of {MAX_CHARACTERS:,} characters")
        for row in _json_values(line.rstrip(), path, reading, number):
            yield f"{path}, the record on line {number}", row


class _Header(NamedTuple):
    """The line of a CSV file that names its columns, and shows how the lines after it are written."""

    number: int
    cells: list[str]
    delimiter: str
    ending: str

    @property
    def is_padded(self) -> bool:
        """Whether a space follows each delimiter. Only then are spaces before a cell no part of it."""
        return any(self.cells[1:]) and all(cell.startswith(" ") for cell in self.cells[1:] if cell)


def _csv(path: Path, reading: Reading) -> Rows:
    header = _find_header(path, reading)
    names = plain_names(header.cells)
    if header.is_padded and "reveal_spans" in names and _has_spaces_beyond_padding(path, header.delimiter):
        raise InputError(f"{path} has spaces after its delimiters, which leaves its spans in doubt; take those out")
    for source, row in _records(path, header):
        if _is_another_header(row, header, reading):
            names = plain_names(row)
        elif any(map(str.strip, row[len(names) :])):
            raise InputError(f"{source} has more cells than the header; {QUOTING}")
        elif any(map(str.strip, row)):
            cells: dict[str, Any] = dict(itertools.zip_longest(names, row[: len(names)], fillvalue=""))
            if "format_version" in cells:  # a spreadsheet may have changed it, and it is no version of the file
                cells["format_version"] = 1
            yield source, cells


def _is_another_header(row: list[str], header: _Header, reading: Reading) -> bool:
    """A file that was appended may order its columns otherwise, and have more or fewer."""
    if sum(map(len, row)) >= MAX_LINE_BYTES:
        return False
    names = set(plain_names(row)) - {""}
    first = set(plain_names(header.cells)) - {""}
    return names == first or (len(names & first) > 1 and bool(reading.shapes_of(names)))


def _has_spaces_beyond_padding(path: Path, delimiter: str) -> bool:
    return bool(re.search(rf'(^|{re.escape(delimiter)} ) +[^\s"]', read_text(path), re.MULTILINE))


def _records(path: Path, header: _Header) -> Iterator[tuple[str, list[str]]]:
    """Within a cell, the file's own line ending is one line break, since editors convert those too."""
    csv.field_size_limit(MAX_CHARACTERS)
    with open_text(path, newline="") as stream:
        lines = itertools.islice(stream, header.number, None)
        records = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.is_padded, strict=True)
        while True:
            source = f"{path}, the row on line {header.number + records.line_num + 1}"
            try:
                row = next(records, None)
            except csv.Error as error:
                raise InputError(f"{source} is not valid CSV ({error}); {QUOTING}") from None
            if row is None:
                return
            yield source, [cell.replace(header.ending, "\n") for cell in row]


def _find_header(path: Path, reading: Reading) -> _Header:
    with open_text(path, newline="") as stream:
        lines = [stream.readline(MAX_LINE_BYTES) for _ in range(TITLE_ROWS)]
    headers = [
        _Header(number, next(csv.reader([line], delimiter=delimiter), []), delimiter, _ending(line))
        for number, line in enumerate(lines, start=1)
        for delimiter in ",;\t|"
    ]
    header = next((header for header in headers if reading.shapes_of(header.cells)), None)
    if header is None:
        likeliest = max(headers[:4], key=lambda header: len(header.cells))
        raise InputError(f"{path} has no header in its first {TITLE_ROWS} lines: {reading.lacking(likeliest.cells)}")
    with naming(f"{path}, line {header.number}"):
        reading.refuse_repeats(header.cells, "columns")
    return header if len(header.cells) > 1 else header._replace(delimiter="\0")  # one column's commas are its own


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"


def parquet_rows(path: Path, reading: Reading, name: str | None = None) -> Rows:
    try:
        with path.open("rb") as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            names = file.schema_arrow.names
            wanted = [name for name, plain in zip(names, plain_names(names), strict=True) if plain in reading.fields]
            batches = file.iter_batches(batch_size=64, columns=wanted if reading.shapes_of(names) else None)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                yield f"{name or path}, row {number}", row
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from None


TABLES: dict[str, Callable[[Path, Reading], Rows]] = {
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".csv": _csv,
    ".tsv": _csv,
    ".parquet": parquet_rows,
}
