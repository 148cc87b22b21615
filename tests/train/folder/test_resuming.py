"""A run resumes after any damage, or names it."""

import json
import os
import shutil

import pytest
import torch
from accelerate import Accelerator

from statetrack.errors import InputError
from statetrack.eval import load_model
from statetrack.train import train
from statetrack.train.loop import run
from statetrack.train.loop.final_tests import FinalTests
from support.recipes import tiny_recipe, weights

STEP = "checkpoints/step-5"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, real = tmp_path_factory.mktemp("runs"), run.learning_rate
    train(tiny_recipe(), folder / "finished")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run, "learning_rate", lambda recipe, step: real(recipe, step) / (step != 7))
        train(tiny_recipe(), folder / "stopped")
    return folder


@pytest.fixture
def stopped(runs, tmp_path):
    return shutil.copytree(runs / "stopped", tmp_path / "run")


def cut(file):
    os.truncate(file, 40)


def zero_the_end(file):
    file.write_bytes(file.read_bytes()[:-40] + bytes(40))


@pytest.mark.parametrize("damage", [os.unlink, cut, zero_the_end])
@pytest.mark.parametrize("name", ["random_states_0.pkl", "progress.json", "optimizer.bin", "model.safetensors"])
def test_damage_to_a_checkpoint_is_named(stopped, name, damage):
    damage(stopped / STEP / name)
    with pytest.raises(InputError, match="damaged") as error:
        train(tiny_recipe(), stopped, resume=True)
    assert "overwrite" not in str(error.value) and (stopped / STEP).is_dir()


def test_damage_to_a_checkpoint_without_checksums_is_named(stopped):
    record = json.loads((stopped / STEP / "progress.json").read_text())
    del record["checksums"]
    record |= record.pop("conditions") | {"format_version": 1}
    (stopped / STEP / "progress.json").write_text(json.dumps(record))
    cut(stopped / STEP / "random_states_0.pkl")
    with pytest.raises(InputError, match="damaged: random_states_0"):
        train(tiny_recipe(), stopped, resume=True)


def test_a_run_that_lost_its_checkpoint_says_that_it_starts_again(stopped, caplog):
    shutil.rmtree(stopped / "checkpoints")
    train(tiny_recipe(), stopped, resume=True)
    assert "starts again from step 0" in caplog.text


def killed_at_the_start(folder):
    shutil.rmtree(folder / "checkpoints")
    (folder / "recipe.yaml").unlink()
    (folder / "metrics.jsonl").write_text("")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "metrics.jsonl").unlink(),
        lambda folder: (folder / "metrics.jsonl").write_bytes(b'\xff{"step": }\n[1]\n{"step": 1}\n'),
        killed_at_the_start,
    ],
)
def test_a_run_needs_nothing_but_its_recipe_and_checkpoint(runs, stopped, damage):
    damage(stopped)
    train(tiny_recipe(), stopped, resume=True)
    torch.testing.assert_close(weights(stopped), weights(runs / "finished"), rtol=0, atol=0)


def test_no_message_advises_overwriting_a_good_checkpoint(stopped):
    def refusal(**options):
        with pytest.raises(InputError) as error:
            train(tiny_recipe(seed=1), stopped, **options)
        assert "overwrite" not in str(error.value)
        return str(error.value)

    assert "--resume" in refusal() and "has seed 0" in refusal(resume=True)
    (stopped / "recipe.yaml").unlink()
    assert "recipe.yaml is missing" in refusal(resume=True)


def test_the_model_is_saved_before_its_tests_and_a_resume_may_change_them(runs, stopped, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(FinalTests, "run", lambda *_: 1 / 0)
        train(tiny_recipe(), stopped, resume=True)
    load_model(stopped)
    for lengths in ([3], [1, 4]):
        results = train(tiny_recipe(test_lengths=lengths), stopped, resume=True)
        assert [test["length"] for test in results["tests"]] == lengths
    torch.testing.assert_close(weights(stopped), weights(runs / "finished"), rtol=0, atol=0)


def test_a_full_disk_gets_one_line_and_leaves_no_partial_file(stopped, monkeypatch, cli):
    def save_state(self, folder):
        os.makedirs(folder)  # noqa: PTH103
        raise RuntimeError("PytorchStreamWriter failed writing file\nframe #0")

    monkeypatch.setattr(Accelerator, "save_state", save_state)
    error = cli("train", "--resume", "--output_dir", stopped).err.splitlines()[-1]
    assert error.startswith("statetrack: error: cannot write") and "disk full" in error
    assert [path.name for path in (stopped / "checkpoints").iterdir()] == ["step-5"]


def test_a_run_that_is_fitted_in_parts_has_the_bits_of_an_ordinary_one(runs):
    with run.open_run(tiny_recipe()) as bare:
        bare.fit(until=5)
        bare.fit(until=12)
        trained = bare.whole_model().state_dict()
    assert all(trained[name].equal(weight) for name, weight in weights(runs / "finished").items())
