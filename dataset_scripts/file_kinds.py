"""Finds the transcripts or words in one file, by its format."""

import csv
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from ..errors import InputError, first_line
from ..formats import CORPUS_FORMAT, check_format
from ..text_files import numbered_lines, open_text
from .automata import parse_automaton
from .traces import Trace
from .transcripts import COLOUR, MAX_LINE_BYTES, PIECE, PROMPT, parse_lines, parse_text, refuse_too_long
from .words import parse_word

FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`\s]*)[^`]*$")
STARTS_AFRESH = re.compile(PROMPT.pattern + r"""[\w\s,()]+=[\s(]*[-\d'"]""")  # sets a name to a literal
IMPORTS = re.compile(PROMPT.pattern + r"\s*from\s")
TITLE_ROWS = 20  # how far down a table's header may stand
FIELDS = ("text", "automaton", "input", "target", "problem", "format_version")  # any others are left alone


def _names(fields: Iterable[object]) -> list[str]:
    return [str(name).strip().casefold() for name in fields]


def _is_record(fields: Iterable[object]) -> bool:
    return "text" in (names := _names(fields)) or {"input", "target"} <= set(names)


def _refuse_repeats(fields: Iterable[object], kind: str) -> None:
    names = _names(fields)
    if repeated := next((name for name in FIELDS if names.count(name) > 1), None):
        raise InputError(f"two {kind} are named {repeated}")


_automaton = functools.lru_cache(maxsize=8)(parse_automaton)


def parse_record(record: Any, source: str) -> Trace:
    """A transcript, or an object with one in its field `text`, and perhaps JSON in its field `automaton`.

    An object with no `text` may be a word: an `input`, a `target`, and perhaps their `problem`.
    """
    automaton = None
    if isinstance(record, dict):
        check_format(source, record.get("format_version", CORPUS_FORMAT), CORPUS_FORMAT)
        fields = dict(zip(_names(record), record.values(), strict=True))
        if not _is_record(record) or _names(record).count("text") > 1:
            raise InputError(f"{source} needs one field named text, or input and target; it has {list(record)[:8]}")
        if "text" not in fields:
            return parse_word(fields["input"], fields["target"], fields.get("problem"), source)
        automaton, record = fields.get("automaton"), fields["text"]
    if not isinstance(record, str):
        raise InputError(f"{source} holds {type(record).__name__} where a transcript's text should be")
    trace = parse_text(record, source)
    if automaton and trace.named_on:
        try:
            trace.automaton = _automaton(automaton if isinstance(automaton, str) else json.dumps(automaton))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    return trace


def read_text(path: Path) -> Iterator[Trace]:
    with open_text(path) as stream:
        pieces = iter(lambda: stream.read(PIECE) + stream.readline(MAX_LINE_BYTES), "")
        refuse_too_long(pieces, path.stat().st_size, str(path))
    yield parse_lines(numbered_lines(path, MAX_LINE_BYTES), str(path))


def read_markdown(path: Path) -> Iterator[Trace]:
    """A fence that starts by assigning literals begins a trace, and any other continues the one before it."""
    lines: list[tuple[int, str]] = []
    begun = False
    for block in _session_fences(path):
        first = next((line for _, line in block if PROMPT.match(line) and not IMPORTS.match(line)), "")
        if begun and STARTS_AFRESH.match(first):
            yield parse_lines(lines, str(path))
            lines = []
        lines += block
        begun |= bool(first)
    if lines:
        yield parse_lines(lines, str(path))


def _session_fences(path: Path) -> Iterator[list[tuple[int, str]]]:
    opening, block = None, []
    for number, line in numbered_lines(path, MAX_LINE_BYTES):
        if len(line) > MAX_LINE_BYTES + 1:
            raise InputError(f"{path}, line {number}: the line is longer than the limit of 64 KiB")
        line = COLOUR.sub("", line)
        fence = FENCE.match(line)
        if opening is None:
            if not fence and PROMPT.match(line):
                raise InputError(f"{path}, line {number}: a prompt stands outside any code fence")
            opening, block = fence, [(number, "")]
        elif fence and not fence[2] and fence[1].startswith(opening[1]):
            if opening[2].lower() == "pycon" or any(PROMPT.match(line) for _, line in block):
                yield block[1:]
            opening = None
        else:
            block.append((number, line))
    if opening:
        raise InputError(f"{path}, line {block[0][0]}: the code fence is never closed")


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats((name for name, _ in pairs), "fields")
    return dict(pairs)


def _load_json(text: str, path: Path, line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique_fields)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else first_line(error)
        raise InputError(f"{path}, line {line}: cannot read the JSON: {cause}") from None


def read_json(path: Path) -> Iterator[Trace]:
    """Either ending is found on either kind of file, so the first two lines decide."""
    lines = (line for _, line in numbered_lines(path, MAX_LINE_BYTES) if line.strip())
    if path.suffix.lower() == ".json":
        by_line = [line[0] for line in itertools.islice(lines, 2)] in ([], ["{", "{"])
    else:
        by_line = not next(lines, "").lstrip().startswith("[")
    return _read_json_lines(path) if by_line else _read_whole_json(path)


def _read_json_lines(path: Path) -> Iterator[Trace]:
    for number, line in numbered_lines(path):
        if line := line.lstrip("\ufeff").strip():
            yield parse_record(_load_json(line, path, number), f"{path}, the record on line {number}")


def _read_whole_json(path: Path) -> Iterator[Trace]:
    """One record, a list of them, or an object whose only list is of them."""
    with open_text(path) as stream:
        content = _load_json(stream.read(), path)
    if isinstance(content, dict) and not _is_record(content):
        lists = [value for value in content.values() if isinstance(value, list)]
        content = lists[0] if len(lists) == 1 else content
    for number, record in enumerate(content if isinstance(content, list) else [content], start=1):
        yield parse_record(record, f"{path}, record {number}")


def read_table(path: Path) -> Iterator[Trace]:
    csv.field_size_limit(2**31 - 1)  # a cell holds a whole trace
    delimiter, header_line, header = _find_header(path)
    with open_text(path, newline="") as stream:
        rows = csv.reader(itertools.islice(stream, header_line, None), delimiter=delimiter, skipinitialspace=True)
        while True:
            source = f"{path}, the row on line {header_line + rows.line_num + 1}"
            try:
                row = next(rows, None)
            except csv.Error as error:
                raise InputError(f"{source}: {error}") from None
            if row is None:
                return
            if any(map(str.strip, row[len(header) :])):
                raise InputError(f"{source} has more cells than the header; put quotes around each transcript")
            if any(map(str.strip, row)):
                cells = itertools.zip_longest(header, row, fillvalue="")
                yield parse_record({name: cell for name, cell in cells if name != "format_version"}, source)


def _find_header(path: Path) -> tuple[str, int, list[str]]:
    for number, line in itertools.islice(numbered_lines(path, MAX_LINE_BYTES), TITLE_ROWS):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if _is_record(cells):
                try:
                    _refuse_repeats(cells, "columns")
                except InputError as error:
                    raise InputError(f"{path}, line {number}: {error}") from None
                return delimiter if len(cells) > 1 else "\0", number, cells
    raise InputError(
        f"{path} has no header with a column named text, or input and target, in its first {TITLE_ROWS} lines"
    )


def read_parquet(path: Path) -> Iterator[Trace]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            wanted = [name for name, plain in zip(names, _names(names), strict=True) if plain in FIELDS]
            batches = file.iter_batches(batch_size=64, columns=wanted if _is_record(names) else None)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                yield parse_record(row, f"{path}, row {number}")
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from None


READERS: dict[str, Callable[[Path], Iterator[Trace]]] = {
    ".txt": read_text,
    ".log": read_text,
    ".pycon": read_text,
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".csv": read_table,
    ".tsv": read_table,
    ".parquet": read_parquet,
}
