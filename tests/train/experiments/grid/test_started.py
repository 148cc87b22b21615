"""Studies that a release began."""

import gzip
import json
import shutil

import pytest
import torch

from statetrack.errors import InputError
from statetrack.train import redraw_study, run_study
from statetrack.train.experiments.grid.cells import Cell
from statetrack.train.experiments.grid.report import stored_results
from statetrack.train.experiments.grid.started import as_started
from statetrack.train.experiments.grid.study import FOLDER, load_study
from support.paths import FIXTURES, ROOT
from support.studies import made_up, table_rows

RELEASED = FIXTURES / "belief-learning-started.json"
LATEST = FIXTURES / "format-1/278e4c2"


def test_a_stopped_study_trains_only_its_stopped_cell_and_ends_as_it_would_have(tmp_path, in_process, no_figures):
    out = shutil.copytree(LATEST / "study/stopped", tmp_path / "out")
    rows = run_study(LATEST / "study.yaml", out, plugins=[LATEST / "mixer.py"], jobs=1)["rows"]
    (trained,) = (trial for trial in in_process if isinstance(trial, Cell))
    metrics = [json.loads(line) for line in (out / trained.folder / "metrics.jsonl").read_text().splitlines()]
    assert metrics[0] == json.loads((LATEST / "study/stopped" / trained.folder / "metrics.jsonl").read_text())
    for row, before in zip(rows, json.loads((LATEST / "study/finished/study.json").read_text())["rows"], strict=True):
        for run, old in zip(row["runs"], before["runs"], strict=True):
            accuracies = ([test["reveal_accuracy"] for test in each["tests"]] for each in (run, old))
            torch.testing.assert_close(*accuracies, rtol=0, atol=0 if run["seed"] == 0 else 0.1)
            assert run["evidence"]["score"]["traces"] >= 250  # its saved model was examined


def test_a_study_of_the_latest_release_notices_an_edited_mixer_and_needs_only_its_json(tmp_path, pretend):
    ran, out = pretend(), shutil.copytree(LATEST / "study/finished", tmp_path / "out")
    (tmp_path / "mixer.py").write_text((LATEST / "mixer.py").read_text().replace("- 3", "- 2"))
    with pytest.raises(InputError, match="the mixer's file has changed"):
        run_study(LATEST / "study.yaml", out, plugins=[tmp_path / "mixer.py"])
    rows = run_study(LATEST / "study.yaml", out, plugins=[LATEST / "mixer.py"])["rows"]
    assert not ran and [run["verdict"] for run in rows[0]["runs"]] == ["fails", "fails"]


def test_a_decay_study_of_the_latest_release_is_kept(tmp_path, no_figures):
    out = shutil.copytree(LATEST / "decay", tmp_path / "out")
    assert (
        run_study(LATEST / "decay.yaml", out)["rows"] == json.loads((LATEST / "decay/study.json").read_text())["rows"]
    )
    assert (out / "table.md").read_text() == (LATEST / "decay/table.md").read_text()


@pytest.mark.parametrize(("traces", "low", "verdict"), [(20, 0.84, "undecided"), (1000, 0.996, "tracks")])
def test_a_stored_verdict_is_judged_again_from_its_scores(tmp_path, no_figures, traces, low, verdict):
    results = json.loads((LATEST / "study/finished/study.json").read_text())
    results["rows"][0]["runs"][0]["tests"][1] |= {"traces": traces, "reveal_accuracy": 1.0, "interval": [low, 1.0]}
    (tmp_path / "study.json").write_text(json.dumps(results))
    assert redraw_study(tmp_path)["rows"][0]["runs"][0]["verdict"] == verdict


def test_a_study_goes_on_with_the_recipe_that_it_started_with(tmp_path, pretend, caplog):
    ran, before = pretend(), json.loads(shutil.copy(RELEASED, tmp_path / "study.json").read_text())
    assert "fade_below" in load_study("belief-learning").task_recipe("s3").model
    for _ in range(2):
        after = run_study("belief-learning", tmp_path, models=["belief_rnn"])
        assert before["study"].items() <= after["study"].items()
    assert len(ran) == 8 and "goes on as it was started" in caplog.text
    assert all("fade_below" not in trial.recipe.model for trial in ran)
    assert {trial.recipe.max_train_steps for trial in ran} == {300, 5000}
    assert {(trial.recipe.optimizer, len(trial.recipe.curriculum)) for trial in ran} == {("adamw", 1), ("adamw", 3)}


def test_a_study_that_a_release_finished_keeps_its_table_and_trains_nothing(tmp_path, pretend):
    ran, finished = pretend(), RELEASED.with_name("belief-learning-finished.json.gz")
    (tmp_path / "study.json").write_bytes(gzip.decompress(finished.read_bytes()))
    run_study("belief-learning", tmp_path)
    before = RELEASED.with_name("belief-learning-finished.md").read_text()
    assert not ran and table_rows((tmp_path / "table.md").read_text()) == table_rows(before)


def test_a_file_is_taken_at_its_word(tmp_path, pretend):
    ran = pretend()
    shutil.copy(RELEASED, tmp_path / "study.json")
    with pytest.raises(InputError, match="has changed"):
        run_study(FOLDER / "belief-learning.yaml", tmp_path, models=["belief_rnn"])
    assert not ran


def test_a_users_study_keeps_a_built_in_recipe_as_it_was_but_not_their_own(tmp_path, pretend):
    results, file, out = json.loads(RELEASED.read_text()), tmp_path / "belief-learning.json", tmp_path / "out"
    ran = pretend(lambda cell: made_up())
    out.mkdir()
    shutil.copy(RELEASED, out / "study.json")
    file.write_text(json.dumps(results["study"] | {"learning_rates": [0.02]}))
    run_study(file, out, models=["belief_rnn"])
    assert ran and all(each.recipe.learning_rate == 0.02 and "fade_below" not in each.recipe.model for each in ran)

    results["study"]["recipe"] = str(shutil.copy(ROOT / "train/recipes/s3-belief.yaml", tmp_path))
    (out / "study.json").write_text(json.dumps(results))
    file.write_text(json.dumps(results["study"]))
    with pytest.raises(InputError, match="the model of s3 has changed"):
        run_study(file, out, models=["belief_rnn"])


def test_a_study_that_has_only_gained_a_model_runs_that_too():
    stored, today = stored_results(ROOT / "results/m2rnn"), load_study("m2rnn")
    del stored["study"]["models"]["m2rnn"]
    assert as_started(stored, today, built_in=True)[0] is today
    stored["study"]["seeds"] = [7]
    assert as_started(stored, today, built_in=True)[0].seeds == [7]
