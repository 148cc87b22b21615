"""The one way in for a stored record: its version is checked, and it is brought to the newest format.

The rest of the code knows only that format. To change one, add a step to its kind in STEPS, which raises its version.
A model's own version is in modeling/config.py, which a saved model carries.
"""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..errors import InputError
from .files import file_checksum, read_json
from .formats import check_format
from .model_files import code_digest, code_files, unlike_a_proof, verified_files

Record = dict[str, Any]
STUDY_TERMS = ("parameters", "data", "marking", "plugin")  # what a study of format 1 kept beside a task's recipe
RELEASED_REGISTER_CODE = "16645c5a6eba56bc232dd3eff0d25f4711116fde96e2a05551eb6dff34f4031c"  # as format 1 saved it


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
    hardware = run["hardware"].replace(", 1 threads", ", 1 thread")
    return defaults | run | {"hardware": re.sub(r"(threads?), in fp16", r"\1", hardware)}  # no CPU ran in that


def _run_2(results: Record, folder: Path) -> Record:
    """The checksums of the data became part of a fingerprint, and a verdict came to cover the model's code."""
    results = {"about": None, "files": []} | trained_run_2(results)
    results["fingerprint"] = results.pop("data", {})
    if results["about"]:
        results["about"].setdefault("plugins", [])
    if verification := results.get("verification"):
        verification["code_checksum"] = _code_checksum(verification["verdict"], folder)
    return results


def _code_checksum(verdict: str, folder: Path) -> str:
    """A proof stands only if the files load as it assumed. Otherwise this matches no files."""
    try:
        if verdict == "proved" and (
            unlike_a_proof(folder) or code_digest(code_files(folder)) != RELEASED_REGISTER_CODE
        ):
            return ""
        return verified_files(folder)["code_checksum"]
    except (OSError, InputError):  # the model has gone
        return ""


def _checkpoint_2(record: Record, folder: Path) -> Record:
    """The first runs held out rows by position, and had only the checksums inside torch's archives."""
    if "checksums" not in record:
        archives = [folder / f"random_states_{rank}.pkl" for rank in range(record["processes"])]
        archives += folder.glob("*.bin")
        record["checksums"] = {file.name: file_checksum(file) if _is_whole(file) else "" for file in archives}
    record["conditions"] = {name: record.pop(name) for name in ("processes", "threads", "mixed_precision")}
    record["held_out_by"] = "position" if record.pop("validation_by_position", True) else "text"
    return record | {"fingerprint": {}}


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
    """`terms` had each task's recipe with its checksums, and each model's. A cell's folder followed from its name."""
    terms = study.pop("terms", {})
    if study.get("kind") == "decay":
        return study
    study["recipes"] = {
        task: {name: value for name, value in terms[task].items() if name not in STUDY_TERMS}
        for task in study["study"]["tasks"]
        if terms.get(task)
    }
    for row in study["rows"]:
        place = f"{Path(row['task']).name}/{Path(row['model']).name}"
        row["made_from"] = _made_from_2(terms.get(row["task"], {}), terms.get(place, {}))
        row["search"] = [_cell_2(cell, place, tested=False) for cell in row["search"]]
        row["runs"] = [_cell_2(cell, place, tested=True) for cell in row["runs"]]
    return study


def _made_from_2(task: Record, model: Record) -> dict[str, str]:
    uses = ["train"] if task.get("train_file") or task.get("dataset_name") else []
    found = dict(zip([*uses, "validation"], task.get("marking", []), strict=False))
    if task.get("automaton") is not None and task.get("data"):
        found["automaton"] = task["data"][0]
    if task.get("plugin"):
        found["task"], generated = task["plugin"]
        found.setdefault("train", generated)
    return found | ({"mixer": model["mixer_file"]} if model.get("mixer_file") else {})


def _cell_2(cell: Record, place: str, tested: bool) -> Record:
    settings = quote("".join(f"-{name}-{value}" for name, value in cell.get("searched", {}).items()), safe="")
    cell["folder"] = f"cells/{place}/rate-{cell['learning_rate']}{settings}-seed-{cell['seed']}"
    if cell["status"] == "failed" and cell.pop("diverged", True):
        cell["status"] = "diverged"
    if cell["status"] != "finished":
        return cell
    cell = trained_run_2(cell)
    cell.setdefault("test_lengths", [test["length"] for test in cell.get("tests", [])])
    return cell if tested else {name: value for name, value in cell.items() if not name.endswith("tests")}


def _probe_2(probe: Record, folder: Path) -> Record:
    """The precision and the checksum of a user's mixer were the whole probe's. Every stored try had finished."""
    made_from = {"mixed_precision": probe.pop("mixed_precision")}
    if mixer := probe.pop("mixer_code"):
        made_from["mixer"] = mixer
    for rung in probe["rungs"].values():
        rung["made_from"] = made_from
        rung["tries"] = [{"status": "finished"} | each for each in rung["tries"]]
    return probe


# By kind, the step from version 1 to 2, then that from 2 to 3, and so on. Each is given the record and its folder.
STEPS: dict[str, list[Callable[[Record, Path], Record]]] = {
    "run": [_run_2],
    "checkpoint": [_checkpoint_2],
    "corpus": [_corpus_2],
    "study": [_study_2],
    "probe": [_probe_2],
    "trial": [],
    "reply": [],
}
