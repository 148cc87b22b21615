"""Stock models of transformers on the native kernels, against the same models as they come."""

import copy
import dataclasses
import inspect
import pickle
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers
from transformers import CONFIG_MAPPING, AutoModel, AutoModelForCausalLM, DynamicCache

from statetrack import use_native_kernels
from statetrack.dataset_scripts import TraceSettings, build_tokenizer, generate_trace
from statetrack.eval import score
from statetrack.modeling.fast_paths.stock import StandIn
from statetrack.modeling.fast_paths.stock_functions import FUNCTIONS
from statetrack.modeling.fast_paths.switch import fast_paths
from statetrack.modeling.kernels.native import operators
from statetrack.train import load_recipe
from statetrack.train.loop.run import open_run

# A config takes those of these that it has. No size fills a vector, and groups of heads share keys.
SIZES = {
    "vocab_size": 29, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "hidden_size": 24,
    "num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"],
    "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8,
    "kv_lora_rank": 6, "q_lora_rank": 6, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 6,
    "intermediate_size": 12, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 6,
    "shared_intermediate_size": 6, "num_experts": 2, "num_local_experts": 2, "n_routed_experts": 2,
    "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1, "hc_lowrank": 4,
    "linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 7, "linear_value_head_dim": 11,
    "linear_num_heads": 3, "linear_head_dim": 7, "linear_conv_kernel_dim": 3,
    "state_size": 5, "mamba_d_state": 5, "ssm_state_size": 5, "num_heads": 6, "mamba_n_heads": 6, "mamba_num_heads": 6,
    "n_mamba_heads": 6, "mamba_head_dim": 7, "mamba_d_ssm": 42, "n_groups": 2, "mamba_n_groups": 2, "mamba_ngroups": 2,
    "chunk_size": 16, "mamba_chunk_size": 16, "time_step_limit": (0.01, 0.05),
    "attn_layer_period": 2, "attn_layer_offset": 1, "attn_layer_indices": [1],
}  # fmt: skip
INDEXER = {
    "indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 8, "indexer_budget": 128,
    "indexer_compress_ratio": 4,
}  # fmt: skip
SHARED_BLOCK = {"num_hidden_layers": 3, "layers_block_type": ["linear_attention", "hybrid", "hybrid"]}
TYPES = {
    "olmo_hybrid": {}, "qwen3_next": {}, "qwen3_5_text": {}, "qwen3_5_moe_text": {}, "lara_mini": {},
    "qwen4_text": INDEXER, "qwen4_moe_text": INDEXER, "qwen4_exp_text": INDEXER,
    "kimi_linear": {}, "bailing_hybrid": {}, "glm5_next_text": {"qk_rope_head_dim": 0, "index_n_heads": 2},
    "mamba": {}, "falcon_mamba": {}, "jamba": {}, "zamba": SHARED_BLOCK,
    "mamba2": {}, "bamba": {}, "granitemoehybrid": {}, "falcon_h1": {}, "zamba2": SHARED_BLOCK,
    "nemotron_h": {"layers_block_type": ["linear_attention", "full_attention"]},
}  # fmt: skip
ONE_OF_EACH = ["olmo_hybrid", "kimi_linear", "mamba", "mamba2"]
RECURRENCES = {"delta_rule", "selective_scan"}
IDS = torch.randint(3, 29, (3, 67), generator=torch.Generator().manual_seed(0))
SHORT = IDS[:, :9]


def build(model_type, **changes):
    kind = CONFIG_MAPPING[model_type]
    sizes = {field.name: SIZES[field.name] for field in dataclasses.fields(kind) if field.name in SIZES}
    config = kind(**sizes | TYPES.get(model_type, {}) | changes)
    model = (AutoModel if model_type == "glm5_next_text" else AutoModelForCausalLM).from_config(config)  # it has no LM
    with torch.no_grad():  # as they start, biases are zero and recurrences add almost nothing
        for weight in model.parameters():
            weight.add_(0.2 * torch.randn_like(weight))
    return model.eval()


def pair(model_type, **changes):
    stock = build(model_type, **changes)
    return stock, use_native_kernels(copy.deepcopy(stock))


@pytest.fixture
def ran(monkeypatch):
    """Counts the calls into C++, by the kernel's name."""
    counts = Counter()
    call = operators.call

    def counted(name, *args, **kwargs):
        counts[name.removesuffix("_forward")] += 1
        call(name, *args, **kwargs)

    monkeypatch.setattr(operators, "call", counted)
    return counts


@pytest.fixture
def fell_back(monkeypatch, ran):
    """The names of the arguments of each call that reached a stand-in, and no kernel."""
    calls = []
    call = StandIn.__call__

    def watched(self, *args, **kwargs):
        before = ran.total()
        result = call(self, *args, **kwargs)
        if ran.total() == before:
            calls.append(list(kwargs))
        return result

    monkeypatch.setattr(StandIn, "__call__", watched)
    return calls


def with_gradients(model, output):
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    names, parameters = zip(*model.named_parameters(), strict=True)
    gradients = torch.autograd.grad((output * weights).sum(), parameters, materialize_grads=True)
    return {"output": output, **dict(zip(names, gradients, strict=True))}


def assert_same(found, expected):
    """Each tensor is held to its own scale, so that a small gradient cannot hide."""
    for name, tensor in expected.items():
        tolerance = 2e-5 if name == "output" else 1e-4
        assert (found[name] - tensor).norm() <= tolerance * tensor.norm(), name


def padded(model):
    mask = torch.ones_like(IDS)
    mask[0, :5] = 0
    mask[1, -3:] = 0
    return with_gradients(model, model.train()(IDS, attention_mask=mask, use_cache=False)[0][mask.bool()])


def packed(model):
    positions = torch.tensor([[0, 1, 2, 3, 0, 0, 1, 2, 3]])
    options = {"logits_to_keep": torch.arange(1, 9)} if model.can_generate() else {}  # as the trainer gives it
    return with_gradients(model, model.train()(SHORT[:1], position_ids=positions, use_cache=False, **options)[0])


@torch.no_grad()
def in_pieces(model):
    cache = DynamicCache(config=model.config)
    pieces = [model.eval()(ids, use_cache=True, cache=cache)[0] for ids in SHORT.split([2, 1, 5, 1], dim=1)]
    return {"output": torch.cat(pieces, dim=1)}


@pytest.mark.parametrize("model_type", TYPES)
def test_it_changes_only_rounding(model_type, ran, fell_back):
    stock, native = pair(model_type)
    for run in (padded, packed, in_pieces):
        ran.clear()
        expected = run(stock)
        assert not ran
        assert_same(run(native), expected)
        assert not fell_back
        assert ran.keys() & RECURRENCES
        assert ran["short_conv"]


def test_every_type_with_such_a_recurrence_is_compared():
    definitions = [f'_with_fallback("{name}"' for name in FUNCTIONS if name != "causal_conv1d_fn"]
    files = Path(transformers.__file__).parent.glob("models/*/modeling_*.py")
    sources = {file.parent.name: file.read_text(encoding="utf-8") for file in files}
    found = {name for name, source in sources.items() if any(each in source for each in definitions)}
    assert found == {name.removesuffix("_text") for name in TYPES}


@pytest.mark.parametrize("model_type", ONE_OF_EACH)
def test_a_decay_that_underflows_gives_the_same_logits_and_finite_gradients(model_type):
    stock = build(model_type)
    for name, weight in stock.named_parameters():
        if name.endswith("A_log"):
            weight.data.view(-1)[0] = 12
    found = packed(use_native_kernels(copy.deepcopy(stock)))
    assert all(tensor.isfinite().all() for tensor in found.values())
    assert_same(found, {"output": packed(stock)["output"]})


def test_gradients_pass_through_a_cache():
    def run(model):
        first = model(SHORT[:, :4], use_cache=True)
        return with_gradients(model, model(SHORT[:, 4:], use_cache=True, cache=first.cache).logits)

    stock, native = pair("mamba2")
    assert_same(run(native), run(stock))


@pytest.mark.parametrize("model_type", ONE_OF_EACH)
def test_generate_gives_the_same_tokens(model_type, ran, fell_back):
    stock, native = pair(model_type)
    options = {"max_new_tokens": 3, "num_beams": 2}
    assert torch.equal(native.generate(SHORT, **options), stock.generate(SHORT, **options))
    assert ran.keys() & RECURRENCES
    assert not fell_back


def test_it_lasts_through_copies_and_casts_but_is_not_saved(ran, tmp_path):
    stock, native = pair("olmo_hybrid")
    native(SHORT)
    once = dict(ran)
    assert use_native_kernels(native) is native
    with fast_paths(native):
        pass
    for model in (native, copy.deepcopy(native), pickle.loads(pickle.dumps(native)), native.double().float()):
        ran.clear()
        model(SHORT)
        assert ran == once

    stock.save_pretrained(tmp_path / "stock")
    native.save_pretrained(tmp_path / "native")
    for file in (tmp_path / "stock").iterdir():
        assert file.read_bytes() == (tmp_path / "native" / file.name).read_bytes()


def under_autocast(model):
    with torch.autocast("cpu"):
        return model(SHORT).logits


def in_forward_mode(model):
    x = model.get_input_embeddings()(SHORT)
    return torch.func.jvp(lambda x: model(inputs_embeds=x, use_cache=False).logits, (x,), (x,))[1]


UNSERVED = {
    "bf16": lambda model: model.bfloat16()(SHORT).logits,
    "fp64": lambda model: model.double()(SHORT).logits,
    "autocast": under_autocast,
    "forward mode": in_forward_mode,
    "an unknown argument": lambda model: model(SHORT, a_new_option=1).logits,
}


@pytest.mark.parametrize("case", UNSERVED)
def test_the_stock_code_takes_what_the_kernels_cannot(case, ran):
    stock, native = pair("mamba2")
    assert torch.equal(UNSERVED[case](native), UNSERVED[case](stock))
    assert not ran


def test_another_device_is_left_to_the_stock_code(ran):
    model = use_native_kernels(build("mamba2")).to("meta")
    assert model.backbone.layers[0].mixer(torch.empty(2, 5, 24, device="meta")).is_meta
    assert not ran


def test_a_compiled_layer_runs_the_stock_code(ran):
    stock, native = (model.model.layers[0].linear_attn for model in pair("olmo_hybrid"))
    x = torch.randn(2, 5, 24)
    assert torch.equal(torch.compile(native, backend="eager", fullgraph=True)(x), stock(x))
    assert not ran


def test_boundaries_that_the_stock_code_refuses_are_refused():
    boundaries = {"seq_idx": torch.zeros_like(SHORT)}, {"cu_seq_lens_q": torch.tensor([0, 4, 9])}
    for model in pair("olmo_hybrid"):
        for packing in boundaries:
            with pytest.raises(ValueError, match="packed sequences"):
                model(SHORT[:1], **packing)


def test_a_changed_signature_is_left_to_the_stock_code(ran, monkeypatch):
    stock, native = pair("mamba")
    kind = type(sys.modules[type(stock).__module__].mamba_selective_scan)
    forward = kind.forward

    def newer(self, *args, initial_state=None, **kwargs):
        return forward(self, *args, **kwargs)

    *parameters, rest = inspect.signature(forward).parameters.values()
    added = inspect.signature(newer).parameters["initial_state"]
    newer.__signature__ = inspect.Signature([*parameters, added, rest])
    monkeypatch.setattr(kind, "forward", newer)
    torch.testing.assert_close(native(SHORT).logits, stock(SHORT).logits)
    assert not ran.keys() & RECURRENCES


@pytest.mark.parametrize("options", [{}, {"activation": "gelu"}, {"activation": "silu", "dilation": 2}])
def test_other_convolutions(options):
    layers = (model.backbone.layers[0].mixer for model in pair("mamba"))
    stock, native = (layer._kernel_funcs["causal_conv1d_fn"] for layer in layers)
    x, weight = torch.randn(2, 5, 7), torch.randn(5, 3)
    torch.testing.assert_close(native(x, weight, **options), stock(x, weight, **options))


def test_scoring_uses_the_kernels_and_leaves_the_model_as_it_was(ran):
    tokenizer = build_tokenizer()
    model = build("olmo_hybrid", vocab_size=len(tokenizer))
    score(model, tokenizer, [generate_trace(TraceSettings(length=2))])
    assert "delta_rule" in ran
    ran.clear()
    model(SHORT)
    assert not ran


def test_training_uses_the_kernels(ran, fell_back, tmp_path):
    tokenizer = build_tokenizer()
    tokenizer.save_pretrained(tmp_path)
    build("olmo_hybrid", vocab_size=len(tokenizer)).save_pretrained(tmp_path)
    recipe = load_recipe("fine-tune", model_name_or_path=str(tmp_path), tokens_per_step=256)
    with open_run(recipe, num_threads=1) as run:
        run.fit(1)
    assert ran["delta_rule_backward"]
    assert not fell_back
