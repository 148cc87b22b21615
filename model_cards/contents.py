"""Which files of a folder belong to a model, a corpus or the metric. All else stays behind when it is published."""

import json
from pathlib import Path
from typing import Any, NamedTuple, cast

from ..errors import InputError
from ..records import RunResults
from ..storage.files import read_json, without_folders
from ..storage.formats import MANIFEST
from ..storage.model_files import CARD, CONFIG, MODEL_FILES, RESULTS, code_files, matching, weight_files
from ..storage.text_files import read_text
from ..storage.upgrades import read_record
from .cards import renamed
from .privacy import public_card, public_config, public_results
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
    configs = read_record(folder / MANIFEST, "corpus")["configs"]
    if without_folders(configs) != configs:
        raise InputError(f"the rows of {folder} hold a path of yours, among their settings; build the corpus again")
    for config, content in configs.items():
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
    paths = [*weight_files(folder), *matching(folder, [*MODEL_FILES, "LICENSE*"]), *code_files(folder)]
    files: Files = {path.name: path for path in paths}
    require_current_verdict(folder)
    for name in files.keys() & {CONFIG, "tokenizer_config.json"}:
        config = read_json(folder / name)
        if public_config(config) != config:
            files[name] = _as_json(public_config(config))
    results = cast(RunResults, read_record(folder / RESULTS, "run")) if RESULTS in files else None
    if results:
        files[RESULTS] = _as_json(public_results(results))
    if (folder / CARD).is_file():
        card = renamed(read_text(folder / CARD), repo_id)
        files[CARD] = (public_card(card, results) if results else card).encode()
    return files


def _as_json(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
