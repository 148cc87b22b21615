"""Which files of a folder make up a saved model."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import InputError
from ..records import VerifiedFiles
from .files import file_checksum, read_json

CONFIG = "config.json"
CARD = "README.md"
RESULTS = "results.json"
GENERATION_CONFIG = "generation_config.json"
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
MODEL_FILES = (*WEIGHT_FILES, *TOKENIZER_FILES, CONFIG, GENERATION_CONFIG, RESULTS, "accuracy.png")
# The generation settings that cannot change which token comes next.
HARMLESS = ("_from_model_config", "transformers_version", "use_cache", "max_length", "max_new_tokens")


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


def code_files(folder: Path) -> set[Path]:
    """Returns the modules that a model's config names, and all the modules beside them that they import."""
    classes = read_json(folder / CONFIG).get("auto_map", {}).values()
    modules = [match[1] for name in classes if (match := re.fullmatch(r"(\w+)\.\w+", str(name)))]
    found = set()
    while modules:
        file = folder / f"{modules.pop()}.py"
        if file not in found:
            found.add(file)
            source = file.read_text(encoding="utf-8") if file.is_file() else ""
            modules += re.findall(r"^\s*from \.(\w+) import", source, re.MULTILINE)
    return found


def code_digest(files: Iterable[Path]) -> str:
    """Returns one SHA-256 of those text files that exist, whatever ends their lines."""
    contents = sorted((file.name, file.read_bytes().splitlines()) for file in files if file.is_file())
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def verified_files(folder: Path) -> VerifiedFiles:
    """Returns the checksums of all that decides a model's answers."""
    files = [*weight_files(folder), *matching(folder, [CONFIG, *TOKENIZER_FILES])]
    joint = hashlib.sha256(b"".join(bytes.fromhex(file_checksum(file)) for file in files))
    return {
        "checksum": joint.hexdigest(),
        "code_checksum": code_digest([*code_files(folder), folder / GENERATION_CONFIG]),
    }


def unlike_a_proof(folder: Path) -> str | None:
    """Returns why the model does not, by default, load in full precision and give its likeliest token, if so."""
    config = read_json(folder / CONFIG)
    if config.get("dtype") not in ("float32", "float64"):
        return f"the saved model loads in {config.get('dtype') or 'the precision of its weights'}, and not in float32"
    settings = read_json(folder / GENERATION_CONFIG) if (folder / GENERATION_CONFIG).is_file() else {}
    usual = {name: config.get(name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    usual |= {"do_sample": False, "output_attentions": False, "output_hidden_states": False}
    changed = (name for name, value in settings.items() if name not in HARMLESS and value != usual.get(name))
    return next((f"{GENERATION_CONFIG} sets {name}, which can change an answer" for name in changed), None)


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
