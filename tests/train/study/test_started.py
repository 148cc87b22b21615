import gzip
import json
import shutil

import pytest

from statetrack.errors import InputError
from statetrack.train import run_study
from statetrack.train.study import report, runner
from statetrack.train.study.grid import FOLDER, load_study
from statetrack.train.study.started import as_started
from support.paths import ROOT

RELEASED = ROOT / "tests/fixtures/belief-learning-started.json"


@pytest.fixture
def asked(monkeypatch):
    """The recipe of each cell that would run."""
    recipes = {}
    monkeypatch.setattr(runner, "train_cell", lambda cell, recipe, *_: recipes.update({cell.folder.path: recipe}))
    monkeypatch.setattr(report, "_draw", lambda *_: None)
    return recipes


def test_a_study_goes_on_with_the_recipe_that_it_started_with(tmp_path, asked, caplog):
    before = json.loads(shutil.copy(RELEASED, tmp_path / "study.json").read_text())
    assert "fade_below" in load_study("belief-learning").task_recipe("s3").model
    for _ in range(2):
        after = run_study("belief-learning", tmp_path, models=["belief_rnn"])
        assert after["terms"] == before["terms"] and before["study"].items() <= after["study"].items()
        assert "terms" not in after["study"]
    assert len(asked) == 4 and "goes on as it was started" in caplog.text
    assert all("fade_below" not in recipe.model for recipe in asked.values())
    assert {recipe.max_train_steps for recipe in asked.values()} == {300, 5000}
    assert {(recipe.optimizer, len(recipe.curriculum)) for recipe in asked.values()} == {("adamw", 1), ("adamw", 3)}


def test_a_study_that_a_release_finished_keeps_its_table_and_trains_nothing(tmp_path, asked):
    finished = RELEASED.with_name("belief-learning-finished.json.gz")
    (tmp_path / "study.json").write_bytes(gzip.decompress(finished.read_bytes()))
    run_study("belief-learning", tmp_path)
    assert not asked
    assert (tmp_path / "table.md").read_text() == RELEASED.with_name("belief-learning-finished.md").read_text()


def test_a_file_is_taken_at_its_word(tmp_path, asked):
    shutil.copy(RELEASED, tmp_path / "study.json")
    with pytest.raises(InputError, match="has changed"):
        run_study(FOLDER / "belief-learning.yaml", tmp_path, models=["belief_rnn"])
    assert not asked


def test_a_users_study_keeps_a_built_in_recipe_as_it_was_but_not_their_own(tmp_path, asked):
    results, file, out = json.loads(RELEASED.read_text()), tmp_path / "belief-learning.json", tmp_path / "out"
    out.mkdir()
    shutil.copy(RELEASED, out / "study.json")
    file.write_text(json.dumps(results["study"] | {"learning_rates": [0.02]}))
    run_study(file, out, models=["belief_rnn"])
    assert all(folder.name.startswith("rate-0.02") for folder in asked)
    assert asked and all("fade_below" not in recipe.model for recipe in asked.values())

    results["study"]["recipe"] = str(shutil.copy(ROOT / "train/recipes/s3-belief.yaml", tmp_path))
    (out / "study.json").write_text(json.dumps(results))
    file.write_text(json.dumps(results["study"]))
    with pytest.raises(InputError, match="the model of s3 has changed"):
        run_study(file, out, models=["belief_rnn"])


def test_a_study_that_has_only_gained_a_model_runs_that_too(tmp_path):
    results, today = json.loads((ROOT / "results/m2rnn/study.json").read_text()), load_study("m2rnn")
    del results["study"]["models"]["m2rnn"]
    (tmp_path / "study.json").write_text(json.dumps(results))
    assert as_started(tmp_path, "m2rnn", today, built_in=True) is today
    results["study"]["seeds"] = [7]
    (tmp_path / "study.json").write_text(json.dumps(results))
    assert as_started(tmp_path, "m2rnn", today, built_in=True).seeds == [7]
    assert as_started(tmp_path, "repl", today, built_in=True) is today
