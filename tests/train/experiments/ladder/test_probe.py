"""The probe from end to end, on its cheapest rungs."""

import csv
import dataclasses
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from statetrack.errors import InputError
from statetrack.eval import load_model, sweep_lengths
from statetrack.plugins import load_plugins
from statetrack.train import load_recipe, run_probe, train
from statetrack.train.experiments.ladder import rounds, runner, tries
from statetrack.train.experiments.ladder.report import built_in_results
from statetrack.train.experiments.ladder.rungs import chosen_rungs, plans, recipe_of
from statetrack.train.experiments.ladder.subject import checked_subject
from statetrack.train.experiments.ladder.tables import verdict_table
from support.paths import FIXTURES, ROOT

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
    monkeypatch.setattr(runner, "run_trials", lambda *_: pytest.fail("it began to train"))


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
    assert load_recipe(finished / "parity.recipe.yaml").stage_settings(0)[0].problem == "parity"
    assert "| 0.500 | 0.9" in " ".join((finished / "table.md").read_text().split())  # the window, beside chance


def test_the_report_says_where_each_best_model_is(finished):
    assert "saved in tries/flip_flop/1, tries/parity/1." in (finished / "table.md").read_text()
    load_plugins([MIXER])
    (test,) = sweep_lengths(*load_model(finished / "tries/flip_flop/1"), [128])["tests"]
    assert test["reveal_accuracy"] >= 0.99


def test_a_probe_resumes_with_the_tries_that_it_lacks(copy, cli, monkeypatch):
    before = json.loads((copy / "probe.json").read_text())
    stored, asked = before["rungs"]["parity"]["tries"][0], []

    def make_try(trial, *_):
        if len(asked) == 1:
            raise KeyboardInterrupt
        asked.append((trial.rung, trial.recipe.seed))
        return stored | {"plan": trial.plan}

    monkeypatch.setattr(tries.Try, "run", make_try)
    stopped = cli("probe", *FLAGS[:-1], 3, "--output_dir", copy, "--jobs", 1)
    assert stopped.status == 130 and "ready to resume" in stopped.err and "min left" in stopped.err
    after = json.loads((copy / "probe.json").read_text())["rungs"]
    assert asked == [("parity", 1)] and after["parity"]["tries"][0] == stored and len(after["parity"]["tries"]) == 2
    assert [rung["verdict"] for rung in after.values()] == ["tracks", None, None]
    again = cli("probe", *FLAGS, "--output_dir", copy, "--jobs", 1, "--json")
    assert [rung["verdict"] for rung in again.json["rungs"].values()] == ["tracks", "fails", "fails"] and len(
        asked
    ) == 1


def test_a_probe_of_the_latest_release_goes_on_with_the_tries_that_it_lacks(tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "format-1/278e4c2/probe", tmp_path / "probe")
    old = json.loads((folder / "finished/probe.json").read_text())["rungs"]
    asked = []
    monkeypatch.setattr(
        tries.Try, "run", lambda trial, *_: asked.append(trial) or old[trial.rung]["tries"][trial.number]
    )
    plugin = shutil.copy(FIXTURES / "format-1/278e4c2/mixer.py", tmp_path)
    for name in ("finished", "stopped"):
        rungs = run_probe("min_gru", folder / name, plugins=[plugin], rungs=list(old), tries=2, jobs=1)["rungs"]
        assert [rung["verdict"] for rung in rungs.values()] == [rung["verdict"] for rung in old.values()]
        assert [each["validation"] for each in rungs["parity"]["tries"]] == [
            each["validation"] for each in old["parity"]["tries"]
        ]
    assert [(trial.rung, trial.number) for trial in asked] == [("parity", 1)]


def test_a_stored_verdict_that_todays_rule_would_not_give_is_judged_again(tmp_path, no_training, monkeypatch):
    results = json.loads((FIXTURES / "format-1/probe/probe.json").read_text())
    (tested,) = results["rungs"]["s3"]["tries"]
    rounds.at(tested["test"], 128).update(accuracy=0.99, interval=[0.9817, 0.9946])
    (tmp_path / "probe.json").write_text(json.dumps(results))
    monkeypatch.setattr(runner, "run_trials", lambda *_: None)
    rungs = run_probe("deltanet", tmp_path, rungs=["z3", "s3", "a5"], tries=1)["rungs"]
    assert [rung["verdict"] for rung in rungs.values()] == ["fails", "undecided", "fails"]
    assert "1,000 traces are too few" in rungs["s3"]["reason"] and rungs["a5"]["implied_by"] == "z3"


def test_an_edit_to_a_file_that_the_mixer_imports_is_noticed(tmp_path, monkeypatch, finished):
    stored = json.loads((finished / "probe.json").read_text())["rungs"]["flip_flop"]["tries"][0]
    asked = []
    monkeypatch.setattr(tries.Try, "run", lambda trial, *_: asked.append(trial) or stored)
    (tmp_path / "mine.py").write_text(MIXER.read_text().replace("import statetrack", "import my_gate, statetrack"))

    def probe(helper, **options):
        (tmp_path / "my_gate.py").write_text(helper)
        run_probe("min_gru", tmp_path / "out", plugins=[tmp_path / "mine.py"], rungs=["flip_flop"], jobs=1, **options)

    probe("BIAS = 3")
    with pytest.raises(InputError, match="imports has changed"):
        probe("BIAS = 4")
    probe("BIAS = 4", overwrite=True)
    assert len({trial.key for trial in asked}) == len(asked) == 2


@pytest.mark.parametrize(
    ("flags", "damage", "cause"),
    [
        (["--model", "expand=3"], {}, "the model has changed"),
        (["--search", "expand=[1,2]"], {}, "the search has changed"),
        (["--mixed_precision", "bf16"], {}, "the mixed_precision has changed"),
        ([], {"format_version": 99}, "upgrade statetrack"),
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


def short_try(monkeypatch, folder, improving, **changes):
    """Makes a try of a few steps a round. Returns its record, its recipe and its weights at each validation."""
    (rung,), weights = chosen_rungs(["z3"]), []
    subject, _ = checked_subject("gru", {"hidden_size": 8}, {}, [rung], 1)
    recipe = dataclasses.replace(recipe_of(subject, rung, plans(subject, rung)[0], 5), num_warmup_steps=1, **changes)

    def validate(exam):
        weights.append({name: weight.clone() for name, weight in exam.model.state_dict().items()})
        return [{"length": 4, "accuracy": 1.0, "chance": 0.5}]

    monkeypatch.setattr(tries, "_validate", validate)
    monkeypatch.setattr(rounds, "_is_improving", lambda *_: improving)
    trial = tries.Try(recipe, {"mixed_precision": "no"}, "", {"most_steps": 39}, "z3", 0)
    return trial.run(folder, "cpu"), recipe, weights


def test_a_try_that_improves_gets_more_steps_and_is_an_ordinary_run(monkeypatch, tmp_path):
    stalled, *_ = short_try(monkeypatch, tmp_path / "try", improving=False)
    longer, recipe, weights = short_try(monkeypatch, tmp_path / "try", improving=True)
    assert [(each["steps"], each["ended"]) for each in (stalled, longer)] == [(10, "stalled"), (20, "out of steps")]
    ordinary = dataclasses.replace(recipe, max_train_steps=20, test_lengths=[], validation_traces=1)
    train(ordinary, tmp_path / "run", num_threads=1)
    torch.testing.assert_close(load_file(tmp_path / "run/model.safetensors"), weights[-1], rtol=0, atol=0)


def test_a_try_that_diverges_is_recorded_with_no_score(monkeypatch, tmp_path):
    attempt, *_ = short_try(monkeypatch, tmp_path / "try", improving=True, learning_rate=1e30)
    assert (attempt["ended"], attempt["validation"], attempt["test"]) == ("diverged", [], [])
