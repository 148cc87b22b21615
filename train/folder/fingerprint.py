"""Checksums of all that decides a run and is not in its recipe. They hold no path, and are the same in any process."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ...modeling.architectures import ARCHITECTURES, BUILT_IN
from ...modeling.config import PREFIX
from ...plugins import LOADED_WITH, REGISTERED_BY
from ...storage.files import file_checksum, json_checksum
from ...storage.model_files import TOKENIZER_FILES, matching
from ...user_code import with_imports
from ..loop.stored_data import data_checksums
from ..recipe import Recipe
from ..stock.sources import content

STARTING_FILES = ("*.safetensors", "config.json", "adapter_config.json", "*.py", *TOKENIZER_FILES)
MEANINGS = {
    "train": "the training data",
    "validation": "the validation data",
    "automaton": "the automaton",
    "weights": "the model to fine-tune",
    "config": "the architecture's config",
    "mixer": "the mixer's file",
    "task": "the task's file",
    "imports": "a file that the mixer or the task imports",
    "mixed_precision": "the mixed_precision",  # which an experiment adds
}


def fingerprint(
    recipe: Recipe, plugins: Sequence[str | os.PathLike] = (), *, training: str | None = None
) -> dict[str, str]:
    """Returns a checksum for each key of MEANINGS that applies.

    Args:
        recipe: one whose mixers and task are registered.
        plugins: the files that stand for a user's mixers. By default they are those that define their classes.
        training: the checksum of the training data, if that has been read already.
    """
    found = data_checksums(recipe, training) | _code(recipe, [Path(file) for file in plugins])
    if automaton := recipe.load_automaton():
        found["automaton"] = automaton.checksum
    if recipe.model_name_or_path and Path(recipe.model_name_or_path).is_dir():
        found["weights"] = _of_named(matching(Path(recipe.model_name_or_path), STARTING_FILES))
    if recipe.stock_config:
        found["config"] = json_checksum(content(recipe.stock_config))
    return found


def first_change(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """Returns words for what differs, among the checksums that both have."""
    changed = (name for name in before if name in now and before[name] != now[name])
    return next((MEANINGS[name] for name in changed), None)


def _code(recipe: Recipe, plugins: list[Path]) -> dict[str, str]:
    names = [recipe.model_type.removeprefix(PREFIX), *(recipe.model.get("mixers") or [])]
    models = [ARCHITECTURES[name] for name in map(str, names) if name in ARCHITECTURES and name not in BUILT_IN]
    task = recipe.find_task()
    sources = [_file_of(model.backbone_class.mixer_class) for model in models]
    files = {"mixer": plugins or list(sources)} if models else {}
    if task.source_file:
        files["task"] = [task.source_file]
        sources.append(task.source_file)
    if not files:
        return {}
    for each in (*models, task):
        if each in REGISTERED_BY:
            sources += [REGISTERED_BY[each], *LOADED_WITH[REGISTERED_BY[each]]]
    others = with_imports(sources) - {file.resolve() for group in files.values() for file in group}
    return {name: _of_contents(group) for name, group in files.items()} | {"imports": _of_named(others)}


def _file_of(mixer: object) -> Path:
    """A class from a notebook has none."""
    return Path(getattr(sys.modules.get(mixer.__module__), "__file__", None) or "")


def _of_contents(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def _of_named(files: Iterable[Path]) -> str:
    return hashlib.sha256(repr(sorted((file.name, file_checksum(file)) for file in files)).encode()).hexdigest()
