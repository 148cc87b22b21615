"""Which files of a folder belong to a model, a corpus or the metric. All else stays behind when it is published."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..files import read_json
from ..formats import CORPUS_FORMAT, MANIFEST, read_versioned
from ..text_files import open_text
from .cards import dataset_card, model_card, renamed

WEIGHT_FILES = ("model.safetensors", "model-?????-of-?????.safetensors", "model.safetensors.index.json")
TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "chat_template.jinja",
)
MODEL_FILES = (*WEIGHT_FILES, *TOKENIZER_FILES, "config.json", "generation_config.json", "results.json", "accuracy.png")
METRIC, CARD = "state_reveal_accuracy.py", "README.md"
Files = dict[str, Path | bytes]  # by path in the repository


class Contents(NamedTuple):
    repo_type: str
    files: Files


def matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file()]


def left_over(present: Iterable[str], new: Collection[str]) -> list[str]:
    """The files of an older model that would be taken for part of a new one. A card goes with the results it shows."""
    older = [name for name in present if name not in new]
    patterns = [*MODEL_FILES, CARD] if "results.json" in older else MODEL_FILES
    return [name for name in older if any(fnmatch(name, pattern) for pattern in patterns)]


def contents(folder: Path, repo_id: str) -> Contents:
    if (folder / MANIFEST).is_file():
        kind, files = "dataset", _corpus(folder, repo_id)
    elif (folder / "config.json").is_file():
        kind, files = "model", _model(folder, repo_id)
    elif (folder / METRIC).is_file():  # `evaluate.load` looks for a script named after the Space
        script = f"{repo_id.rpartition('/')[2]}.py"
        kind, files = "space", {script: folder / METRIC, CARD: folder / CARD, "index.html": folder / "index.html"}
    else:
        raise InputError(f"{folder} is not the folder of a finished model, a corpus or the metric")
    for file in files.values():
        if isinstance(file, Path) and not file.is_file():
            raise InputError(f"{file} is missing")
    return Contents(kind, dict(sorted(files.items())))


def _card(folder: Path, record: str, render: Callable[[dict[str, Any], str], str], repo_id: str) -> bytes:
    with open_text(folder / CARD) as stream:
        text = stream.read()
    if (folder / record).is_file():
        text = renamed(text, repo_id, lambda name: render(read_json(folder / record), name))
    return text.encode()


def _corpus(folder: Path, repo_id: str) -> Files:
    configs = read_versioned(folder / MANIFEST, CORPUS_FORMAT).get("configs", {})
    names = [f"{Path(name).name}/{Path(split).name}.parquet" for name in configs for split in configs[name]["splits"]]
    files: Files = {name: folder / name for name in [MANIFEST, *names]}
    return files | {CARD: _card(folder, MANIFEST, dataset_card, repo_id)}


def _model(folder: Path, repo_id: str) -> Files:
    if not matching(folder, WEIGHT_FILES):
        raise InputError(f"{folder} has no weights in safetensors")
    files: Files = {file.name: file for file in matching(folder, [*MODEL_FILES, "LICENSE*"])}
    if (folder / CARD).is_file():
        files[CARD] = _card(folder, "results.json", model_card, repo_id)

    targets = read_json(folder / "config.json").get("auto_map", {}).values()
    modules = [match[1] for target in targets if (match := re.fullmatch(r"(\w+)\.\w+", str(target)))]
    while modules:  # the code that the config names, and all that it imports
        file = folder / f"{modules.pop()}.py"
        if file.name not in files:
            files[file.name] = file
            modules += re.findall(r"^\s*from \.(\w+) import", file.read_text(encoding="utf-8"), re.MULTILINE)
    return files
