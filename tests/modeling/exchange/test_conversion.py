"""tests/with_fla checks the other side against the classes of flash-linear-attention."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from statetrack.dataset_scripts import build_tokenizer
from statetrack.errors import InputError
from statetrack.eval import load_model
from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.exchange import convert

IDS = torch.arange(140).remainder(23).view(2, 70)
ODD = {"head_dim": 5, "expand_v": 1.4, "conv_size": 1, "allow_neg_eigval": False, "tie_word_embeddings": True}


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize("settings", [{}, ODD, {"use_short_conv": False, "use_output_gate": False}], ids=str)
@pytest.mark.parametrize("name", ["deltanet", "gated_deltanet", "deltaproduct", "gated_deltaproduct"])
def test_to_fla_and_back(tmp_path, name, settings):
    model = small_model(name, **settings)
    model.save_pretrained(tmp_path / "ours", max_shard_size="20KB")
    convert(tmp_path / "ours", tmp_path / "fla", to="fla")
    assert convert(tmp_path / "fla", tmp_path / "back", to="statetrack")["model_type"] == model.config.model_type
    assert torch.equal(AutoModelForCausalLM.from_pretrained(tmp_path / "back")(IDS).logits, model(IDS).logits)


@pytest.mark.parametrize("settings", [{}, ODD, {"use_short_conv": False, "hidden_size": 25, "head_dim": 4}], ids=str)
@pytest.mark.parametrize("name", ["deltanet", "gated_deltanet"])
def test_the_stock_export(tmp_path, name, settings):
    model = small_model(name, **settings)
    model.save_pretrained(tmp_path / "ours")
    files = convert(tmp_path / "ours", tmp_path / "stock", to="olmo_hybrid")["files"]
    stock = AutoModelForCausalLM.from_pretrained(tmp_path / "stock")
    assert type(stock).__module__.startswith("transformers.") and not any(file.endswith(".py") for file in files)
    torch.testing.assert_close(stock(IDS).logits, model(IDS).logits, rtol=0, atol=1e-4)
    assert torch.equal(*(each.generate(IDS[:, :5], max_new_tokens=5) for each in (stock, model)))


@pytest.mark.parametrize("name", BUILT_IN)
def test_our_own_format_is_read_whole(tmp_path, name):
    model = small_model(name)
    model.save_pretrained(tmp_path / "ours")
    convert(tmp_path / "ours", tmp_path / "copy", to="statetrack")
    torch.testing.assert_close(
        AutoModelForCausalLM.from_pretrained(tmp_path / "copy").state_dict(), model.state_dict(), rtol=0, atol=0
    )


def test_sizes_survive_the_rounding_down_of_fla(tmp_path):
    small_model("deltanet", hidden_size=49, num_heads=2, head_dim=8).save_pretrained(tmp_path / "ours")
    convert(tmp_path / "ours", tmp_path / "fla", to="fla")
    config = json.loads((tmp_path / "fla/config.json").read_text())
    assert int(49 * config["expand_k"]) == int(49 * config["expand_v"]) == 16


def test_a_path_is_never_a_pattern(tmp_path):
    small_model("gated_deltanet").save_pretrained(tmp_path / "m1")
    small_model("deltanet").save_pretrained(tmp_path / "m[1]", max_shard_size="20KB")
    build_tokenizer().save_pretrained(tmp_path / "m[1]")
    result = convert(tmp_path / "m[1]", tmp_path / "[2026] m*", to="fla")
    assert result["model_type"] == "delta_net" and "tokenizer.json" in result["files"]


def test_the_tokenizer_and_the_training_form_go_along(tmp_path, cli):
    form = {"variables": 3, "swaps": True, "permutations": False, "digits": 1}
    small_model("deltanet", vocab_size=264, trained_on=form).save_pretrained(tmp_path / "ours")
    build_tokenizer().save_pretrained(tmp_path / "ours")
    assert cli("convert", tmp_path / "ours", tmp_path / "fla", "--to", "fla").status == 0
    assert cli("convert", tmp_path / "fla", tmp_path / "stock", "--to", "olmo_hybrid").status == 0
    model, tokenizer = load_model(tmp_path / "stock")
    assert model.config.trained_on == form
    assert tokenizer(">>> a, b = b, a").input_ids == build_tokenizer()(">>> a, b = b, a").input_ids


@pytest.mark.parametrize(
    ("name", "settings", "to", "option"),
    [
        ("kda", {}, "fla", "model_type"),
        ("deltanet", {"use_silu": False}, "fla", "use_silu"),
        ("deltaproduct", {}, "olmo_hybrid", "model_type"),
        ("deltanet", {"use_silu": False}, "olmo_hybrid", "use_silu"),
        ("deltanet", {"use_output_gate": False}, "olmo_hybrid", "use_output_gate"),
        ("deltanet", {"norm_eps": 1e-6}, "olmo_hybrid", "norm_eps"),
    ],
)
def test_an_option_that_the_target_lacks_is_named(tmp_path, name, settings, to, option):
    small_model(name, **settings).save_pretrained(tmp_path / "ours")
    with pytest.raises(InputError, match=f"{option} is .* which {to} cannot express"):
        convert(tmp_path / "ours", tmp_path / "target", to=to)
    assert not (tmp_path / "target").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"attn": {"layers": [0]}}, "attn is"),
        ({"qk_activation": "relu"}, "qk_activation is"),
        ({"qk_norm": "sum"}, "qk_norm is"),
        ({"use_beta": False}, "use_beta is"),
        ({"num_v_heads": 8}, "num_v_heads is"),
        ({"num_heads": "4"}, "makes no sense"),
        ({"num_hidden_layers": 10**6}, "num_hidden_layers"),
        ({"vocab_size": 10**12}, "vocab_size|lm_head.weight is"),
        ({"model_type": "gla"}, "can be converted"),
        ({"use_gate": False}, "g_proj.weight is .* should be absent"),
        ({"intermediate_size": None}, r"should be \[24, 256\]"),
    ],
)
def test_a_checkpoint_of_fla_that_we_cannot_run(tmp_path, changes, cause):
    small_model("deltanet").save_pretrained(tmp_path / "ours")
    convert(tmp_path / "ours", tmp_path / "fla", to="fla")
    edit_config(tmp_path / "fla", **changes)
    with pytest.raises(InputError, match=cause):
        convert(tmp_path / "fla", tmp_path / "back", to="statetrack")


def test_nothing_is_overwritten_unasked(tmp_path):
    small_model("deltanet").save_pretrained(tmp_path / "ours")
    convert(tmp_path / "ours", tmp_path / "fla", to="fla")
    with pytest.raises(InputError, match="not empty"):
        convert(tmp_path / "ours", tmp_path / "fla", to="olmo_hybrid")
    with pytest.raises(InputError, match="cannot be the target"):
        convert(tmp_path / "ours", tmp_path / "ours", to="fla", overwrite=True)
    assert convert(tmp_path / "ours", tmp_path / "fla", to="olmo_hybrid", overwrite=True)["model_type"] == "olmo_hybrid"
