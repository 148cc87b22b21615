"""The versions of what statetrack stores. A model's is in modeling/config.py, which a saved model carries."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import read_json

CORPUS_FORMAT = 1
MANIFEST = "corpus.json"
PROBE_FORMAT = 1
RUN_FORMAT = 1
STUDY_FORMAT = 1


def check_format(what: object, found: object, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise InputError(f"{what} has the format version {found!r}, which is not a positive whole number")
    if found > supported:
        raise InputError(f"{what} has format {found}, and this statetrack reads up to {supported}; upgrade statetrack")


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    content = read_json(path)
    check_format(path, content.get("format_version"), supported)
    return content
