"""Reads traces from a file, a folder of files, a corpus or the Hub."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import datasets
from huggingface_hub import metadata_load

from ..errors import InputError, first_line
from ..formats import CORPUS_FORMAT, MANIFEST, read_versioned
from .automata import Automaton
from .file_kinds import READERS, parse_record, read_text
from .traces import Trace
from .transcripts import checked

logger = logging.getLogger(__name__)


class MissingSplit(InputError):
    pass


def read_traces(
    data: str | os.PathLike, *, config: str | None = None, split: str | None = None, automaton: Automaton | None = None
) -> Iterator[Trace]:
    """Streams every trace, checked. `config` and `split` choose within a corpus; the default split is `test`.

    `automaton` is the `m` of the traces. A corpus's rows carry their own.
    """
    path = Path(data)
    if is_corpus(data):
        traces = _read_corpus(os.fspath(data), config, split or "test")
    elif not path.exists():
        raise InputError(f"{path} does not exist")
    elif config or split:
        raise InputError(f"{path} is not a corpus with a dataset card, so it has no configs or splits")
    else:
        traces = _read_folder(path) if path.is_dir() else READERS.get(path.suffix.lower(), read_text)(path)
    return (checked(trace, automaton) for trace in _at_least_one(traces, path))


def read_split(
    data: str | os.PathLike, split: str, config: str | None = None, automaton: Automaton | None = None
) -> Iterator[Trace]:
    """That split of a corpus, or the whole of anything else."""
    return read_traces(data, config=config, split=split if is_corpus(data) else None, automaton=automaton)


def is_corpus(data: str | os.PathLike) -> bool:
    """A folder whose card lists configs, or a name that can only be a Hub id."""
    path = Path(data)
    if not path.exists():
        return path.suffix.lower() not in READERS and bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", os.fspath(data)))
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
        raise InputError(f"{path} is empty: it holds no trace")


def _read_folder(folder: Path) -> Iterator[Trace]:
    for path in sorted(folder.rglob("*")):
        if path.is_dir() or any(part.startswith(".") for part in path.relative_to(folder).parts):
            continue
        if path.suffix.lower() in READERS and path.stem.lower() != "readme":
            yield from _at_least_one(READERS[path.suffix.lower()](path), path)
        else:
            logger.warning("Left out %s: by its name, it is not a file of traces.", path)


def _read_corpus(name: str, config: str | None, split: str) -> Iterator[Trace]:
    if Path(name, MANIFEST).is_file():
        read_versioned(Path(name, MANIFEST), CORPUS_FORMAT)
    try:
        splits = datasets.load_dataset(name, config, streaming=True)
    except Exception as error:  # datasets and the Hub's client raise many kinds
        where = "" if Path(name).exists() else "it is not a local file or folder, and on the Hub: "
        raise InputError(f"cannot open the corpus {name}: {where}{first_line(error)}") from None
    if split not in splits:
        raise MissingSplit(f"{name} has no split {split!r}; it has {', '.join(splits)}")
    try:
        for number, row in enumerate(splits[split], start=1):
            yield parse_record(row, f"{name}, split {split}, row {number}")
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read the split {split} of {name}: {first_line(error)}") from None
