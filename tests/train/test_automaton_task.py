"""A user's automaton, through each command."""

import json

import pytest

from statetrack.dataset_scripts import AutomatonSettings
from statetrack.train import load_recipe
from statetrack.train.experiments.exam import best_guess, known_window
from statetrack.train.experiments.grid.cells import evidence_of
from statetrack.train.experiments.grid.study import Study
from statetrack.train.experiments.ladder.rungs import automaton_rungs
from statetrack.train.experiments.ladder.tables import notes
from statetrack.train.experiments.verdict import judge
from statetrack.train.loop.stored_data import generated_checksum
from support.automata import DOOR, automaton_of, from_rule
from support.paths import ROOT

WEATHER = str(ROOT / "examples/weather.yaml")
BRIEF = ("--max_train_steps", 2, "--validation_traces", 4, "--test_traces", 4, "--test_lengths", 4, 64)


@pytest.fixture
def door(tmp_path):
    file = tmp_path / "private" / "door.json"
    file.parent.mkdir()
    file.write_text(json.dumps(DOOR))
    return file


def test_a_model_records_its_automaton_and_needs_no_file(cli, door, tmp_path):
    model, corpus = tmp_path / "model", tmp_path / "corpus"
    sizes = ("--train_traces", 30, "--test_traces", 4)
    assert cli("data", "--task", "automaton", "--automaton", door, "--output_dir", corpus, *sizes).status == 0
    run = cli("train", "--automaton", door, "--output_dir", model, *BRIEF)
    assert run.status == 0 and "last 32 steps" in run.out and "last 32 steps" in (model / "README.md").read_text()
    stored = cli("train", "--automaton", door, "--dataset_name", corpus, "--output_dir", tmp_path / "stored", *BRIEF)
    assert stored.status == 0, stored.err

    door.unlink()
    swept = cli("eval", model, "--lengths", 8, 64, "--test_traces", 4, "--output_file", tmp_path / "a.png", "--json")
    assert [test["window_accuracy"] for test in swept.json["tests"]] == [1, pytest.approx(0.5, abs=0.03)]
    assert cli("eval", model, corpus, "--json").json["chance"] == pytest.approx(1 / 3)
    assert cli("inspect", model, "--test_traces", 4, "--lengths", 8, "--output_file", tmp_path / "a.html").status == 0
    found = cli("verify", model, "--output_file", tmp_path / "wrong.jsonl", "--json").json
    assert (found["verdict"], found["traces"]) == ("refuted", "every word of the automaton door, of any length")
    assert cli("eval", model, tmp_path / "wrong.jsonl", "--json").json["final_accuracy"] == 0
    door.write_text(json.dumps(DOOR | {"start": "o"}))
    assert "is not a word of the automaton door" in cli("verify", model, "--automaton", door).err
    published = [
        *(model / name for name in json.loads((model / "results.json").read_text())["files"]),
        *corpus.glob("*.*"),
    ]
    assert not [file for file in published if str(tmp_path).encode() in file.read_bytes()]


@pytest.mark.parametrize("named", [{}, {"task": "automaton"}, {"task": "pfsa"}])
def test_a_user_never_says_which_kind_a_file_is(named):
    assert load_recipe(automaton="lock", **named).task == "automaton"
    assert load_recipe(automaton=WEATHER, **named).task == "pfsa"


def test_an_edit_to_the_file_changes_what_a_run_is_made_from(door):
    before = generated_checksum(load_recipe(automaton=str(door)))
    door.write_text(json.dumps(DOOR | {"start": "o"}))
    assert generated_checksum(load_recipe(automaton=str(door))) != before


def test_a_studys_task_needs_only_its_automaton():
    study = Study(models={"gru": None}, tasks={"a": {"automaton": "lock"}, "b": {"automaton": WEATHER}})
    assert [study.task_recipe(name).task for name in "ab"] == ["automaton", "pfsa"]


def test_the_task_without_an_automaton_is_refused(cli, tmp_path):
    assert "needs --automaton" in cli("train", "--task", "automaton", "--output_dir", tmp_path).err
    assert "is not a file" in cli("data", "--automaton", "lokc", "--output_dir", tmp_path).err


def test_a_window_that_is_wider_than_32_still_counts_as_a_guess(tmp_path):
    timer = from_rule(range(41), "ab", lambda left, symbol: 40 if symbol == "a" else max(left - 1, 0))
    settings = AutomatonSettings(automaton_of(timer))
    assert settings.problem.window == 40 and known_window(settings, 128) < 0.97
    assert best_guess(settings, 128) == 1

    (tmp_path / "timer.json").write_text(json.dumps(timer))
    recipe = load_recipe(automaton=str(tmp_path / "timer.json")).as_dict()
    perfect = {"length": 128, "traces": 4000, "reveal_accuracy": 1, "interval": [0.999, 1], "shortcut_accuracy": 0.1}
    unexamined = evidence_of({"longest": 32, "tests": [perfect]}, 128, recipe, pretrained=False)
    assert "needs no tracking" in judge(unexamined).reason


@pytest.mark.parametrize(
    ("example", "subject", "prediction"),
    [
        ("alarm", "gla", "needs no state"),
        ("alarm", "mine", "needs no state"),
        ("connection", "olmo_hybrid", "tracks"),
        ("connection", "olmo_hybrid linear_allow_neg_eigval=false", "fails"),
        ("connection", "gla num_hidden_layers=2", None),
    ],
)
def test_a_rung_has_the_prediction_for_just_what_is_probed(example, subject, prediction):
    (rung,) = automaton_rungs([example], subject)
    assert rung.theory.get("prediction") == prediction
    result = {"verdict": "tracks", "theory": rung.theory, "tries": []}
    said = " ".join(notes({"rungs": {example: result}, "mixer_checks": []}))
    assert ("must fail" in said) == (prediction == "fails")


def test_a_probe_sets_the_prediction_beside_the_verdict(cli, door, tmp_path):
    folder = tmp_path / "probe"
    flags = ("probe", "gla", "--rungs", "door", "--tries", 1, "--jobs", 1, "--output_dir", folder)
    run = cli(*flags, "--automaton", door)
    assert "tracks; theory: tracks" in run.out and "In theory, door needs gates" in run.out
    (rung,) = json.loads((folder / "probe.json").read_text())["rungs"].values()
    assert rung["tries"][0]["evidence"]["window"] == pytest.approx(0.5, abs=0.03)

    door.write_text(json.dumps(DOOR | {"start": "o"}))
    assert "has changed since the probe" in cli(*flags, "--automaton", door).err
