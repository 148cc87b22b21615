"""Whole models and layers against that library's own classes."""

import fla.layers
import fla.models
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.exchange import convert

IDS = torch.arange(11)[None]  # short enough for its recurrent kernels, which take fp32


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def assert_same_logits(ours, theirs, device):
    torch.testing.assert_close(theirs.to(device)(IDS.to(device)).logits.cpu(), ours(IDS).logits, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["deltanet", "gated_deltanet", "deltaproduct", "gated_deltaproduct"])
def test_to_fla(tmp_path, device, name):
    ours = small_model(name, num_heads=2, head_dim=8, expand_v=2.0, tie_word_embeddings=name == "deltanet")
    ours.save_pretrained(tmp_path / "ours")
    convert(tmp_path / "ours", tmp_path / "fla", to="fla")
    theirs, report = AutoModelForCausalLM.from_pretrained(tmp_path / "fla", output_loading_info=True)
    assert type(theirs).__module__.startswith("fla.") and not any(report.values())
    assert_same_logits(ours, theirs, device)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("delta_net", {}),
        ("gated_deltanet", {"head_dim": 8}),
        ("gated_deltaproduct", {"head_dim": 8}),
        ("gated_deltaproduct", {"head_dim": 8, "num_householder": 3, "use_forget_gate": True, "use_short_conv": False}),
    ],
)
def test_from_fla_at_its_defaults(tmp_path, device, kind, settings):
    sizes = {"vocab_size": 23, "hidden_size": 16, "num_heads": 2, "num_hidden_layers": 1, "initializer_range": 0.3}
    theirs = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes, **settings)).eval()
    theirs.save_pretrained(tmp_path / "fla")
    convert(tmp_path / "fla", tmp_path / "ours", to="statetrack")
    assert_same_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "ours"), theirs, device)


@pytest.mark.parametrize("bounded", [False, True])
def test_kda(device, bounded):
    ours = small_model("kda", num_heads=2, head_dim=16, bounded_gate=bounded).model.layers[0].attn
    options = {"allow_neg_eigval": True, "lower_bound": -5.0 if bounded else None}
    theirs = fla.layers.KimiDeltaAttention(hidden_size=24, num_heads=2, head_dim=16, **options)
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(1, 11, 24)
    torch.testing.assert_close(theirs.eval().to(device)(x.to(device))[0].cpu(), ours(x, None)[0], rtol=0, atol=1e-4)


def test_gla(device):
    ours, theirs = small_model("gla").model.layers[0].attn, fla.layers.GatedLinearAttention(hidden_size=24)
    theirs.load_state_dict({name.replace("o_norm", "g_norm_swish_gate"): x for name, x in ours.state_dict().items()})
    x = torch.randn(1, 11, 24)
    torch.testing.assert_close(theirs.eval().to(device)(x.to(device))[0].cpu(), ours(x, None)[0], rtol=0, atol=1e-4)


@pytest.mark.parametrize("depth", [0, 1])
def test_rwkv7(device, depth):
    ours = small_model("rwkv7", hidden_size=32, num_heads=2).model.layers[depth].attn
    theirs = fla.layers.RWKV7Attention(hidden_size=32, head_dim=16, layer_idx=depth, num_hidden_layers=2)
    weights = {name.replace("_lora.", "_lora.lora."): x for name, x in ours.state_dict().items()}
    weights |= {f"x_{branch}": x[None, None] for branch, x in zip("rwkvag", weights["blend"], strict=True)}
    del weights["blend"]
    theirs.load_state_dict(weights | {"r_k": weights["r_k"].view(2, 16)})

    x, v_first = torch.randn(2, 1, 11, 32)
    y, _, _, passed = theirs.eval().to(device)(x.to(device), v_first=v_first.to(device))
    expected = ours(torch.cat([x, v_first], dim=-1) if depth else x, None)[0]
    torch.testing.assert_close(torch.cat([y, passed], dim=-1).cpu(), expected, rtol=0, atol=1e-4)
