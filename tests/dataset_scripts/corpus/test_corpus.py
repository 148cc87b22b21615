import pytest
from datasets import get_dataset_config_names, load_dataset

from statetrack.dataset_scripts import TraceSettings, build_corpus, generate_trace, read_traces
from statetrack.dataset_scripts.corpus import writing
from statetrack.errors import InputError
from statetrack.storage.files import LOCK, claimed

SMALL = {"settings": [TraceSettings(3, length=4, spacing=2)], "train_traces": 5, "test_traces": 2}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_quickstart_corpus_loads_by_name(quickstart, monkeypatch):
    monkeypatch.chdir(quickstart.root)
    splits = load_dataset("org/repl-state-tracking")
    assert {"train", "validation", "test", "test_long", "test_blind_64", "test_blind_512"} <= splits.keys()
    names = {"s5-swaps", "s5-permutations", "s3-swaps", "s3-permutations"}
    assert set(get_dataset_config_names("org/repl-state-tracking")) == names

    row = splits["test"][7]
    assert row["text"] == generate_trace(TraceSettings(5, "swaps", 64, 8), split="test", index=7).text
    assert [row["text"][a:b] for a, b in row["reveal_spans"]] == row["reveal_values"]
    assert row["reveal_commands"] == list(range(8, 65, 8))
    variables = {}
    exec("\n".join(line[4:] for line in row["text"].splitlines() if line.startswith(">>>")), variables)
    assert row["reveal_states"][-1] == [variables[name] for name in "abcde"]
    assert splits["test_blind_64"][0]["reveal_commands"] == [64]
    assert not set(splits["train"]["text"]) & set(splits["test"]["text"])


def test_rebuilt_corpus_is_never_stale(tmp_path):
    for seed in (0, 1):
        build_corpus(tmp_path, seed=seed, overwrite=True, **SMALL)
        expected = generate_trace(SMALL["settings"][0], seed=seed).text
        assert load_dataset(str(tmp_path))["train"][0]["text"] == expected
        assert next(read_traces(tmp_path, split="train")).text == expected
    with pytest.raises(InputError, match="no split 'dev'; it has train, validation"):
        next(read_traces(tmp_path, split="dev"))
    with pytest.raises(InputError, match="s9"):
        next(read_traces(tmp_path, config="s9"))


def test_a_folder_has_one_writer(tmp_path):
    with claimed(tmp_path), pytest.raises(InputError, match="another run of statetrack is writing"):
        build_corpus(tmp_path, overwrite=True, **SMALL)
    assert not (tmp_path / "corpus.json").exists()


def test_nothing_is_lost(tmp_path, monkeypatch):
    build_corpus(tmp_path, **SMALL)
    (tmp_path / "mine.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="not empty"):
        build_corpus(tmp_path, seed=1, **SMALL)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(writing, "dataset_card", lambda *_: 1 / 0)
        build_corpus(tmp_path, seed=1, overwrite=True, **SMALL)
    assert contents(tmp_path) == before

    build_corpus(tmp_path, overwrite=True, **SMALL | {"settings": [TraceSettings(4, length=2)]})
    assert sorted(path.name for path in tmp_path.iterdir() if path.name != LOCK) == [
        "README.md",
        "corpus.json",
        "mine.txt",
        "s4-swaps",
    ]
