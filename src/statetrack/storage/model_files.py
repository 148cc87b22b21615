"""Which files of a folder make up a saved model."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import InputError
from .files import read_json

CONFIG = "config.json"
CARD = "README.md"
RESULTS = "results.json"
WEIGHTS, WEIGHT_INDEX = "model.safetensors", "model.safetensors.index.json"
WEIGHT_FILES = (WEIGHTS, "model-?????-of-?????.safetensors", WEIGHT_INDEX)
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
MODEL_FILES = (*WEIGHT_FILES, *TOKENIZER_FILES, CONFIG, "generation_config.json", RESULTS, "accuracy.png")


def matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Returns the files in `folder` whose names match one of `patterns`. The folder's own path is never a pattern."""
    return sorted(file for file in folder.iterdir() if file.is_file() and _matches(file.name, patterns))


def weight_files(folder: Path) -> list[Path]:
    """Returns the safetensors files that transformers would load from `folder`: the whole one, or else every shard."""
    if (folder / WEIGHTS).is_file():
        return [folder / WEIGHTS]
    if not (folder / WEIGHT_INDEX).is_file():
        raise InputError(f"{folder} has no weights in safetensors, and no other kind is read")
    shard_of = read_json(folder / WEIGHT_INDEX).get("weight_map")
    if not shard_of or not isinstance(shard_of, dict):
        raise InputError(f"{folder / WEIGHT_INDEX} is damaged: it has no weight_map")
    shards = sorted({folder / Path(str(name)).name for name in shard_of.values()})
    for shard in shards:
        if shard.suffix != ".safetensors" or not shard.is_file():
            raise InputError(f"{folder / WEIGHT_INDEX} names {shard.name}, but there is no such safetensors file")
    return shards


def checksum(folder: Path) -> str:
    """Returns one SHA-256 for all that decides a model's answers: its weights, its config and its tokenizer."""
    digest = hashlib.sha256()
    for file in [*weight_files(folder), *matching(folder, [CONFIG, *TOKENIZER_FILES])]:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def left_over(present: Iterable[str], new: Collection[str]) -> list[str]:
    """Returns the files of an older model that would be taken for part of a new one.

    Args:
        present: The names of the files that a folder or a repository holds.
        new: The names of the new model's files.
    """
    older = [name for name in present if name not in new]
    patterns = [*MODEL_FILES, CARD] if RESULTS in older else MODEL_FILES  # a card goes with the results that it shows
    return [name for name in older if _matches(name, patterns)]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
