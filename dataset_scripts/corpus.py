"""Writes the corpus as a folder that `load_dataset` reads and the Hub accepts."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
from tqdm.auto import tqdm

from ..errors import InputError
from ..files import folder_name, remove, require_empty, staged_files, write_json
from ..formats import CORPUS_FORMAT, MANIFEST, read_versioned
from ..model_cards.cards import dataset_card
from .builder import BUILDERS, CorpusConfig, ReplStateTracking, as_columns, config_name
from .generator import Settings, generate_trace
from .words import WordSettings


def build_corpus(
    output_dir: str | os.PathLike,
    settings: Sequence[Settings] | None = None,
    *,
    seed: int = 0,
    train_traces: int = CorpusConfig.train_traces,
    test_traces: int = CorpusConfig.test_traces,
    csv: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """One config for each of `settings`; the first is the default. Without any: S5 and S3, swaps and permutations.

    With `csv`, each split of a word problem is also written in the field's CSV format.
    Returns what it writes to corpus.json: the settings, size and checksum of every config.
    """
    folder = Path(output_dir)
    settings = settings or [config.settings for config in ReplStateTracking.BUILDER_CONFIGS]
    if len(set(map(config_name, settings))) < len(settings):
        raise InputError(f"two of the settings have the same config name: {', '.join(map(config_name, settings))}")
    if len(set(map(type, settings))) > 1:
        raise InputError("the settings of one corpus must all be of one kind")
    if min(train_traces, test_traces) < 1:
        raise InputError("train_traces and test_traces must be at least 1")
    if csv and not isinstance(settings[0], WordSettings):
        raise InputError("csv is the format of word problems alone")
    require_empty(folder, overwrite)
    older = read_versioned(folder / MANIFEST, CORPUS_FORMAT).get("configs", {}) if (folder / MANIFEST).is_file() else {}
    for name in map(config_name, settings):
        if name not in older and (folder / name).exists():
            raise InputError(f"{folder / name} is in the way, and is not part of a corpus")

    sizes = {"seed": seed, "train_traces": train_traces, "test_traces": test_traces}
    with staged_files(folder, last=MANIFEST) as staging:
        progress = tqdm(settings, desc="Building the corpus", unit="config", disable=None)
        configs = {config_name(each): _write_config(each, sizes, staging, csv) for each in progress}
        kind = BUILDERS[type(settings[0])].KIND
        example = _example(settings[0])
        manifest = {"format_version": CORPUS_FORMAT, "kind": kind, "seed": seed, "example": example, "configs": configs}
        (staging / "README.md").write_text(dataset_card(manifest, folder_name(folder)), encoding="utf-8")
        write_json(staging / MANIFEST, manifest)
    for entry in folder.iterdir():
        if entry.name in older and entry.name not in configs:
            remove(entry)
    return manifest


def _example(settings: Settings) -> str:
    if isinstance(settings, WordSettings):
        word = generate_trace(replace(settings, length=5))
        return f"input   {word.text}\ntarget  {' '.join(word.values)}"
    return generate_trace(replace(settings, length=3, spacing=2)).text


def _write_config(settings: Settings, sizes: dict[str, int], corpus: Path, csv: bool) -> dict[str, Any]:
    folder = corpus / config_name(settings)
    folder.mkdir()
    checksum = hashlib.sha256()
    # A cache of its own: the builder's usual one would serve the rows of an older generator.
    with tempfile.TemporaryDirectory(dir=corpus) as cache, _no_progress_bars():
        builder = BUILDERS[type(settings)](cache, name=folder.name, settings=settings, **sizes)
        builder.download_and_prepare()
        for split, rows in builder.as_dataset().items():
            rows.to_parquet(folder / f"{split}.parquet")
            if csv:
                rows.select_columns(["seed", "input", "target"]).to_csv(folder / f"{split}.csv", lineterminator="\n")
            with (folder / f"{split}.parquet").open("rb") as stream:
                checksum.update(hashlib.file_digest(stream, "sha256").digest())
    splits = {split: as_columns(each) | {"traces": count} for split, (each, count) in builder.splits().items()}
    return {"sha256": checksum.hexdigest(), "splits": splits}


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    enabled = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if enabled:
            datasets.enable_progress_bars()
