"""Reads a probe's results: those in a user's folder, and those of the built-in architectures."""

from pathlib import Path

import pydantic

from ...errors import InputError
from ...storage.upgrades import read_record
from .ladder import FOLDER
from .records import ProbeResults

RESULTS = "probe.json"
BUILT_IN_RESULTS = FOLDER / "built_in"


def read_results(file: Path) -> ProbeResults:
    try:
        return pydantic.TypeAdapter(ProbeResults).validate_python(read_record(file, "probe"), strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{file} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def built_in_results() -> list[ProbeResults]:
    return sorted(map(read_results, BUILT_IN_RESULTS.glob("*.json")), key=lambda results: results["name"])
