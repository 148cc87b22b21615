"""Which files of a folder belong to a model, a corpus or the metric. All else stays behind when it is published."""

import re
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..storage.files import read_json
from ..storage.formats import MANIFEST
from ..storage.model_files import CARD, CONFIG, MODEL_FILES, matching, weight_files
from ..storage.text_files import read_text
from ..storage.upgrades import read_record
from .cards import renamed
from .verdicts import require_current_verdict

METRIC = "state_reveal_accuracy.py"
Files = dict[str, Path | bytes]  # by path in the repository


class Contents(NamedTuple):
    """What a repository is to hold: its type on the Hub, and each of its files as a local path or as bytes."""

    repo_type: str
    files: Files


def contents(folder: Path, repo_id: str) -> Contents:
    """Returns what goes to the Hub when a folder is published.

    Args:
        folder: A finished model, a corpus or the metric.
        repo_id: The repository, whose name the card and the metric's script take.
    """
    if (folder / MANIFEST).is_file():
        found = Contents("dataset", _corpus(folder, repo_id))
    elif (folder / CONFIG).is_file():
        found = Contents("model", _model(folder, repo_id))
    elif (folder / METRIC).is_file():
        found = Contents("space", _metric(folder, repo_id))
    else:
        raise InputError(f"{folder} is not the folder of a finished model, a corpus or the metric")
    for file in found.files.values():
        if isinstance(file, Path) and not file.is_file():
            raise InputError(f"{file} is missing")
    return found._replace(files=dict(sorted(found.files.items())))


def _corpus(folder: Path, repo_id: str) -> Files:
    files: Files = {MANIFEST: folder / MANIFEST}
    for config, content in read_record(folder / MANIFEST, "corpus")["configs"].items():
        for split in content["splits"]:
            name = f"{Path(config).name}/{Path(split).name}.parquet"
            files[name] = folder / name
    files[CARD] = renamed(read_text(folder / CARD), repo_id).encode()
    return files


def _metric(folder: Path, repo_id: str) -> Files:
    files: Files = {name: folder / name for name in ("formulas.py", CARD, "index.html")}
    script = f"{repo_id.rpartition('/')[2]}.py"  # `evaluate.load` looks for a script named after the Space
    if script in files:
        raise InputError(f"the metric's Space cannot be named {repo_id}, since its script would replace its {script}")
    files[script] = folder / METRIC
    return files


def _model(folder: Path, repo_id: str) -> Files:
    paths = [*weight_files(folder), *matching(folder, [*MODEL_FILES, "LICENSE*"]), *_model_code(folder)]
    files: Files = {path.name: path for path in paths}
    require_current_verdict(folder)
    if (folder / CARD).is_file():
        files[CARD] = renamed(read_text(folder / CARD), repo_id).encode()
    return files


def _model_code(folder: Path) -> set[Path]:
    """Returns the modules that a model's config names, and all the modules beside them that they import."""
    classes = read_json(folder / CONFIG).get("auto_map", {}).values()
    modules = [match[1] for name in classes if (match := re.fullmatch(r"(\w+)\.\w+", str(name)))]
    found = set()
    while modules:
        file = folder / f"{modules.pop()}.py"
        if file not in found:
            found.add(file)
            modules += re.findall(r"^\s*from \.(\w+) import", file.read_text(encoding="utf-8"), re.MULTILINE)
    return found
