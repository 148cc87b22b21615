"""A config is read once, from wherever the user has it. From then on the recipe holds it."""

import json
import shutil
import subprocess
import sys

import pytest

from statetrack.errors import InputError
from statetrack.train import load_recipe, run_probe, run_study
from statetrack.train.experiments.ladder import rounds, tries
from statetrack.train.loop.run import Run
from statetrack.train.stock.sources import public_name, stock_config, with_stock_config

TINY = ("--task", "word_problem", "--curriculum", "[{length: 4, spacing: 1}]", "--tokens_per_step", 32)
TINY += ("--max_train_steps", 4, "--checkpointing_steps", 2, "--test_lengths", 4, "--test_traces", 4)
CODE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM
Path({mark!r}).touch()
class LabConfig(LlamaConfig):
    model_type = "lab"
class LabForCausalLM(LlamaForCausalLM):
    config_class = LabConfig
"""


def write_config(folder, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def lab(tmp_path):
    """A hybrid with tied weights and an infinity, whose config holds paths."""
    folder = tmp_path / "private/lab"
    paths = {"_name_or_path": str(folder), "tokenizer_file": str(folder / "tokenizer.json")}
    return write_config(folder, model_type="bamba", attn_layer_indices=[5], tie_word_embeddings=True, **paths)


def all_text(folder):
    return "".join(file.read_bytes().decode(errors="ignore") for file in folder.rglob("*") if file.is_file())


def test_ours_comes_first_unless_the_prefix_says_otherwise():
    assert not with_stock_config(load_recipe(model_type="mamba2")).stock_config
    assert with_stock_config(load_recipe(model_type="hf:mamba2")).stock_config["model_type"] == "mamba2"
    assert with_stock_config(load_recipe(model_type="qwen3_5")).model_type == "hf:qwen3_5_text"


def test_a_name_in_a_table_holds_no_path_and_never_passes_for_a_type():
    names = [
        "/home/lab/config.json",
        "org/Model-1B",
        "runs/small.json",
        "x/llama",
        "config.json",
        "hf:llama",
        "hf:mamba",
    ]
    assert list(map(public_name, names)) == ["lab", "Model-1B", "small", "llama-config", "config", "llama", "hf:mamba"]


def test_a_name_on_the_hub(distilgpt2):
    assert stock_config(distilgpt2)["n_layer"] == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is damaged"),
        ("{}", "has no model_type"),
        ('{"model_type": "lama"}', "did you mean llama"),
        ('{"model_type": "vit"}', "no causal language model of the type vit"),
        ('{"model_type": "bart"}', "has an encoder"),
        ('{"model_type": "llama", "hidden_size": "wide"}', "hidden_size"),
        ('{"model_type": "statetrack_gru"}', "statetrack's own gru"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        stock_config(str(tmp_path))


def test_a_misspelt_field_is_pointed_out(tmp_path, caplog):
    stock_config(str(write_config(tmp_path, model_type="olmo_hybrid", linear_allow_neg_eigval=False, rope_theta=9.0)))
    assert not caplog.text
    stock_config(str(write_config(tmp_path, model_type="olmo_hybrid", allow_neg_eigval=False)))
    assert "not linear_allow_neg_eigval, which is True" in caplog.text


def test_a_run_resumes_without_its_config_and_refuses_a_changed_one(lab, tmp_path, cli, monkeypatch):
    command = ("train", "--model_type", lab / "config.json", *TINY, "--resume", "--output_dir")
    assert cli(*command, tmp_path / "whole").status == 0
    step = Run.step
    with monkeypatch.context() as patch:
        patch.setattr(Run, "step", lambda run, stop: step(run, run.progress.step == 1))
        assert cli(*command, tmp_path / "stopped").status != 0

    write_config(lab, model_type="bamba", attn_layer_indices=[5], hidden_act="relu")
    assert "stock_config" in cli(*command, tmp_path / "stopped").err
    shutil.rmtree(lab)
    assert cli(*command, tmp_path / "stopped").status == 0
    whole, resumed = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "stopped"))
    assert whole == resumed and "private" not in all_text(tmp_path / "stopped")


def test_a_probe_lists_its_changes_resumes_alone_and_leaves_an_ordinary_model(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "fit", lambda run, until: run.step(stop=False))
    monkeypatch.setattr(rounds, "ending", lambda _: "stalled")
    monkeypatch.setattr(tries, "VALIDATION_TRACES", 4)
    root = tmp_path / "probe"
    results = run_probe(str(lab), root, rungs=["parity"], tries=1, jobs=1)
    assert results["name"] == "lab" and results["stock"]["changes"]["attn_layer_indices"] == [[5], [1]]
    assert "4096 → 32" in (root / "table.md").read_text() and "private" not in all_text(root)

    write_config(lab, model_type="bamba")
    with pytest.raises(InputError, match="config has changed"):
        run_probe(str(lab), root, rungs=["parity"], tries=1, jobs=1)
    shutil.rmtree(lab)
    assert len(run_probe(str(lab), root, rungs=["parity"], tries=2, jobs=1)["rungs"]["parity"]["tries"]) == 2

    code = """
import sys
sys.modules["statetrack"] = None
from transformers import AutoModelForCausalLM, AutoTokenizer
model = AutoModelForCausalLM.from_pretrained(sys.argv[1])
ids = AutoTokenizer.from_pretrained(sys.argv[1])("0 1", return_tensors="pt").input_ids
assert model.generate(ids, max_new_tokens=3).equal(model.generate(ids, max_new_tokens=3, use_cache=False))
"""
    subprocess.run([sys.executable, "-c", code, root / "tries/parity/1"], check=True)


def test_a_study_takes_them_in_its_file_and_by_name_and_resumes_alone(lab, tmp_path, in_process):
    task = {"task": "word_problem", "curriculum": [{"length": 4, "spacing": 1}], "max_train_steps": 1}
    task |= {"recipe": "s3-words", "test_lengths": [4], "test_traces": 4, "validation_traces": 4}
    models = {"mine": {"model_type": str(lab)}, "hf:mamba2": None}
    study = {"models": models, "tasks": {"words": task}, "seeds": [0], "learning_rates": [0.01], "report_length": 4}
    file = tmp_path / "study.yaml"
    file.write_text(json.dumps(study | {"parameters": 20_000}))
    root = tmp_path / "study"
    names = ["mine", "hf:mamba2", str(lab)]
    rows = run_study(file, root, models=names)["rows"]
    assert [row["model"] for row in rows] == ["mine", "hf:mamba2", "lab"] and "private" not in all_text(root)
    assert rows[0]["runs"][0]["parameters"] == pytest.approx(20_000, rel=0.01)

    write_config(lab, model_type="bamba")
    with pytest.raises(InputError, match="stock_config of mine has changed"):
        run_study(file, root)
    shutil.rmtree(lab)
    assert run_study(file, root, models=names)["rows"] == rows
    assert len(in_process) == 2  # "mine" and "lab" are one trial


def test_a_configs_own_code_runs_only_if_it_is_trusted(tmp_path, cli):
    classes = {"AutoConfig": "lab.LabConfig", "AutoModelForCausalLM": "lab.LabForCausalLM"}
    folder = write_config(tmp_path / "private/lab", model_type="lab", auto_map=classes)
    (folder / "lab.py").write_text(CODE.format(mark=str(tmp_path / "ran")))
    for command in (("train", "--model_type", folder, *TINY), ("probe", folder)):
        assert "--trust_remote_code" in cli(*command, "--output_dir", tmp_path / "run").err
    assert not (tmp_path / "ran").exists()

    trusted = cli("train", "--model_type", folder, *TINY, "--output_dir", tmp_path / "run", "--trust_remote_code")
    assert trusted.status == 0 and (tmp_path / "ran").exists()
    shutil.rmtree(folder)
    again = ("train", "--recipe", tmp_path / "run/recipe.yaml", "--output_dir", tmp_path / "again")
    assert "--trust_remote_code" in cli(*again).err
    assert cli(*again, "--trust_remote_code").status == 0
    sweep = ("--lengths", 4, "--test_traces", 4, "--output_file", tmp_path / "sweep.png")
    assert cli("eval", tmp_path / "again", *sweep, "--trust_remote_code").status == 0
