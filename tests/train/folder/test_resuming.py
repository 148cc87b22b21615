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
from statetrack.train.folder import recorded_run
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
    record |= record.pop("conditions") | {"format_version": 1, "validation_by_position": False}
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


def test_a_card_keeps_its_edits_and_gets_the_new_scores(runs, tmp_path):
    edited, plain = (shutil.copytree(runs / "finished", tmp_path / name / "runs/finished") for name in "ab")

    def edit(card):
        return card.replace("## Scores\n", "## Scores\n\nMine.\n").replace("license: mit", "license: other") + "Me.\n"

    (edited / "README.md").write_text(edit((edited / "README.md").read_text()))
    for folder in (edited, plain):
        train(tiny_recipe(test_lengths=[1, 3]), folder, resume=True)
    card = (plain / "README.md").read_text()
    assert (edited / "README.md").read_text() == edit(card) and "\n| 3 | 7 |" in card and "\n| 2 | 7 |" not in card


def test_a_card_that_was_written_for_a_stopped_run_is_set_aside(stopped):
    (stopped / "README.md").write_text("Mine.")
    train(tiny_recipe(), stopped, resume=True)
    assert [file.read_text() for file in stopped.glob("README-*.md")] == ["Mine."]


def test_a_stopped_verify_is_finished_and_training_on_drops_its_verdict(stopped, monkeypatch, cli):
    def interrupt(*_):
        raise KeyboardInterrupt

    def resume(*flags):
        return cli("train", "--resume", "--output_dir", stopped, *flags)

    with monkeypatch.context() as patch:
        patch.setattr(recorded_run, "verify_model", interrupt)
        assert resume("--verify").status == 130
    *_, last = resume().out.splitlines()
    assert "has not learnt its task" in last and "**refuted**" in (stopped / "README.md").read_text()

    recipe = stopped / "recipe.yaml"
    recipe.write_text(recipe.read_text().replace("max_train_steps: 12", "max_train_steps: 14"))
    results = resume("--no-verify", "--json").json
    assert results["steps"] == 14 and "verification" not in results
    assert "refuted" not in (stopped / "README.md").read_text()


def test_a_run_that_stalls_records_the_length_that_it_reached(tmp_path):
    stages = [{"length": 1, "spacing": 1}, {"length": [2, 50], "spacing": 1}]
    assert train(tiny_recipe(curriculum=stages, max_train_steps=5), tmp_path)["longest"] == 2
