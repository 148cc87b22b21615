"""Each test rewrites one of today's checkpoints as an earlier version of flash-linear-attention would have saved it."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from statetrack.errors import InputError
from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.exchange import convert
from statetrack.modeling.exchange.fla_format import from_fla

IDS = torch.arange(23)[None]
LAYER = "model.layers.1."


class Checkpoint:
    """A small model in fla's format, whose config and weights a test may edit before it converts them."""

    def __init__(self, folder, name, **settings):
        self.folder, self.model = folder, small_model(name, **settings)
        self.model.save_pretrained(folder / "ours")
        convert(folder / "ours", folder / "fla", to="fla")
        self.config = json.loads((folder / "fla/config.json").read_text())
        self.weights = {name: x.clone() for name, x in load_file(folder / "fla/model.safetensors").items()}

    def named(self, ending):
        names = [name for name in self.weights if name.endswith(ending)]
        assert names
        return names

    def rename(self, old, new):
        for name in self.named(old):
            self.weights[name.replace(old, new)] = self.weights.pop(name)

    def fuse_mlp(self):
        for up in self.named("up_proj.weight"):
            gate = up.replace("up_proj", "gate_proj")
            self.weights[gate] = torch.cat([self.weights[gate], self.weights.pop(up)])

    def put_norms_first(self):
        self.config["norm_first"] = True
        self.rename("attn_norm.weight", "attn.norm.weight")
        self.rename("mlp_norm.weight", "mlp.norm.weight")

    def split_steps(self):
        for module in ("k_proj", "v_proj", "b_proj", "k_conv1d", "v_conv1d"):
            for name in self.named(f"{module}.weight"):
                for step, rows in enumerate(self.weights.pop(name).chunk(self.config["num_householder"])):
                    self.weights[name.replace(module, f"{module}s.{step}")] = rows.clone()

    def convert(self):
        (self.folder / "fla/config.json").write_text(json.dumps(self.config))
        save_file(self.weights, self.folder / "fla/model.safetensors")
        convert(self.folder / "fla", self.folder / "back", to="statetrack")
        return AutoModelForCausalLM.from_pretrained(self.folder / "back")

    def assert_converts(self):
        assert torch.equal(self.convert()(IDS).logits, self.model(IDS).logits)

    def assert_refused(self, cause):
        with pytest.raises(InputError, match=cause):
            self.convert()
        assert not (self.folder / "back").exists()


@pytest.mark.parametrize(
    ("kind", "name", "layers", "heads", "keys", "values", "output_gate"),
    [
        ("delta_net", "deltanet", 24, 16, 128, 128, False),
        ("gated_deltanet", "gated_deltanet", 21, 6, 256, 512, True),
        ("gated_deltaproduct", "deltaproduct", 21, 6, 256, 512, True),
    ],
)
def test_a_missing_key_means_the_default_of_fla(kind, name, layers, heads, keys, values, output_gate):
    config = from_fla({"model_type": kind})
    assert (config.short_name(), config.num_hidden_layers, config.use_output_gate) == (name, layers, output_gate)
    assert (config.num_heads, config.key_size, config.value_size) == (heads, keys, values)
    assert (config.vocab_size, config.hidden_size, config.mlp_size) == (32_000, 2048, 5632)
    assert (config.norm_eps, config.bos_token_id, config.eos_token_id) == (1e-6, 1, 2)
    assert not config.allow_neg_eigval and getattr(config, "num_householder", 1) == 1


@pytest.mark.parametrize("output_gate", [False, True])
@pytest.mark.parametrize("name", ["deltaproduct", "gated_deltaproduct"])
def test_older_spellings_and_a_module_for_each_step(tmp_path, name, output_gate):
    # With more than ten steps, the order of their names is not theirs.
    older = Checkpoint(tmp_path, name, num_householder=11, use_output_gate=output_gate)
    older.config["model_type"] = "gated_delta_product"
    older.config["use_gate"] = older.config.pop("use_output_gate")
    older.config["use_decay_gate"] = older.config.pop("use_forget_gate")
    older.split_steps()
    older.assert_converts()


def test_todays_spelling_wins(tmp_path):
    checkpoint = Checkpoint(tmp_path, "gated_deltaproduct")
    checkpoint.config |= {"use_gate": False, "use_decay_gate": False}
    checkpoint.assert_converts()


def test_only_the_first_convolution_of_q_counts(tmp_path):
    older = Checkpoint(tmp_path, "deltaproduct")
    older.split_steps()
    older.rename("q_conv1d.weight", "q_conv1ds.0.weight")
    for name in older.named("q_conv1ds.0.weight"):
        older.weights[name.replace("s.0.weight", "s.1.weight")] = torch.randn_like(older.weights[name])
    older.assert_converts()


@pytest.mark.parametrize(("step", "cause"), [(1, "k_proj.weight is"), (0, "k_proj.weight is absent")])
def test_a_missing_step_is_refused(tmp_path, step, cause):
    older = Checkpoint(tmp_path, "deltaproduct", num_householder=3)
    older.split_steps()
    del older.weights[f"{LAYER}attn.k_projs.{step}.weight"]
    older.assert_refused(cause)


def test_a_fused_mlp_and_a_weight_that_was_never_read(tmp_path):
    older = Checkpoint(tmp_path, "gated_deltanet")
    older.fuse_mlp()
    older.weights[f"{LAYER}attn.D"] = torch.ones(4)
    older.config["norm_first"] = False
    older.assert_converts()


def test_deltanet_once_had_no_silu_without_its_convolution(tmp_path):
    older = Checkpoint(tmp_path, "deltanet", use_short_conv=False)
    older.fuse_mlp()
    older.assert_refused("older layout.*use_short_conv")


@pytest.mark.parametrize(("norm_eps", "keys"), [(1e-6, {}), (1e-5, {"attn": None})])
def test_norm_first(tmp_path, norm_eps, keys):
    older = Checkpoint(tmp_path, "deltanet", norm_eps=norm_eps)
    older.fuse_mlp()
    older.put_norms_first()
    older.config |= keys
    older.assert_converts()


def test_norm_first_with_two_epsilons_is_refused(tmp_path):
    older = Checkpoint(tmp_path, "deltanet", norm_eps=1e-6)
    older.put_norms_first()
    older.config["attn"] = None
    older.assert_refused("older layout.*norm_first.*epsilon")


def test_norm_first_without_the_mixers_norm_is_refused(tmp_path):
    older = Checkpoint(tmp_path, "gated_deltanet")
    older.put_norms_first()
    for name in older.named("attn.norm.weight"):
        del older.weights[name]
    older.assert_refused("older layout.*norm_first.*no norm")


@pytest.mark.parametrize("norm_eps", [1e-5, 1e-6])
def test_the_first_name_of_the_output_norm(tmp_path, norm_eps):
    older = Checkpoint(tmp_path, "deltanet", norm_eps=norm_eps)
    older.rename("o_norm.weight", "norm.weight")
    older.config["rms_norm_eps"] = older.config.pop("norm_eps")
    if norm_eps == 1e-5:
        older.assert_converts()
    else:
        older.assert_refused("older layout.*attn.norm has an epsilon")


@pytest.mark.parametrize(
    ("option", "value"), [("share_conv_kernel", True), ("use_rope", True), ("feature_map", "identity")]
)
def test_an_option_that_is_gone_is_refused_by_name(tmp_path, option, value):
    older = Checkpoint(tmp_path, "deltanet")
    older.config[option] = value
    older.assert_refused(f"older layout.*{option} is")


def test_a_shared_convolution_is_refused_though_the_config_is_silent(tmp_path):
    older = Checkpoint(tmp_path, "deltanet")
    older.rename("q_conv1d.weight", "h_conv1d.weight")
    older.assert_refused("older layout.*share_conv_kernel")


def test_a_weight_under_both_of_its_names_is_refused(tmp_path):
    older = Checkpoint(tmp_path, "deltaproduct", num_householder=1)
    older.weights[f"{LAYER}attn.k_projs.0.weight"] = torch.randn(24, 24)
    older.assert_refused("k_projs.0.weight is .* should be absent")


def test_a_tied_matrix_may_be_saved_as_the_head(tmp_path):
    checkpoint = Checkpoint(tmp_path, "deltanet", tie_word_embeddings=True)
    checkpoint.rename("model.embeddings.weight", "lm_head.weight")
    checkpoint.assert_converts()


def test_a_head_of_its_own_is_not_dropped(tmp_path):
    checkpoint = Checkpoint(tmp_path, "deltanet")
    checkpoint.config["tie_word_embeddings"] = True
    checkpoint.assert_refused("lm_head.weight differs")


def test_weights_in_half_precision_are_widened_and_quantised_ones_refused(tmp_path):
    checkpoint = Checkpoint(tmp_path, "deltanet")
    head = checkpoint.weights["lm_head.weight"]
    checkpoint.weights["lm_head.weight"] = head.to(torch.int8)
    checkpoint.assert_refused("lm_head.weight is of type torch.int8")
    checkpoint.weights = {name: x.bfloat16() for name, x in (checkpoint.weights | {"lm_head.weight": head}).items()}
    converted = checkpoint.convert().lm_head.weight
    assert converted.dtype == torch.float32 and torch.equal(converted, head.bfloat16().float())


@pytest.mark.parametrize(
    ("name", "removed", "added", "said"),
    [
        ("gated_deltaproduct", "", {"fuse_norm": True, "use_gate": True}, None),
        ("gated_deltaproduct", "allow_neg_eigval", {}, "no allow_neg_eigval, so it is False"),
        ("gated_deltanet", "norm_eps", {}, "no norm_eps, so it is 1e-06"),
        ("gated_deltanet", "", {"negative_eigenvalues": True}, "change nothing: 'negative_eigenvalues'"),
        ("deltanet", "", {}, "allow_neg_eigval takes effect"),
    ],
)
def test_a_choice_that_the_checkpoint_leaves_open_is_said(cli, tmp_path, name, removed, added, said):
    config = Checkpoint(tmp_path, name).config | added
    config.pop(removed, None)
    (tmp_path / "fla/config.json").write_text(json.dumps(config))
    run = cli("convert", tmp_path / "fla", tmp_path / "back", "--to", "statetrack", "--json")
    assert [said in sentence and sentence in run.err for sentence in run.json["assumed"]] == [True] * bool(said)
