"""All that the latest release stored opens, resumes, keeps its proof and can be published."""

import json
import shutil

import pytest
import torch

from statetrack.errors import InputError
from statetrack.eval import load_model
from statetrack.model_cards import push
from statetrack.model_cards.verdicts import set_verdict
from statetrack.plugins import load_plugins
from statetrack.storage.upgrades import read_record
from statetrack.train import Recipe, load_recipe
from support.paths import FIXTURES
from support.recipes import weights

RUNS = ["plugins", "rows", "variables"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    others = shutil.ignore_patterns("study", "probe", "decay")
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-1/278e4c2", tmp_path / "stored", ignore=others))
    load_plugins(["mixer.py", "task.py"])
    return tmp_path / "stored"


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_ends_with_the_weights_of_the_finished_one(stored, cli, name):
    assert "Resuming at step 13" in cli("train", "--resume", "--output_dir", f"{name}/stopped").err
    torch.testing.assert_close(
        weights(stored / name / "stopped"), weights(stored / name / "finished"), rtol=0, atol=1e-3
    )
    assert "already finished" in cli("train", "--resume", "--output_dir", f"{name}/finished").err


@pytest.mark.parametrize("name", RUNS)
def test_a_recipe_keeps_every_value(stored, name):
    before = json.loads((stored / name / "finished/results.json").read_text())["recipe"]
    recipe = load_recipe(stored / name / "finished/recipe.yaml")
    added = {"stock_config": {}, "prompt_field": None, "completion_field": None}
    added |= {"hard_steps": 0.0, "restart_unless_proved": False}
    assert recipe == Recipe.from_dict(before) and recipe.as_dict().items() <= (before | added).items()


@pytest.mark.parametrize("folder", [*(f"{name}/finished" for name in RUNS), "programs"])
def test_a_folder_can_be_published(folder):
    if folder != "programs":  # the fixtures leave out the code that a model carries
        load_model(folder)[0].save_pretrained(folder)
    assert "README.md" in push(folder, "org/name", dry_run=True)["files"]


def test_a_corpus_is_scored(cli):
    assert cli("eval", "plugins/finished", "programs", "--json").json["traces"] == 1


@pytest.mark.parametrize("name", ["statetrack_mixers_register.py", "generation_config.json"])
def test_a_proof_does_not_cover_files_that_were_edited(stored, name):
    file = stored / "proved" / name
    file.write_text(file.read_text().replace("argmax", "argmin").replace('"do_sample": false', '"do_sample": true'))
    with pytest.raises(InputError, match="verify it again"):
        push("proved", "org/name", dry_run=True)


def test_a_run_that_was_stopped_in_its_verify_gets_its_verdict(stored, cli):
    set_verdict(stored / "proved", None)
    assert "**proved**" not in (stored / "proved/README.md").read_text()
    assert cli("train", "--resume", "--output_dir", "proved", "--json").json["verification"]["verdict"] == "proved"
    assert "**proved**" in (stored / "proved/README.md").read_text()


def test_a_proof_is_kept_and_published(stored, cli):
    assert "proved" in cli("train", "--resume", "--output_dir", "proved").out
    assert read_record(stored / "proved/results.json", "run")["verification"]["verdict"] == "proved"
    assert "modeling_statetrack.py" in push("proved", "org/name", dry_run=True)["files"]
