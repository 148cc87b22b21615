import runpy
import subprocess
import sys
import tomllib

import pytest
import torch
from transformers import AutoModelForCausalLM

from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.bundle import OLDEST_TRANSFORMERS
from statetrack.modeling.checks.conformance import small_model
from support.paths import ROOT

WITHOUT_STATETRACK = """
import pathlib, shutil, sys
sys.modules["statetrack"] = None  # any import of it now fails
import torch
from transformers import AutoModelForCausalLM

for folder in sorted(pathlib.Path(sys.argv[1]).glob("*/saved")):
    ids, logits, generated = torch.load(folder.parent / "expected.pt")
    for source, target in [(folder, folder.with_name("again")), (folder.with_name("again"), folder.with_name("third"))]:
        model = AutoModelForCausalLM.from_pretrained(source, trust_remote_code=True)
        torch.testing.assert_close(model(ids).logits, logits, rtol=0, atol=1e-4)
        assert torch.equal(model.generate(ids, max_new_tokens=3), generated)
        for rnn in (module for module in model.modules() if isinstance(module, torch.nn.RNNBase)):  # as cuDNN does
            torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(rnn.parameters()), rnn.parameters())
        weights = model.model.layers.state_dict()
        assert len({weight.untyped_storage().data_ptr() for weight in weights.values()}) == len(weights)
        model.save_pretrained(target)
        assert sorted(file.name for file in target.iterdir()) == sorted(file.name for file in source.iterdir())
    print(folder.parent.name)
"""


def test_every_architecture_loads_and_saves_without_the_package(tmp_path):
    for name in BUILT_IN:
        model, ids = small_model(name), torch.randint(23, (2, 9))
        model.save_pretrained(tmp_path / name / "saved")
        torch.save((ids, model(ids).logits, model.generate(ids, max_new_tokens=3)), tmp_path / name / "expected.pt")
    run = subprocess.run([sys.executable, "-c", WITHOUT_STATETRACK, tmp_path], capture_output=True, text=True)
    assert run.stdout.split() == sorted(BUILT_IN), run.stderr


def test_with_the_package_the_flag_gives_the_packages_class(tmp_path):
    model = small_model("deltaproduct", backend="native")
    model.save_pretrained(tmp_path)
    assert type(AutoModelForCausalLM.from_pretrained(tmp_path, trust_remote_code=True)) is type(model)


def test_too_old_a_transformers_is_named(tmp_path, monkeypatch):
    needed = f"transformers>={OLDEST_TRANSFORMERS}"
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert any(dependency.startswith(f"{needed},") for dependency in dependencies)
    small_model("gru").save_pretrained(tmp_path)
    monkeypatch.setattr(sys.modules["transformers"], "__version__", "5.22.0")
    with pytest.raises(ImportError, match=f"needs {needed}, not 5.22.0"):
        runpy.run_path(str(tmp_path / "modeling_statetrack.py"))


def test_no_file_has_a_name_that_a_user_might(tmp_path):
    small_model("hybrid").save_pretrained(tmp_path)
    assert {"statetrack" in file.name for file in tmp_path.glob("*.py")} == {True}
