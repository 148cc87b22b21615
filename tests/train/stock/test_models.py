"""Stock architectures at a small size: they build and learn, and keep what decides their power."""

import json
import math
import re
from pathlib import Path

import pytest
import torch
import transformers
from transformers.models.auto.configuration_auto import model_type_to_module_name
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from statetrack.errors import InputError
from statetrack.train import load_recipe
from statetrack.train.experiments.ladder.rungs import chosen_rungs, plans
from statetrack.train.experiments.ladder.subject import checked_subject
from statetrack.train.loop.models import starting_model
from statetrack.train.loop.optimizers import make_optimizer
from statetrack.train.loop.run import open_run
from statetrack.train.stock.layers import chosen_layers, with_layers

STATEFUL = re.compile(r"_is_stateful = True|(recurrent|conv|ssm|rnn)_state|linear_attention")
ATTENTION_ONLY = ["llama", "llama4", "mistral", "mixtral", "qwen3", "qwen3_moe", "gemma3", "gemma4", "deepseek_v3"]
ATTENTION_ONLY += ["gpt_oss", "olmo3", "phi3", "gpt2", "gpt_neox", "opt"]


def stateful_types():
    """Found in their source, so that a new one is tested too. A wrapper stands for its own text model."""
    for name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        folder = Path(transformers.__file__).parent / "models" / model_type_to_module_name(name)
        wrapped = name.endswith("_text") and name.removesuffix("_text") in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        if not wrapped and any(STATEFUL.search(file.read_text()) for file in folder.glob("modeling_*.py")):
            yield name


def recipe_of(model_type, **model):
    words = {"task": "word_problem", "curriculum": [{"length": 8, "spacing": 1}], "tokens_per_step": 32}
    return load_recipe(**words, model_type=model_type, model={"hidden_size": 32} | model, optimizer="muon")


def built(tmp_path, config, **model):
    (tmp_path / "config.json").write_text(json.dumps(config))
    return starting_model(recipe_of(str(tmp_path), **model))[0]


def test_the_search_for_stateful_types_finds_them():
    assert {"olmo_hybrid", "qwen3_5", "kimi_linear", "jamba", "recurrent_gemma", "rwkv", "xlstm"} < set(
        stateful_types()
    )


@pytest.mark.parametrize("name", [*stateful_types(), *ATTENTION_ONLY])
def test_it_builds_small_and_takes_a_step(name):
    with open_run(recipe_of(f"hf:{name}", num_heads=4, intermediate_size=4), num_threads=1) as run:
        model = run.whole_model()
        before = model.get_input_embeddings().weight.clone()
        assert math.isfinite(run.step(stop=False).figures["loss"])
    assert type(model).__module__.startswith("transformers.") and model.num_parameters() < 500_000
    assert not torch.equal(model.get_input_embeddings().weight, before)


@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        ({"model_type": "kimi_linear"}, ["linear_attention", "full_attention"]),
        ({"model_type": "bamba", "attn_layer_indices": [9, 18, 27]}, ["linear_attention", "full_attention"]),
        ({"model_type": "bamba"}, ["linear_attention"]),
        ({"model_type": "jamba"}, ["linear_attention", "linear_attention", "full_attention"]),
        ({"model_type": "recurrent_gemma"}, ["linear_attention", "sliding_attention"]),
        (
            {"model_type": "nemotron_h", "hybrid_override_pattern": "M-M-M*-"},
            ["linear_attention", "mlp", "full_attention"],
        ),
        ({"model_type": "gemma4_text", "num_kv_shared_layers": 10}, ["sliding_attention", "full_attention"]),
        ({"model_type": "qwen3_5", "text_config": {"full_attention_interval": 1}}, ["full_attention"]),
    ],
)
def test_it_has_a_layer_of_each_kind_in_the_users_config(tmp_path, config, kinds):
    assert built(tmp_path, config).config.layer_types == kinds


def test_experts_stay_in_the_layers_that_had_them(tmp_path):
    assert built(tmp_path, {"model_type": "jamba"}).config.layers_num_experts == [1, 4, 1]
    assert built(tmp_path, {"model_type": "kimi_linear"}).config.mlp_layer_types == ["dense", "sparse"]


def test_two_flags_are_not_taken_for_the_numbers_of_layers():
    assert with_layers({"no_rope_layers": [0, 1]}, 2, [0, 1, 0]) == {"no_rope_layers": [0, 1, 0]}
    assert chosen_layers({"no_rope_layers": [0, 1]}, 2, 1) == [0, 1]


def test_a_loop_over_some_layers_keeps_its_place_among_them(tmp_path):
    model = built(tmp_path, {"model_type": "inkling2_loop_text"}).eval()
    config = model.config
    assert 0 < config.loop_layer_index_start < config.loop_layer_index_end < config.num_hidden_layers
    ids = torch.tensor([[1, 5, 6]])
    assert model.generate(ids, max_new_tokens=3).equal(model.generate(ids, max_new_tokens=3, use_cache=False))


def test_more_layers_follow_the_originals_order_and_fewer_are_refused(tmp_path):
    config = {"model_type": "qwen3_next"}
    assert built(tmp_path, config, num_hidden_layers=4).config.layer_types == [
        *["linear_attention"] * 3,
        "full_attention",
    ]
    with pytest.raises(InputError, match="at least 2, for a layer of each kind"):
        built(tmp_path, config, num_hidden_layers=1)


@pytest.mark.parametrize("negative", [True, False])
def test_the_range_of_a_gate_is_the_users(tmp_path, negative):
    model = built(tmp_path, {"model_type": "olmo_hybrid", "linear_allow_neg_eigval": negative})
    assert model.model.layers[0].linear_attn.allow_neg_eigval is negative


def test_activation_positions_and_window_are_kept_and_what_belongs_to_the_weights_is_not(tmp_path):
    kept = {"hidden_act": "relu", "sliding_window": 5, "tie_word_embeddings": True}
    kept["rope_parameters"] = {"rope_type": "linear", "factor": 2.0, "rope_theta": 77.0}
    weights = {"dtype": "bfloat16", "quantization_config": {"quant_method": "fp8"}, "pad_token_id": 31_999}
    others = {"attention_dropout": 0.3, "max_position_embeddings": 16}
    model = built(tmp_path, {"model_type": "mistral"} | kept | weights | others)
    config = model.config.to_dict()
    assert kept.items() <= config.items() and "quantization_config" not in config and model.dtype == torch.float32
    assert config["attention_dropout"] == 0 and config["max_position_embeddings"] > 4096
    assert config["pad_token_id"] < config["vocab_size"] < 1000


def test_a_factor_for_each_rotation_shrinks_with_the_head(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 48, "long_factor": [2.0] * 48}
    model = built(tmp_path, {"model_type": "phi3", "rope_parameters": rope, "max_position_embeddings": 131_072})
    assert model.config.rope_parameters["long_factor"] == [2.0] * (16 // model.config.num_attention_heads)


def test_the_ladders_settings_reach_the_layer():
    model, _ = starting_model(recipe_of("qwen3_next", conv_size=1, timescale=8, num_heads=2, intermediate_size=4))
    layer = model.model.layers[0].linear_attn
    assert (layer.conv1d.kernel_size, layer.num_v_heads, model.config.moe_intermediate_size) == ((1,), 2, 4)
    assert (layer.A_log.exp() * torch.nn.functional.softplus(layer.dt_bias)).tolist() == pytest.approx([1 / 8] * 2)


def test_a_try_names_only_settings_that_have_an_effect():
    rungs = chosen_rungs(["parity"])
    subject, _ = checked_subject("llama", {}, {}, rungs, None)
    named = {name for plan in plans(subject, rungs[0]) for name in plan["settings"]}
    assert named == {"hidden_size", "intermediate_size", "num_heads"}


def test_the_rates_of_a_mamba_neither_decay_nor_go_to_muon():
    recipe = recipe_of("hf:mamba")
    model, _ = starting_model(recipe)
    rates = model.backbone.layers[0].mixer.A_log
    [group] = [each for each in make_optimizer(model, recipe).param_groups if any(p is rates for p in each["params"])]
    assert rates.ndim == 2 and group["weight_decay"] == 0


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("bert", {}, "is not causal"),
        ("t5", {}, "is not a causal language model"),
        ("hf:qwen3next", {}, "did you mean qwen3_next"),
        ("olmo_hybrid", {"allow_neg_eigval": False}, "did you mean linear_allow_neg_eigval"),
        ("llama", {"conv_size": 2}, "is not a setting of llama"),
        ("llama", {"hidden_size": 0}, "hidden_size is 0"),
        ("llama", {"hidden_act": "none"}, "cannot use llama: 'none'"),
    ],
)
def test_what_cannot_be_built_is_refused_with_the_cause(name, settings, cause):
    with pytest.raises(InputError, match=cause):
        starting_model(recipe_of(name, **settings))
