import json
import shutil

import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

from statetrack.errors import InputError
from statetrack.eval import load_model
from support.hub import Hub, Repo


def drop_a_weight(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["lm_head.weight"]
    save_file(tensors, folder / "model.safetensors")


def from_the_future(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 2}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_a_weight, "lacks 1 weight, such as lm_head.weight"),
        (from_the_future, "upgrade statetrack"),
        (lambda folder: (folder / "config.json").unlink(), "not a model"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"x"), "cannot load"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
    ],
)
def test_a_damaged_model_is_refused(quickstart, tmp_path, damage, message):
    folder = shutil.copytree(quickstart.model, tmp_path / "model")
    damage(folder)
    with pytest.raises(InputError, match=message):
        load_model(folder)


def test_a_hub_model_with_only_pickled_weights_is_refused_and_nothing_is_sent(monkeypatch, tmp_path):
    hub = Hub()
    config = AutoConfig.for_model("gpt2", n_embd=4, n_layer=1, n_head=1).to_json_string().encode()
    hub.repos["model", "org/old"] = Repo(False, {"config.json": config, "pytorch_model.bin": b""})
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    requests = []
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", lambda *given, **_: requests.append(given))
    with pytest.raises(InputError, match=r"model\.safetensors"):
        load_model("org/old")
    hub.shutdown()
    hub.server_close()
    assert not requests
