import json

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, DynamicCache, pipeline

from statetrack.modeling import detach_cache
from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model
from support.paths import FIXTURES

IDS = torch.arange(18).view(2, 9)
STORED = FIXTURES / "format-1/finished"


@pytest.mark.parametrize("name", BUILT_IN)
def test_three_settings_are_enough(name):
    config = AutoConfig.for_model(f"statetrack_{name}", vocab_size=32, hidden_size=64, num_hidden_layers=2)
    assert AutoModelForCausalLM.from_config(config)(IDS).logits.shape == (2, 9, 32)
    assert AutoModel.from_config(config)(IDS).last_hidden_state.shape == (2, 9, 64)


def test_labels_are_shifted_and_may_be_ignored():
    labels = IDS.masked_fill(IDS % 3 == 0, -100)
    output = small_model("deltanet")(IDS, labels=labels)
    torch.testing.assert_close(output.loss, F.cross_entropy(output.logits[:, :-1].mT, labels[:, 1:]))


def test_logits_to_keep():
    model = small_model("deltanet")
    whole = model(IDS).logits
    for keep, expected in [(2, whole[:, -2:]), (torch.tensor([1, 4]), whole[:, [1, 4]]), (IDS > 6, whole[IDS > 6])]:
        torch.testing.assert_close(model(IDS, logits_to_keep=keep).logits, expected)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("transformer", "hybrid")])
def test_the_cache_does_not_grow(name):
    def size(tokens):
        cache = model(torch.zeros(1, tokens).long()).cache
        states = [layer.recurrent_states[i] for layer in cache.layers for i in range(layer.number_of_states)]
        return sum(state.untyped_storage().nbytes() for state in states if state is not None)

    model = small_model(name)
    assert size(1) == size(100) > 0


@pytest.mark.parametrize("rows", [1, 3])
def test_a_cache_of_another_batch_size_is_refused(rows):
    model = small_model("lstm")
    with pytest.raises(ValueError, match=f"the cache has a batch size of {rows}, but the input has 2"):
        model(IDS, cache=model(torch.zeros(rows, 1).long()).cache)


def test_the_older_name_of_the_cache():
    model = small_model("deltaproduct")
    cache = DynamicCache(config=model.config)
    model(IDS[:, :5], past_key_values=cache)
    torch.testing.assert_close(model(IDS[:, 5:], past_key_values=cache).logits, model(IDS).logits[:, 5:])


def test_prompt_lookup_is_refused():
    with pytest.raises(ValueError, match="rolled back"):
        small_model("deltanet").generate(IDS[:1].repeat(1, 2), max_new_tokens=4, prompt_lookup_num_tokens=2)


def test_pipeline(quickstart):
    start = ">>> a = 4\n>>> b = 9\n>>> c = 6\n>>> d = 1\n>>> e = 0\n"
    prompts = [start + ">>> a, c = c, a\n" * swaps + ">>> print('c', c)\nc " for swaps in (1, 2)]
    generate = pipeline("text-generation", str(quickstart.model), device="cpu")
    results = generate(prompts, batch_size=2, max_new_tokens=1, return_full_text=False)
    assert [result[0]["generated_text"] for result in results] == ["4", "6"]


def test_a_pipeline_is_greedy_unless_told_otherwise():
    """The stored model's generation config does not mention sampling."""
    generate = pipeline("text-generation", str(STORED), device="cpu", max_new_tokens=20)
    assert generate(">>> a") == generate(">>> a", do_sample=False) != generate(">>> a", do_sample=True)
    assert small_model("gru").generation_config.do_sample is False


def test_tuples_on_request():
    model, tuples = (AutoModelForCausalLM.from_pretrained(STORED, return_dict=each) for each in (True, False))
    output = tuples(IDS)
    assert type(output) is tuple and torch.equal(output[0], model(IDS).logits)


@pytest.mark.parametrize("name", ["hybrid", "transformer", "mamba"])
@pytest.mark.parametrize("padding", [0, 4])
def test_a_static_cache(name, padding):
    model, mask = small_model(name), torch.ones_like(IDS)
    mask[0, :padding] = 0
    options = {"attention_mask": mask, "max_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}
    static, dynamic = (model.generate(IDS, cache_implementation=kind, **options) for kind in ("static", "dynamic"))
    torch.testing.assert_close(static.logits, dynamic.logits)


@pytest.mark.parametrize("name", ["hybrid", "lstm"])
def test_a_backward_pass_for_each_piece(name):
    model, cache = small_model(name).train(), None
    for piece in IDS.split(3, dim=1):
        model.zero_grad()
        output = model(piece, labels=piece, cache=cache, use_cache=True)
        output.loss.backward()
        cache = detach_cache(output.cache)
    torch.testing.assert_close(output.logits, model(IDS).logits[:, 6:])
    reached = model.get_input_embeddings().weight.grad.any(1)[IDS]
    assert reached[:, 6:8].all() and not reached[:, :6].any()


def test_a_missing_weight_starts_as_a_new_one_would(tmp_path):
    model = small_model("mamba")
    model.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["model.layers.0.attn.D"]
    save_file(weights, tmp_path / "model.safetensors")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path).state_dict()
    torch.testing.assert_close(loaded, weights | {"model.layers.0.attn.D": torch.ones(48)}, rtol=0, atol=0)


def test_a_newer_format_is_refused(tmp_path):
    small_model("deltanet").save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="upgrade statetrack"):
        AutoModelForCausalLM.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("name", "settings", "field"),
    [
        ("deltanet", {"num_heads": 5}, "num_heads"),
        ("deltanet", {"expand_v": 0.3}, "expand_v"),
        ("gla", {"num_heads": 8}, "num_heads"),
        ("transformer", {"head_dim": 3}, "head_dim"),
        ("rwkv7", {"head_dim": 1}, "head_dim"),
        ("kda", {"backend": "quick"}, "backend"),
        ("gla", {"expand_v": True}, "expand_v"),
        ("gla", {"norm_eps": float("nan")}, "norm_eps"),
        ("transformer", {"rope_theta": 10**400}, "rope_theta"),
        ("deltanet", {"hidden_size": 10**6}, "hidden_size"),
        ("deltanet", {"head_dim": 2**14}, "head_dim"),
        ("rwkv7", {"hidden_size": 2**15, "num_heads": 1}, "num_heads"),
        ("hybrid", {"num_hidden_layers": 10**12}, "num_hidden_layers"),
        ("hybrid", {"mixers": ["gru"] * 10**5}, "mixers"),
        ("hybrid", {"mixers": ["gru", "nothing"]}, "mixers"),
        ("hybrid", {"num_hidden_layers": 1}, "num_hidden_layers"),
        ("hybrid", {"mixers": []}, "num_hidden_layers"),
        ("hybrid", {"mixers": ["gru"], "num_hidden_layers": 2}, "num_hidden_layers"),
        ("hybrid", {"mixers": ["gru"], "mixer_settings": {"lstm": {}}}, "mixer_settings"),
        ("hybrid", {"mixers": ["gru"], "mixer_settings": {"gru": {"heads": 2}}}, "mixer_settings"),
        ("hybrid", {"mixers": ["gru"], "mixer_settings": {"gru": {"state_size": 0}}}, "state_size"),
    ],
)
def test_settings_that_do_not_fit_together(name, settings, field):
    with pytest.raises(ValueError, match=f"^{field} is [^\n]{{,400}}$"):
        AutoConfig.for_model(f"statetrack_{name}", **{"hidden_size": 24} | settings)


def test_a_whole_number_serves_for_a_float():
    assert AutoConfig.for_model("statetrack_gla", expand_v=3).value_size == 24


def test_an_override_on_loading_is_checked():
    with pytest.raises(ValueError, match=r"^num_hidden_layers is 1000000, but must be at most 1,024"):
        AutoModelForCausalLM.from_pretrained(STORED, num_hidden_layers=10**6)


@pytest.mark.parametrize("name", ["mlstm", "m2rnn"])
def test_fp16_is_refused_where_it_would_be_wrong(name):
    with torch.autocast("cpu", torch.float16), pytest.raises(ValueError, match="float16"):
        small_model(name)(IDS)


def test_a_hybrid_passes_on_its_conv_size_unless_a_mixer_has_its_own():
    mixers, own = ["gated_deltanet", "transformer", "mamba"], {"mamba": {"conv_size": 2}}
    config = AutoConfig.for_model("statetrack_hybrid", mixers=mixers, conv_size=7, mixer_settings=own)
    assert [getattr(config.mixer_config(name), "conv_size", None) for name in mixers] == [7, None, 2]
