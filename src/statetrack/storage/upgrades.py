"""The one way in for a stored record: its version is checked, and it is brought to the newest format.

The rest of the code knows only that format. To change one, add a step to its kind in STEPS, which raises its version.
A model's own version is in modeling/config.py, which a saved model carries.
"""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import file_checksum, read_json
from .formats import check_format

Record = dict[str, Any]


def read_record(path: Path, kind: str) -> Record:
    """Returns the JSON file's content in the newest format of `kind`, a key of STEPS. The file stays as it is."""
    record = read_json(path)
    check_format(path, record.get("format_version"), newest(kind))
    for step in STEPS[kind][record["format_version"] - 1 :]:
        try:
            record = step(record, path.parent)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from None
    return record | {"format_version": newest(kind)}


def newest(kind: str) -> int:
    """Returns the version with which that kind of record is written."""
    return len(STEPS[kind]) + 1


def trained_run_2(run: Record) -> Record:
    """Upgrades the fields that a run's results share with a study's record of it: those of `TrainedRun`."""
    # Where answers are certain, the accuracy tells whether the last stage was fitted.
    fitted = "validation_excess" in run or run["validation"].get("validation", 1) >= 0.9
    defaults: Record = {"fitted": fitted and bool(run["validation"]) and not run["undertrained"], "spaced_tests": []}
    return defaults | run | {"hardware": run["hardware"].replace(", 1 threads", ", 1 thread")}


def _run_2(results: Record, folder: Path) -> Record:
    """The checksums of the data became part of a fingerprint."""
    results = {"about": None, "files": []} | trained_run_2(results)
    results["fingerprint"] = results.pop("data", {})
    return results


def _checkpoint_2(record: Record, folder: Path) -> Record:
    """The first runs held out rows by position, and had only the checksums inside torch's archives."""
    if "checksums" not in record:
        archives = [folder / f"random_states_{rank}.pkl" for rank in range(record["processes"])]
        archives += folder.glob("*.bin")
        record["checksums"] = {file.name: file_checksum(file) if _is_whole(file) else "" for file in archives}
    record["conditions"] = {name: record.pop(name) for name in ("processes", "threads", "mixed_precision")}
    return {"validation_by_position": True, "fingerprint": {}} | record


def _is_whole(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _corpus_2(manifest: Record, folder: Path) -> Record:
    """The first corpora were all of one task, and kept no text for their cards."""
    return {"kind": "repl", "about": None, "configs": {}} | manifest


def _study_2(study: Record, folder: Path) -> Record:
    for row in study["rows"]:
        for part in ("search", "runs"):
            row[part] = [trained_run_2(run) if run["status"] == "finished" else run for run in row[part]]
    return study


# By kind, the step from version 1 to 2, then that from 2 to 3, and so on. Each is given the record and its folder.
STEPS: dict[str, list[Callable[[Record, Path], Record]]] = {
    "run": [_run_2],
    "checkpoint": [_checkpoint_2],
    "corpus": [_corpus_2],
    "study": [_study_2],
    "probe": [],
}
