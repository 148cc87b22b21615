import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from statetrack.errors import InputError
from statetrack.eval import load_model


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


def test_an_adapter_is_merged_into_its_base(quickstart, tmp_path):
    base, tokenizer = load_model(quickstart.model)
    adapted = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    ids = tokenizer(">>> a = 1\n", return_tensors="pt").input_ids
    loaded = load_model(tmp_path)[0]
    torch.testing.assert_close(loaded(ids).logits, adapted(ids).logits, atol=1e-3, rtol=0)
    assert (loaded(ids).logits - load_model(quickstart.model)[0](ids).logits).abs().max() > 0.1

    tensors = load_file(tmp_path / "adapter_model.safetensors")
    tensors.popitem()
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    with pytest.raises(InputError, match="missing adapter keys"):
        load_model(tmp_path)
