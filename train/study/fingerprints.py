"""Fingerprints of what a study's cells ran on. They are kept beside the cells, so no table mixes two experiments."""

import hashlib
import inspect
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...modeling.architectures import ARCHITECTURES, BUILT_IN
from ...modeling.config import PREFIX
from ...storage.files import read_json, write_json
from ..loop.stored_data import checksum, generated_checksum, read_split
from ..recipe import FIELDS, Recipe
from .cells import CELLS
from .grid import Study

FILE = "terms.json"


def keep_fingerprints(
    root: Path, whole: Study, running: dict[tuple[str, str], Recipe], plugins: Sequence[str | os.PathLike]
) -> None:
    """Refuses a folder whose cells ran on something else, or records these. `running` is by task and model."""
    prints: dict[Path, dict[str, Any]] = {}
    for task in whole.tasks:
        folder, recipe = root / CELLS / task, whole.task_recipe(task)
        prints[folder] = recipe.as_dict() | {"parameters": whole.parameters} | _data(recipe)
        for model, own in whole.models.items():
            if (folder / model).is_dir():
                prints[folder / model] = {"entry": own or {}}
    for (task, model), recipe in running.items():
        entry, code = whole.models.get(model) or {}, mixer_code(recipe.model_type, recipe.model, plugins)
        prints[root / CELLS / task / model] = {"entry": entry, "mixer_file": code}

    for folder, now in prints.items():
        before = read_json(folder / FILE) if (folder / FILE).is_file() else now
        if "curriculum" in before:
            before = before | stored_recipe(before).as_dict()
        if changed := next((name for name in now if before.get(name, now[name]) != now[name]), None):
            raise InputError(
                f"the {changed} of {folder.name} has changed since the cells in {folder} ran; "
                "move that folder away, or choose another --output_dir"
            )
    for folder, now in prints.items():
        if not (folder / FILE).is_file():
            write_json(folder / FILE, now)


def stored_fingerprints(root: Path) -> dict[str, Any]:
    """Returns them by task, and by task/model."""
    files = [*(root / CELLS).glob(f"*/{FILE}"), *(root / CELLS).glob(f"*/*/{FILE}")]
    return {file.parent.relative_to(root / CELLS).as_posix(): read_json(file) for file in sorted(files)}


def stored_recipe(fingerprint: dict[str, Any]) -> Recipe:
    """Returns the recipe in a task's fingerprint. Fields that recipes have gained since then have their defaults."""
    return Recipe.from_dict({name: value for name, value in fingerprint.items() if name in FIELDS})


def _data(recipe: Recipe) -> dict[str, Any]:
    named = [(recipe.stored, "train", recipe.dataset_config_name), (recipe.validation_file, "validation", None)]
    splits = [read_split(recipe, data, split, config) for data, split, config in named if data]
    automaton, file = recipe.load_automaton(), recipe.find_task().source_file
    return {
        "data": ([automaton.checksum] if automaton else []) + [checksum(traces) for traces in splits],
        "marking": [checksum(traces, marks=True) for traces in splits],
        # The traces too, since the file may import what decides them.
        "plugin": file and [_of_files([file]), generated_checksum(recipe)],
    }


def mixer_code(model_type: str, model: dict[str, Any], plugins: Sequence[str | os.PathLike]) -> str | None:
    """Returns a checksum of the files of a user's mixers, or None if the model has none."""
    names = [model_type.removeprefix(PREFIX), *(model.get("mixers") or [])]
    own = [ARCHITECTURES[name].backbone_class.mixer_class for name in names if name not in BUILT_IN]
    return _of_files(plugins or map(inspect.getfile, own)) if own else None


def _of_files(files: Iterable[str | os.PathLike]) -> str:
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if Path(file).is_file())).hexdigest()
