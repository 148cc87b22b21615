"""Nothing that is published holds a user's rows or folders."""

import json
import shutil

import pyarrow.parquet
import pytest

import statetrack
from statetrack.dataset_scripts import build_corpus
from statetrack.dataset_scripts.task import TASKS
from statetrack.errors import InputError
from statetrack.eval import load_model
from statetrack.model_cards.contents import contents
from statetrack.train import load_recipe, train
from support.paths import FIXTURES
from support.recipes import TINY, tiny_recipe


def published(folder):
    files = contents(folder, "org/name").files.values()
    return b"".join(file if isinstance(file, bytes) else file.read_bytes() for file in files)


@pytest.fixture
def private(tmp_path):
    folder = tmp_path / "my_secret's folder" / ("of many words " * 9).strip()
    folder.mkdir(parents=True)
    return folder


def test_a_run_on_private_rows_from_a_private_model(private):
    rows = [{"prompt": f"Patient {n} has", "completion": " gout"} for n in range(30)]
    (private / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    train(tiny_recipe(max_train_steps=0, test_lengths=[]), private / "base")
    files = {"train_file": str(private / "rows.jsonl"), "model_name_or_path": str(private / "base")}
    train(tiny_recipe(max_train_steps=1, **files), private / "a/run")
    local = b"".join((private / "a/run" / name).read_bytes() for name in ("README.md", "results.json", "config.json"))
    for content in (local, published(private / "a/run")):
        assert not any(word in content for word in (b"Patient", b"gout", b"secret")) and b"rows.jsonl" in content
    card = (private / "a/run/README.md").read_text()
    assert "pip install" in card and compile(card.split("```python\n")[1].split("```")[0], "card", "exec")


def test_a_path_among_a_tasks_settings(private):
    @statetrack.register_task("listed", source="none")
    def listed(rng, length, spacing, source):
        yield from (f"{rng.random():.3f} " * length, statetrack.Answer(rng.choice("ab")), "\n")

    settings = {"source": str(private / "words.txt")}
    train(load_recipe(task="listed", task_settings=settings, **TINY | {"max_train_steps": 1}), private / "run")
    build_corpus(private / "corpus", [TASKS["listed"].Settings(length=2, **settings)], train_traces=2, test_traces=1)
    assert b"secret" not in published(private / "run") + published(private / "corpus")
    assert b"many words" not in published(private / "run") + published(private / "corpus")
    (file,) = (private / "corpus").glob("*/train.parquet")
    assert pyarrow.parquet.read_table(file)["source"].to_pylist() == ["words.txt"] * 2


def test_a_folder_of_the_latest_release(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1/278e4c2/rows/finished", tmp_path / "run")
    load_model(folder)[0].save_pretrained(folder)
    for file in (folder / "README.md", folder / "results.json"):
        file.write_text(file.read_text().replace("rows.jsonl", "/home/secret/rows.jsonl"))
    with (folder / "README.md").open("a") as card:
        card.write("My own words.\n")
    content = published(folder)
    assert b"lamp 1" not in content and b"secret" not in content and b"value is on" not in content
    assert b"My own words" in content and b"train_file: rows.jsonl" in content

    with (folder / "README.md").open("a") as card:
        card.write("For example: lamp 1 is on. It is now on.\n")
    with pytest.raises(InputError, match="holds a row of the training data"):
        published(folder)
