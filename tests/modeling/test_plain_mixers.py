"""Layers as they are written for other benchmarks."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack import check_conformance, register_mixer
from statetrack.modeling import UnsoundMixerError, require_sound
from statetrack.modeling.checks.conformance import CHECKS, small_model
from support.recipes import tiny_recipe_file

IDS = torch.arange(18).view(2, 9)


class Attention(nn.Module):
    def __init__(self, dim, n_heads=4, causal=True, batch_first=True):
        super().__init__()
        self.causal = causal
        self.attention = nn.MultiheadAttention(dim, n_heads, batch_first=batch_first)

    def forward(self, x):
        size = x.shape[1 if self.attention.batch_first else 0]
        mask = torch.ones(size, size, dtype=torch.bool).triu(1) if self.causal else None
        return self.attention(x, x, x, attn_mask=mask, need_weights=False)


class WithTable(nn.Module):
    """Reads the config by other names, has a longest input, and holds its mask as a mere attribute."""

    def __init__(self, config):
        super().__init__()
        self.proj = nn.Linear(config.n_embd, config.d_model)
        self.mask = torch.ones(config.max_seq_len, config.max_seq_len).tril()
        if config.fault == "late_leak":
            self.mask[20, 21] = 1
        if config.fault == "random":
            self.mask = self.mask * torch.rand(())

    def forward(self, x, mask=None):
        return self.mask[: x.shape[1], : x.shape[1]] @ self.proj(x).tanh() / 4


class Growing(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.proj = nn.Linear(d_model, d_model)

    def forward(self, x, state):
        keys = torch.cat([*(state or ()), self.proj(x)], dim=1)
        visible = torch.ones(x.shape[1], keys.shape[1], dtype=torch.bool).tril(keys.shape[1] - x.shape[1])
        return F.scaled_dot_product_attention(x, keys, keys, attn_mask=visible), (keys,)


class StockGRU(nn.GRU):
    def __init__(self, width):
        super().__init__(width, width, batch_first=True)


class Pooled(nn.Module):
    def forward(self, x):
        return x[..., :1].cumsum(1)


@pytest.fixture(scope="module", autouse=True)
def registered():
    register_mixer("plain_attention")(Attention)
    register_mixer("with_table", max_seq_len=80, fault="")(WithTable)
    register_mixer("growing")(Growing)
    register_mixer("stock_gru")(StockGRU)
    register_mixer("pooled")(Pooled)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("plain_attention", {"n_heads": 2, "num_hidden_layers": 1}),
        ("with_table", {}),
        ("hybrid", {"mixers": ["gru", "growing"]}),
    ],
)
def test_a_plain_mixer_conforms(name, settings):
    assert check_conformance(name, **settings) == list(CHECKS)


def test_a_static_cache_and_a_state_that_is_not_batch_first():
    model = small_model("stock_gru")
    options = {"attention_mask": (IDS > 2).long(), "max_new_tokens": 4, "pad_token_id": 0}
    expected = model.generate(IDS, use_cache=False, **options)
    assert torch.equal(model.generate(IDS, cache_implementation="static", **options), expected)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("plain_attention", {"causal": False}, "is not causal"),
        ("plain_attention", {"batch_first": False}, "rows of a batch affect each other"),
        ("with_table", {"fault": "late_leak", "max_seq_len": 64}, "is not causal"),
        ("pooled", {}, r"output has shape \[1, 9, 1\]"),
    ],
)
def test_an_unsound_one_is_refused(name, settings, cause):
    with pytest.raises(UnsoundMixerError, match=cause):
        require_sound(small_model(name, **settings))


def test_a_random_tensor_that_was_not_saved_is_not_drawn_again(tmp_path):
    small_model("with_table", fault="random").save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"attn\.mask is random"):
        AutoModelForCausalLM.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "declared", "expected"),
    [
        ("n", {}, {"n": 8}),
        ("d_model, hidden_dim=5, depth=3, act=None", {}, {"d_model": 8, "hidden_dim": 5, "depth": 3, "act": None}),
        ("input_size, hidden_size, layer_idx=None", {}, {"input_size": 8, "hidden_size": 8, "layer_idx": 1}),
        ("heads, *, dim=512, **others", {"heads": 2}, {"heads": 2, "dim": 8, "others": {}}),
        ("mode='chunk', hidden_size=1024", {}, {"mode": "chunk", "hidden_size": 8}),
    ],
)
def test_what_a_constructor_is_given(arguments, declared, expected):
    code = f"def __init__(self, {arguments}):\n given = dict(locals()); nn.Module.__init__(self); self.given = given"
    exec(code, {"nn": nn}, methods := {"forward": lambda self, x: x})
    register_mixer("constructed", **declared)(type("Constructed", (nn.Module,), methods))
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("statetrack_constructed", hidden_size=8))
    mixer = model.model.layers[1].attn
    assert mixer.given == {"self": mixer} | expected


def test_an_argument_without_a_value_is_named():
    with pytest.raises(TypeError, match=r"needs a value for embed_heads; .*register_mixer\(name, embed_heads="):
        register_mixer("lacking")(type("Lacking", (Pooled,), {"__init__": lambda self, dim, embed_heads: None}))


def test_it_trains_and_is_scored_from_the_command_line(cli, tmp_path):
    recipe = tiny_recipe_file(tmp_path, model={"hidden_size": 8, "num_hidden_layers": 1}, max_train_steps=2)
    options = ["--recipe", recipe, "--model_type", "plain_attention", "--model", "n_heads=2", "--json"]
    run = cli("train", *options, "--output_dir", tmp_path / "run")
    assert run.json["mixer_checks"] == ["causality", "independence", "cache"]
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "run").model.layers[0].attn.attention.num_heads == 2
    (tmp_path / "trace.txt").write_text(">>> a = 1\n>>> a\n1\n")
    assert cli("eval", tmp_path / "run", tmp_path / "trace.txt", "--json").json["reveals"] == 1
