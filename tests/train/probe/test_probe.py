"""The probe from end to end, on its cheapest rungs."""

import csv
import dataclasses
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from statetrack.errors import InputError
from statetrack.train import load_recipe, run_probe, train
from statetrack.train.probe import runner, tries
from statetrack.train.probe.ladder import chosen_rungs, plans, recipe_of
from statetrack.train.probe.stored import built_in_results
from statetrack.train.probe.subject import checked_subject
from statetrack.train.probe.tables import verdict_table
from support.paths import ROOT

MIXER = ROOT / "examples/min_gru.py"
FLAGS = ("min_gru", "--plugin", MIXER, "--rungs", "flip_flop", "parity", "s3", "--tries", 1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A user's mixer, in two other processes. Its gate is positive and does not see the state."""
    folder = tmp_path_factory.mktemp("probe")
    run_probe("min_gru", folder, plugins=[MIXER], rungs=["flip_flop", "parity", "s3"], tries=1, jobs=2)
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(runner, "Workers", lambda *_: pytest.fail("it began to train"))


def test_a_users_mixer_gets_the_verdicts_of_theory(finished):
    results = json.loads((finished / "probe.json").read_text())
    flip_flop, parity, s3 = results["rungs"].values()
    assert [rung["verdict"] for rung in (flip_flop, parity, s3)] == ["tracks", "fails", "fails"]
    assert (flip_flop["score"]["length"], flip_flop["score"]["traces"]) == (128, 1000) and flip_flop["horizon"] >= 128
    assert parity["score"]["accuracy"] < 0.7 and not parity["tries"][0]["test"] and parity["horizon"] < 128
    assert (s3["implied_by"], s3["tries"]) == ("parity", []) and results["mixer_checks"]


def test_the_report_sets_it_beside_the_built_in_ones(finished):
    rows = list(csv.reader((finished / "verdicts.csv").read_text().splitlines()))
    assert rows[1] == ["min_gru (this probe)", "tracks", "fails", "(fails)"]
    assert rows[2:] == [list(row) for row in verdict_table(built_in_results(), rows[0][1:]).rows]
    assert "not a proof" in (finished / "table.md").read_text()
    assert r"min\_gru (this probe) & tracks" in (finished / "verdicts.tex").read_text()
    assert all((finished / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in ("verdicts", "lengths"))
    assert load_recipe(finished / "parity.recipe.yaml").problem == "parity"


def test_a_probe_resumes_with_the_tries_that_it_lacks(copy, cli, monkeypatch):
    before = json.loads((copy / "probe.json").read_text())
    stored, asked = before["rungs"]["parity"]["tries"][0], []

    def make_try(recipe, plan, *_):
        if len(asked) == 1:
            raise KeyboardInterrupt
        asked.append((recipe.problem, recipe.seed))
        return stored | {"plan": plan}

    monkeypatch.setattr(runner, "make_try", make_try)
    stopped = cli("probe", *FLAGS[:-1], 3, "--output_dir", copy, "--jobs", 1)
    assert stopped.status == 130 and "ready to resume" in stopped.err and "min left" in stopped.err
    after = json.loads((copy / "probe.json").read_text())["rungs"]
    assert asked == [("parity", 1)] and after["parity"]["tries"][0] == stored and len(after["parity"]["tries"]) == 2
    assert [rung["verdict"] for rung in after.values()] == ["tracks", None, None]
    again = cli("probe", *FLAGS, "--output_dir", copy, "--jobs", 1, "--json")
    assert [rung["verdict"] for rung in again.json["rungs"].values()] == ["tracks", "fails", "fails"]


@pytest.mark.parametrize(
    ("flags", "damage", "cause"),
    [
        (["--model", "expand=3"], {}, "the model has changed"),
        (["--search", "expand=[1,2]"], {}, "the search has changed"),
        ([], {"mixer_code": "0"}, "the mixer_code has changed"),
        ([], {"format_version": 2}, "upgrade statetrack"),
        ([], {"rungs": {"parity": {"verdict": "maybe"}}}, "damaged at rungs.parity"),
    ],
)
def test_no_probe_is_mixed_with_another_or_written_over(copy, cli, no_training, flags, damage, cause):
    (copy / "probe.json").write_text(text := json.dumps(json.loads((copy / "probe.json").read_text()) | damage))
    refused = cli("probe", *FLAGS, *flags, "--output_dir", copy)
    assert refused.status == 1 and cause in refused.err and (copy / "probe.json").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lstn"], "is not a model_type"),
        (["lstm", "--rungs", "s4"], "'s4' is not a rung"),
        (["lstm", "--model", "hiden_size=8"], "did you mean hidden_size"),
        (["lstm", "--search", "state_size=8"], "must be a list of values"),
        (["lstm", "--search", "state_size=[8,-1]"], "state_size is -1"),
        (["lstm", "--search", "learning_rate=[0.1,fast]"], "learning_rate is 'fast'"),
        (["lstm", "--model", "state_size=8", "--search", "state_size=[8]"], "both set and searched"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(cli, tmp_path, no_training, arguments, cause):
    refused = cli("probe", *arguments, "--output_dir", tmp_path / "out")
    assert refused.status == 1 and cause in refused.err and not (tmp_path / "out").exists()


def test_a_mixer_that_sees_the_future_is_refused(tmp_path, no_training):
    code = MIXER.read_text().replace("self.in_proj(x)", "self.in_proj(x.roll(-1, 1))").replace("min_gru", "peeking")
    (tmp_path / "peeking.py").write_text(code)
    with pytest.raises(InputError, match="the mixer peeking is not causal"):
        run_probe("peeking", tmp_path / "out", plugins=[tmp_path / "peeking.py"])


def test_the_search_leaves_out_a_setting_that_the_architecture_refuses(caplog):
    subject, _ = checked_subject(
        "deltanet", {"hidden_size": 5, "expand_v": 1}, {"num_heads": [1]}, chosen_rungs([]), None
    )
    assert "conv_size" in subject.tunable and not {"hidden_size", "num_heads", "timescale"} & set(subject.tunable)
    assert subject.model["num_hidden_layers"] == 1
    assert "num_hidden_layers" not in checked_subject("hybrid", {}, {}, chosen_rungs(["z3"]), 1)[0].model


def short_try(monkeypatch, improving, **changes):
    """Makes a try of a few steps a round. Returns its record, its recipe and its weights at each validation."""
    (rung,), weights = chosen_rungs(["z3"]), []
    subject, _ = checked_subject("gru", {"hidden_size": 8}, {}, [rung], 1)
    recipe = dataclasses.replace(recipe_of(subject, rung, plans(subject, rung)[0], 5), num_warmup_steps=1, **changes)

    def validate(run):
        weights.append({name: weight.clone() for name, weight in run.whole_model().state_dict().items()})
        return [{"length": 4, "accuracy": 1.0, "chance": 0.5}]

    monkeypatch.setattr(tries, "_validate", validate)
    monkeypatch.setattr(tries.rule, "is_improving", lambda *_: improving)
    return tries.make_try(recipe, {"most_steps": 39}, 0, "no", "cpu"), recipe, weights


def test_a_try_that_improves_gets_more_steps_and_is_an_ordinary_run(monkeypatch, tmp_path):
    stalled, *_ = short_try(monkeypatch, improving=False)
    longer, recipe, weights = short_try(monkeypatch, improving=True)
    assert [(each["steps"], each["ended"]) for each in (stalled, longer)] == [(10, "stalled"), (20, "out of steps")]
    train(
        dataclasses.replace(recipe, max_train_steps=20, test_lengths=[], validation_traces=1), tmp_path, num_threads=1
    )
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), weights[-1], rtol=0, atol=0)


def test_a_try_that_diverges_is_recorded_with_no_score(monkeypatch):
    attempt, *_ = short_try(monkeypatch, improving=True, learning_rate=1e30)
    assert (attempt["ended"], attempt["validation"], attempt["test"]) == ("diverged", [], [])
