"""Reads traces from a file, a folder of files, a corpus, the Hub, or rows in memory."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...errors import InputError, check_names, reasons
from ...storage.formats import MANIFEST
from ...storage.text_files import numbered_lines, open_text
from ...storage.upgrades import read_record
from ..tasks.transcripts.automata import Automaton
from ..trace import Trace
from .rows import parse_rows
from .sessions.documents import DOCUMENTS, sessions_in
from .sessions.passages import NoOutputs, NothingToScore, checked_traces, trusted_traces
from .sessions.prompts import MAX_LINE_BYTES, session_lines
from .sessions.transcripts import PIECE, parse_lines, refuse_too_long, with_automaton
from .sessions.trusted import trusted_trace
from .shapes import Reading
from .stories import holds_stories, story_rows
from .tables import TABLES, Rows, parquet_rows

logger = logging.getLogger(__name__)
SUFFIXES = (".txt", ".log", ".pycon", *DOCUMENTS, *TABLES)
ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")
OTHER_TABLES = (".xlsx", ".xls", ".ods", ".arrow", ".feather", ".pkl")


class MissingSplit(InputError):
    def __init__(self, corpus: str, split: str, splits: Iterable[str]) -> None:
        super().__init__(f"{corpus} has no split {split!r}; it has {', '.join(splits)}")


def read_traces(
    data: str | os.PathLike | Iterable[Mapping[str, Any] | str],
    *,
    config: str | None = None,
    split: str | None = None,
    automaton: Automaton | None = None,
    trust_outputs: bool = False,
    prompt_field: str | None = None,
    completion_field: str | None = None,
) -> Iterator[Trace]:
    """Streams every trace, checked. Nothing in the data is executed.

    Args:
        data: a file, a folder of files, a corpus's folder, a Hub id, or rows such as a split from `load_dataset`.
        config, split: choose within a corpus. The default split is `test`.
        automaton: the `m` of the traces. A corpus's rows carry their own.
        trust_outputs: take any Python session as it stands, with its recorded outputs as the answers.
        prompt_field, completion_field: the fields of each row that hold the prompt and its answer, if they have other
            names. Several, with commas between them, are the lines of one prompt.
    """
    reading = Reading(trust_outputs, prompt_field, completion_field)
    if isinstance(data, str | os.PathLike):
        traces = _at_least_one(_read_path(data, config, split, reading), Path(data))
    elif config or split:
        raise InputError("rows have no configs or splits")
    else:
        traces = parse_rows(_numbered(data), reading)
    return (with_automaton(trace, automaton) for trace in traces)


def as_traces(items: Iterable[Trace | Mapping[str, Any] | str]) -> Iterator[Trace]:
    """Yields each trace as it is, and each row as a trace."""
    reading = Reading()
    for source, item in _numbered(items):
        if isinstance(item, Trace):
            yield item
        else:
            yield from (with_automaton(trace, None) for trace in parse_rows([(source, item)], reading))


def _numbered(rows: Iterable[Any]) -> Rows:
    if isinstance(rows, str | Mapping) or hasattr(rows, "to_records"):  # these would yield letters, or names
        raise InputError(
            f'a {type(rows).__name__} is not a sequence of traces or rows; choose a split, as in dataset["test"], '
            'or use to_dict("records") for a data frame, or read_traces for a path'
        )
    return ((f"row {number}", row) for number, row in enumerate(rows, start=1))


def _read_path(data: str | os.PathLike, config: str | None, split: str | None, reading: Reading) -> Iterator[Trace]:
    path = Path(data)
    if is_corpus(data):
        return parse_rows(_corpus_rows(os.fspath(data), config, split or "test", reading), reading)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if config or split:
        raise InputError(f"{path} is not a corpus with a dataset card, so it has no configs or splits")
    return _read_folder(path, reading) if path.is_dir() else _read_file(path, reading)


def is_corpus(data: str | os.PathLike) -> bool:
    """Whether it is a folder whose card lists configs, or a name that can only be a Hub id."""
    path = Path(data)
    if not path.exists():
        return path.suffix.lower() not in SUFFIXES and bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", os.fspath(data)))
    if not path.is_dir():
        return False
    from huggingface_hub import metadata_load

    try:
        return "configs" in (metadata_load(path / "README.md") or {})
    except Exception:  # no card, or a README that is not one
        return False


def _at_least_one(traces: Iterable[Trace], path: Path) -> Iterator[Trace]:
    found = False
    for trace in traces:
        found = True
        yield trace
    if not found:
        raise NothingToScore(f"{path} is empty: it holds no trace")


def _read_file(path: Path, reading: Reading) -> Iterator[Trace]:
    suffix = path.suffix.lower()
    source = str(path)
    if suffix in ARCHIVES:
        raise InputError(f"{path} is an archive or is compressed; unpack it first")
    if suffix in OTHER_TABLES:
        raise InputError(f"{path} is in a format that is not read; save it as CSV, JSON Lines or Parquet")
    if suffix in TABLES:
        yield from parse_rows(TABLES[suffix](path, reading), reading)
    elif reading.names_fields:
        raise NothingToScore(f"{path} is not a table of rows, so it has no prompt_field or completion_field")
    elif suffix in DOCUMENTS:
        scopes = sessions_in(path, reading.trust_outputs)
        yield from (trusted_traces if reading.trust_outputs else checked_traces)(scopes, source)
    elif holds_stories(path):
        yield from parse_rows(story_rows(path), reading)
    else:
        with open_text(path) as stream:
            pieces = iter(lambda: stream.read(PIECE) + stream.readline(MAX_LINE_BYTES), "")
            refuse_too_long(pieces, path.stat().st_size, source)
        lines = session_lines(numbered_lines(path, MAX_LINE_BYTES), source)
        if trace := (trusted_trace if reading.trust_outputs else parse_lines)(lines, source):
            yield trace
        else:
            raise NoOutputs(source)


def _read_folder(folder: Path, reading: Reading) -> Iterator[Trace]:
    if (folder / "dataset_dict.json").is_file() or ((folder / "state.json").is_file() and any(folder.glob("*.arrow"))):
        raise InputError(f"{folder} was written by save_to_disk, whose format is not read; use to_parquet instead")
    for path in sorted(folder.rglob("*")):
        if path.is_dir() or any(part.startswith(".") for part in path.relative_to(folder).parts):
            continue
        if path.suffix.lower() not in SUFFIXES or path.stem.lower() == "readme":
            logger.warning("Left out %s: by its name, it is not a file of traces.", path)
            continue
        try:
            yield from _at_least_one(_read_file(path, reading), path)
        except NothingToScore as error:
            if path.suffix.lower() not in DOCUMENTS:
                raise
            logger.warning("Left out a document: %s.", error)


def _corpus_rows(name: str, config: str | None, split: str, reading: Reading) -> Rows:
    """A corpus of ours is read by its manifest, and any other by `datasets`."""
    folder = Path(name)
    if (folder / MANIFEST).is_file():
        configs = read_record(folder / MANIFEST, "corpus")["configs"]
        config = config or next(iter(configs), "")
        check_names([config], configs, f"a config of {name}")
        if split not in configs[config]["splits"]:
            raise MissingSplit(name, split, configs[config]["splits"])
        file = folder / Path(config).name / f"{Path(split).name}.parquet"
        yield from parquet_rows(file, reading, f"{name}, split {split}")
    elif re.search(r"[][*?]|::", str(folder.resolve())) and folder.exists():
        with tempfile.TemporaryDirectory() as plain:  # datasets would take the folder's path for a pattern
            links = shutil.copytree(folder.resolve(), Path(plain, "corpus"), copy_function=os.symlink)
            yield from _dataset_rows(str(links), name, config, split)
    else:
        yield from _dataset_rows(name, name, config, split)


def _dataset_rows(path: str, name: str, config: str | None, split: str) -> Rows:
    import datasets

    try:
        splits = datasets.load_dataset(path, config, streaming=True)
    except Exception as error:  # datasets and the Hub's client raise many kinds
        where = "" if Path(path).exists() else "it is not a local file or folder, and on the Hub: "
        raise InputError(f"cannot open the corpus {name}: {where}{reasons(error)}") from None
    if split not in splits:
        raise MissingSplit(name, split, splits)
    try:
        for number, row in enumerate(splits[split], start=1):
            yield f"{name}, split {split}, row {number}", row
    except Exception as error:
        raise InputError(f"cannot read the split {split} of {name}: {reasons(error)}") from None
