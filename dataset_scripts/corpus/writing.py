"""Writes a corpus as a folder that `load_dataset` reads and the Hub accepts."""

import csv
import hashlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from ...errors import InputError
from ...model_cards.cards import dataset_card
from ...progress import progress
from ...settings.validation import require_whole
from ...storage.files import claimed, folder_name, remove, require_empty, staged_files, without_folders, write_json
from ...storage.formats import MANIFEST
from ...storage.upgrades import newest, read_record
from ..baselines import Baselines
from ..conformance import require_sound_task
from ..task import AnySettings, task_of
from ..tasks.built_in import DEFAULT_TASK
from .builder import CorpusConfig, features

MAX_TRACES = 10**9  # in a split
ROWS_AT_ONCE = 1000
CSV_COLUMNS = ("seed", "input", "target", "automaton")  # those of them that the task has


def build_corpus(
    output_dir: str | os.PathLike,
    settings: Sequence[AnySettings] | None = None,
    *,
    seed: int = 0,
    train_traces: int = CorpusConfig.train_traces,
    test_traces: int = CorpusConfig.test_traces,
    csv: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes Parquet files, a card and corpus.json. Returns the last: each config's settings, size and checksum.

    Args:
        output_dir: the corpus's folder.
        settings: those of each config, all of one task, the default first. Without any: S5 and S3, with swaps and
            with permutations.
        seed: for the traces.
        train_traces, test_traces: the size of the split `train`, and of each other split.
        csv: also write each split of a word problem as CSV, with the header seed,input,target.
        overwrite: replace an earlier corpus in the folder.
    """
    folder = Path(output_dir)
    settings = settings or DEFAULT_TASK.configs()
    task = task_of(settings[0])
    if any(task_of(each) is not task for each in settings):
        raise InputError("the settings of one corpus must all be of one kind")
    names = list(map(task.config_name, settings))
    if len(set(names)) < len(names):
        raise InputError(f"two of the settings have the same config name: {', '.join(names)}")
    require_whole("train_traces", train_traces, 1, MAX_TRACES)
    require_whole("test_traces", test_traces, 1, MAX_TRACES)
    require_whole("seed", seed, -(2**63), 2**63 - 1)
    if csv and "text" in task.columns():
        raise InputError("csv is the format of word problems alone")
    sizes = {"seed": seed, "train_traces": train_traces, "test_traces": test_traces}
    configs = [CorpusConfig(name=name, settings=each, **sizes) for name, each in zip(names, settings, strict=True)]
    for config in configs:
        require_sound_task(config.settings)
        config.splits()  # refuses a length whose longer splits would pass a limit

    with claimed(folder):
        require_empty(folder, overwrite)
        older = read_record(folder / MANIFEST, "corpus")["configs"] if (folder / MANIFEST).is_file() else {}
        for name in names:
            if name not in older and (folder / name).exists():
                raise InputError(f"{folder / name} is in the way, and is not part of a corpus")
        manifest = _write_corpus(folder, configs, csv)
        for entry in folder.iterdir():
            if entry.name in older and entry.name not in names:
                remove(entry)
    return manifest


def _write_corpus(folder: Path, configs: Sequence[CorpusConfig], csv: bool) -> dict[str, Any]:
    task = task_of(configs[0].settings)
    about = task.card(configs[0].settings)
    meanings = {name: column.meaning for name, column in task.columns().items() if column.meaning}
    with staged_files(folder, last=MANIFEST) as staging:
        written = {each.name: _write_config(each, staging, csv) for each in progress(configs, "Building", "config")}
        manifest: dict[str, Any] = {
            "format_version": newest("corpus"),
            "kind": task.name,
            "seed": configs[0].seed,
            "example": about["example"],
            "about": {**about, "columns": meanings},
            "configs": written,
        }
        (staging / "README.md").write_text(dataset_card(manifest, folder_name(folder)), encoding="utf-8")
        write_json(staging / MANIFEST, manifest)
    return manifest


def _write_config(config: CorpusConfig, corpus: Path, as_csv: bool) -> dict[str, Any]:
    task = task_of(config.settings)
    folder = corpus / config.name
    folder.mkdir()
    schema = features(task).arrow_schema
    checksum = hashlib.sha256()
    splits = {}
    for split, (settings, count) in config.splits().items():
        baselines = None if split == "train" or task.probabilistic else Baselines()
        file = folder / f"{split}.parquet"
        rows = config.rows(split, baselines)
        with file.open("wb") as stream, pyarrow.parquet.ParquetWriter(stream, schema) as writer:
            while batch := list(itertools.islice(rows, ROWS_AT_ONCE)):
                writer.write_table(pyarrow.Table.from_pylist(batch, schema))
        if as_csv:
            _write_csv(config, split, file.with_suffix(".csv"))
        with file.open("rb") as stream:
            checksum.update(hashlib.file_digest(stream, "sha256").digest())
        splits[split] = without_folders(task.settings_row(settings)) | {"traces": count}
        if baselines:
            splits[split]["baselines"] = baselines.figures()
    return {"sha256": checksum.hexdigest(), "splits": splits}


def _write_csv(config: CorpusConfig, split: str, file: Path) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        columns = [name for name in CSV_COLUMNS if name in features(task_of(config.settings))]
        writer = csv.DictWriter(stream, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(config.rows(split))
