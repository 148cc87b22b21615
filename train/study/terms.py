"""The terms on which a study's cells ran. They are kept beside the cells, so that no table mixes two experiments."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...dataset_scripts.readers import read_split
from ...errors import InputError
from ...files import read_json, write_json
from ...modeling.architectures import BUILT_IN
from ...modeling.config import PREFIX
from ..recipe import Recipe, Stage
from .cells import CELLS
from .grid import Study

TERMS = "terms.json"


def keep_terms(
    root: Path, whole: Study, running: dict[tuple[str, str], Recipe], mixer_files: Sequence[str | os.PathLike]
) -> None:
    """Refuses a folder whose cells ran on other terms, and otherwise records these. `running` is by task and model."""
    code = _checksum(Path(file).read_bytes() for file in mixer_files)
    terms: dict[Path, dict[str, Any]] = {}
    for task in whole.tasks:
        folder, recipe = root / CELLS / task, whole.task_recipe(task)
        terms[folder] = recipe.as_dict() | {"parameters": whole.parameters, "data": _data(recipe)}
        for model, own in whole.models.items():
            if (folder / model).is_dir():
                terms[folder / model] = {"entry": own or {}}
    for (task, model), recipe in running.items():
        built_in = {recipe.model_type.removeprefix(PREFIX), *recipe.model.get("mixers", [])} <= set(BUILT_IN)
        entry = whole.models.get(model) or {}
        terms[root / CELLS / task / model] = {"entry": entry, "mixer_file": None if built_in else code}

    for folder, now in terms.items():
        before = read_json(folder / TERMS) if (folder / TERMS).is_file() else now
        if "curriculum" in before:  # a recipe or a stage may have gained fields since, which then had their defaults
            before = Recipe().as_dict() | before
            before["curriculum"] = [vars(Stage(**stage)) for stage in before["curriculum"]]
        if changed := next((name for name in now if before.get(name, now[name]) != now[name]), None):
            raise InputError(
                f"the {changed} of {folder.name} has changed since the cells in {folder} ran; "
                "move that folder away, or choose another --output_dir"
            )
    for folder, now in terms.items():
        if not (folder / TERMS).is_file():
            write_json(folder / TERMS, now)


def stored_terms(root: Path) -> dict[str, Any]:
    """By task, and by task/model."""
    files = [*(root / CELLS).glob(f"*/{TERMS}"), *(root / CELLS).glob(f"*/*/{TERMS}")]
    return {file.parent.relative_to(root / CELLS).as_posix(): read_json(file) for file in sorted(files)}


def _data(recipe: Recipe) -> list[str]:
    stored = [(recipe.dataset_name or recipe.train_file, recipe.dataset_config_name, "train")]
    automaton = recipe.load_automaton()
    return ([automaton.checksum] if automaton else []) + [
        _checksum(each.text.encode() for each in read_split(data, split, config, automaton))
        for data, config, split in [*stored, (recipe.validation_file, None, "validation")]
        if data
    ]


def _checksum(parts: Iterable[bytes]) -> str:
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return checksum.hexdigest()
