"""The registry of architectures, and a user's own mixer."""

import inspect
import pickle
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from transformers import AutoModelForCausalLM, GPT2Config

from statetrack import check_conformance, modeling, register_mixer
from statetrack.modeling import users_mixers
from statetrack.modeling.architectures import ARCHITECTURES, BUILT_IN
from statetrack.modeling.checks.conformance import CHECKS, small_model
from statetrack.modeling.mixers.table import MIXERS
from support.paths import ROOT
from support.recipes import tiny_recipe_file

EXAMPLE = ROOT / "examples/min_gru.py"


def test_the_example_trains_saves_and_loads_from_the_command_line(cli, tmp_path):
    options = ["--recipe", tiny_recipe_file(tmp_path), "--model_type", "min_gru", "--model", "expand=3", "--json"]
    run = cli("train", "--plugin", EXAMPLE, "--output_dir", tmp_path / "run", *options)
    assert run.json["recipe"]["model"] == {"hidden_size": 16, "num_hidden_layers": 1, "expand": 3}
    assert "trust_remote_code" not in (tmp_path / "run/README.md").read_text()
    (tmp_path / "trace.txt").write_text(">>> a = 1\n>>> a\n1\n")
    assert cli("eval", tmp_path / "run", tmp_path / "trace.txt", "--plugin", EXAMPLE, "--json").json["reveals"] == 1
    assert (
        check_conformance("min_gru") == check_conformance("hybrid", mixers=["min_gru", "transformer"]) == list(CHECKS)
    )


def test_the_card_of_a_hybrid_with_a_users_mixer_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/mixer.py").write_text(EXAMPLE.read_text())
    model = ["--model_type", "hybrid", "--model", "mixers=[min_gru, gru]", "num_hidden_layers=2"]
    run = cli(
        "train", "--plugin", "mine/mixer.py", "--recipe", tiny_recipe_file(tmp_path), "--output_dir", "run", *model
    )
    assert run.status == 0, run.err
    card = Path("run/README.md").read_text()
    assert str(tmp_path) not in card and "mine/" not in card

    Path("mine/mixer.py").rename("mixer.py")
    del MIXERS["min_gru"], ARCHITECTURES["min_gru"]
    variables = {}
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], variables)
    assert users_mixers(variables["model"].config) == ["min_gru"]


def test_the_docs_list_every_check():
    table = (ROOT / "docs/own-mixer.md").read_text().partition("## The conformance checks")[2]
    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == list(CHECKS)


def test_the_docs_show_the_example():
    assert EXAMPLE.read_text().partition('"""\n\n')[2] in (ROOT / "docs/own-mixer.md").read_text()


@pytest.mark.parametrize(("source", "cause"), [("x = 1\nx / 0\n", "line 2: ZeroDivisionError"), ("", "registers no")])
def test_a_bad_mixer_file(cli, tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(source)
    run = cli("train", "--plugin", tmp_path / "mine.py", "--output_dir", tmp_path / "run")
    assert run.status == 1 and cause in run.err


class RunningSum(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.fault, self.proj = config.fault, nn.Linear(config.hidden_size, config.hidden_size)
        self.register_buffer("scale", torch.tensor(0.3), persistent=False)
        self.unsaved = torch.randn(()).item() if self.fault == "saving" and not self.scale.is_meta else 0.0

    def forward(self, x, state):
        start = state[0] if state and self.fault != "cache" else 0
        total = start + (self.scale * self.proj(x)).cumsum(1)
        y = {
            "causality": lambda: total + x.mean(1, keepdim=True),
            "padding": lambda: total + (0 if state else 1) * (torch.arange(x.shape[1]) == 0).unsqueeze(1),
            "module_calls": lambda: total + x @ self.proj.weight,
            "extreme_gates": lambda: 1 / (1 + total.exp()),
        }.get(self.fault, lambda: total + self.unsaved)()
        return y, (total[:, -1:],)


def test_a_sound_mixer_passes():
    register_mixer("running_sum", fault="")(RunningSum)
    assert check_conformance("running_sum") == list(CHECKS)


@pytest.mark.parametrize("fault", ["causality", "cache", "padding", "saving", "extreme_gates", "module_calls"])
def test_each_fault_is_caught(fault):
    register_mixer("running_sum", fault="")(RunningSum)
    with pytest.raises(AssertionError, match=f"\n{fault}: AssertionError"):
        check_conformance("running_sum", fault=fault)


class FromLearntStart(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.keeps_offset, self.start = config.keeps_offset, nn.Parameter(torch.ones(config.hidden_size))

    def forward(self, x, state):
        offset = self.start if self.keeps_offset else 0
        h = self.start if state is None else state[0] + offset
        outputs = []
        for token in x.unbind(1):
            h = h.lerp(token, 0.2)
            outputs.append(h)
        return torch.stack(outputs, dim=1), (h - offset,)


def test_a_learnt_start_is_kept_as_an_offset():
    register_mixer("learnt_start", keeps_offset=True)(FromLearntStart)
    assert check_conformance("learnt_start") == list(CHECKS)
    with pytest.raises(AssertionError, match="start_state: AssertionError: a state of zeros must act as the start"):
        check_conformance("learnt_start", keeps_offset=False)


def test_a_hybrid_with_a_users_mixer_carries_no_code(tmp_path, monkeypatch):
    register_mixer("running_sum", fault="")(RunningSum)
    model, ids = small_model("hybrid", mixers=["running_sum", "gru", "running_sum"]), torch.arange(9)[None]
    assert users_mixers(model.config) == ["running_sum"]
    assert users_mixers(small_model("hybrid").config) == users_mixers(GPT2Config()) == []
    model.save_pretrained(tmp_path)
    assert not list(tmp_path.glob("*.py"))
    for trust in (False, True):
        loaded = AutoModelForCausalLM.from_pretrained(tmp_path, trust_remote_code=trust)
        torch.testing.assert_close(loaded(ids).logits, model(ids).logits)
    monkeypatch.delitem(MIXERS, "running_sum")
    with pytest.raises(ValueError, match="running_sum is your own, first import the file"):
        AutoModelForCausalLM.from_pretrained(tmp_path)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_editor_can_find_each_class(name):
    lm = ARCHITECTURES[name]
    for public in (lm, lm.backbone_class, lm.config_class):
        assert getattr(modeling, public.__name__) is public and public.__doc__
        definition = rf"^(class |\w+, )?{public.__name__}\b"
        assert re.search(definition, Path(inspect.getfile(public)).read_text(), re.MULTILINE)
        assert pickle.loads(pickle.dumps(public)) is public


@pytest.mark.parametrize(
    ("name", "settings"), [("deltanet", {}), ("My Mixer", {}), ("mine", {"hidden_size": 3}), ("mine", {"sizes": [1]})]
)
def test_a_bad_registration(name, settings):
    with pytest.raises(ValueError, match="must"):
        register_mixer(name, **settings)
