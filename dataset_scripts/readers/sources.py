"""Reads traces from a file, a folder of files, a corpus or the Hub."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import InputError, check_names, reasons
from ...storage.formats import MANIFEST
from ...storage.text_files import numbered_lines, open_text
from ...storage.upgrades import read_record
from ..tasks.transcripts.automata import Automaton
from ..trace import Trace
from .rows import parse_row
from .sessions.documents import DOCUMENTS, sessions_in
from .sessions.passages import NoOutputs, NothingToScore, checked_traces, trusted_traces
from .sessions.prompts import MAX_LINE_BYTES, session_lines
from .sessions.transcripts import PIECE, parse_lines, refuse_too_long, with_automaton
from .sessions.trusted import trusted_trace
from .tables import TABLES, Rows, parquet_rows

logger = logging.getLogger(__name__)
SUFFIXES = (".txt", ".log", ".pycon", *DOCUMENTS, *TABLES)
ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")
OTHER_TABLES = (".xlsx", ".xls", ".ods", ".arrow", ".feather", ".pkl")


class MissingSplit(InputError):
    def __init__(self, corpus: str, split: str, splits: Iterable[str]) -> None:
        super().__init__(f"{corpus} has no split {split!r}; it has {', '.join(splits)}")


def read_traces(
    data: str | os.PathLike,
    *,
    config: str | None = None,
    split: str | None = None,
    automaton: Automaton | None = None,
    trust_outputs: bool = False,
) -> Iterator[Trace]:
    """Streams every trace, checked. Nothing in the data is executed.

    Args:
        data: a file, a folder of files, a corpus's folder or a Hub id.
        config, split: choose within a corpus. The default split is `test`.
        automaton: the `m` of the traces. A corpus's rows carry their own.
        trust_outputs: take any Python session as it stands, with its recorded outputs as the answers.
    """
    path = Path(data)
    traces: Iterable[Trace]
    if is_corpus(data):
        rows = _corpus_rows(os.fspath(data), config, split or "test")
        traces = _at_least_one((parse_row(row, source, trust_outputs) for source, row in rows), path)
    elif not path.exists():
        raise InputError(f"{path} does not exist")
    elif config or split:
        raise InputError(f"{path} is not a corpus with a dataset card, so it has no configs or splits")
    else:
        read = _read_folder if path.is_dir() else _read_file
        traces = _at_least_one(read(path, trust_outputs), path)
    return (with_automaton(trace, automaton) for trace in traces)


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


def _read_file(path: Path, trust_outputs: bool) -> Iterator[Trace]:
    suffix = path.suffix.lower()
    source = str(path)
    if suffix in ARCHIVES:
        raise InputError(f"{path} is an archive or is compressed; unpack it first")
    if suffix in OTHER_TABLES:
        raise InputError(f"{path} is in a format that is not read; save it as CSV, JSON Lines or Parquet")
    if suffix in TABLES:
        yield from (parse_row(row, where, trust_outputs) for where, row in TABLES[suffix](path))
    elif suffix in DOCUMENTS:
        yield from (trusted_traces if trust_outputs else checked_traces)(sessions_in(path), source)
    else:
        with open_text(path) as stream:
            pieces = iter(lambda: stream.read(PIECE) + stream.readline(MAX_LINE_BYTES), "")
            refuse_too_long(pieces, path.stat().st_size, source)
        lines = session_lines(numbered_lines(path, MAX_LINE_BYTES), source)
        if trace := (trusted_trace if trust_outputs else parse_lines)(lines, source):
            yield trace
        else:
            raise NoOutputs(source)


def _read_folder(folder: Path, trust_outputs: bool) -> Iterator[Trace]:
    if (folder / "dataset_dict.json").is_file() or ((folder / "state.json").is_file() and any(folder.glob("*.arrow"))):
        raise InputError(f"{folder} was written by save_to_disk, whose format is not read; use to_parquet instead")
    for path in sorted(folder.rglob("*")):
        if path.is_dir() or any(part.startswith(".") for part in path.relative_to(folder).parts):
            continue
        if path.suffix.lower() not in SUFFIXES or path.stem.lower() == "readme":
            logger.warning("Left out %s: by its name, it is not a file of traces.", path)
            continue
        try:
            yield from _at_least_one(_read_file(path, trust_outputs), path)
        except NothingToScore as error:
            if path.suffix.lower() not in DOCUMENTS:
                raise
            logger.warning("Left out a document: %s.", error)


def _corpus_rows(name: str, config: str | None, split: str) -> Rows:
    """A corpus of ours is read by its manifest, and any other by `datasets`."""
    folder = Path(name)
    if (folder / MANIFEST).is_file():
        configs = read_record(folder / MANIFEST, "corpus")["configs"]
        config = config or next(iter(configs), "")
        check_names([config], configs, f"a config of {name}")
        if split not in configs[config]["splits"]:
            raise MissingSplit(name, split, configs[config]["splits"])
        yield from parquet_rows(folder / Path(config).name / f"{Path(split).name}.parquet", f"{name}, split {split}")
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
