"""What format 1 stored for each task must open with the same results for ever. The fixtures are never regenerated."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM

from statetrack.dataset_scripts import read_traces
from statetrack.eval import load_model, score
from statetrack.storage.upgrades import read_record
from statetrack.train import Recipe
from support.corpora import row_checksums
from support.paths import FIXTURES
from support.recipes import weights

FOLDER = FIXTURES / "format-1/tasks"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
RUNS = ["repl", "file", "pfsa", "automaton", "words"]
# In the place of those that format 1 stored, which were too narrow.
INTERVALS = {"pfsa": [0.1040, 0.7921], "automaton": [0.2940, 1.0], "words": [0.1228, 0.7544]}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "stored"))
    return tmp_path / "stored"


def assert_holds(actual, expected):
    """Every stored figure is there, to within rounding. There may be new ones."""
    if isinstance(expected, dict):
        for name in expected:
            assert_holds(actual[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_holds(*pair)
    else:
        assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("task", EXPECTED["rows"])
def test_every_default_config_has_the_same_rows(task, tmp_path, cli):
    assert cli("data", task, "--output_dir", tmp_path, "--train_traces", 20, "--test_traces", 3).status == 0
    assert list(row_checksums(tmp_path).items()) == list(EXPECTED["rows"][task].items())


def test_belief_rnn_gives_the_same_logits():
    logits = AutoModelForCausalLM.from_pretrained(FOLDER / "belief_rnn")(torch.arange(20)[None] % 7).logits
    assert logits[0, -1].tolist() == pytest.approx(EXPECTED["belief_rnn"], abs=1e-4)


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_a_model_gets_the_same_scores_on_its_corpus(stored, name):
    expected = EXPECTED["scores"][name]
    traces = read_traces(expected["data"], config=expected["config"])
    scores = score(*load_model(f"{name}/finished"), traces, show_wrong=3)
    assert_holds(scores, expected["scores"] | {"interval": INTERVALS[name]})


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_ends_as_the_finished_one_did(stored, cli, name):
    run = cli("train", "--resume", "--output_dir", f"{name}/stopped", "--json")
    assert "Resuming at step 13" in run.err
    torch.testing.assert_close(
        weights(stored / name / "stopped"), weights(stored / name / "finished"), rtol=0, atol=1e-3
    )
    finished = cli("train", "--resume", "--output_dir", f"{name}/finished", "--json").json
    assert finished == read_record(FOLDER / name / "finished/results.json", "run")
    for changing in ("seconds", "hardware", "versions", "files", "about"):
        del finished[changing]
    assert Recipe.from_dict(run.json["recipe"]) == Recipe.from_dict(finished.pop("recipe"))
    if name == "repl":  # it stored 96, the longest of a stage in which it took only a step of length 40
        finished["longest"] = 40
    assert_holds(run.json, finished)


@pytest.mark.parametrize("folder", [*(f"{name}/finished" for name in RUNS), "pfsa-corpus", "word-corpus"])
def test_a_stored_folder_can_be_published(stored, cli, folder):
    if folder.endswith("finished"):  # the fixtures leave out the code that a model carries
        load_model(folder)[0].save_pretrained(folder)
    assert "README.md" in cli("push", folder, "org/name", "--dry_run", "--json").json["files"]


def test_a_study_goes_on_without_training_again(stored, cli, in_process):
    (before,) = json.loads((stored / "study/study.json").read_text())["rows"][0]["runs"]
    (after,) = cli("study", "study.yaml", "--output_dir", "study", "--json").json["rows"][0]["runs"]
    assert not in_process and after["tests"] == before["tests"]
