import pytest
import torch

from statetrack.errors import InputError
from statetrack.eval.scoring.greedy import is_recurrent
from statetrack.modeling import detach_cache
from statetrack.modeling.checks.conformance import run_check, small_model
from statetrack.modeling.exchange.conversion import convert

IDS = torch.randint(23, (2, 9), generator=torch.Generator().manual_seed(0))
CONV = {"attention_conv_size": 4}
IN_A_HYBRID = {"mixer_settings": {"transformer": CONV}}


def test_each_of_q_k_and_v_is_a_weighted_sum_of_the_last_tokens():
    attention = small_model("transformer", **CONV).model.layers[0].attn
    x = torch.randn(2, 9, 24)
    projections = (attention.q_proj, attention.k_proj, attention.v_proj)
    filters = attention.qkv_conv1d.weight[:, 0].chunk(3)
    for actual, projection, taps in zip(attention.project(x, None, None, 0), projections, filters, strict=True):
        padded = torch.cat([torch.zeros(2, 3, 24), projection(x)], dim=1)
        expected = sum(padded[:, tap : tap + 9] * taps[:, tap] for tap in range(4))
        torch.testing.assert_close(actual.flatten(2), expected)


def test_only_its_own_setting_gives_a_hybrids_attention_a_convolution():
    weight = "model.layers.1.attn.qkv_conv1d.weight"
    assert weight not in small_model("hybrid", conv_size=4).state_dict()
    assert small_model("hybrid", conv_size=2, **IN_A_HYBRID).get_parameter(weight).shape == (72, 1, 4)


@pytest.mark.parametrize("check", ["padding", "generation"])
def test_a_hybrid_caches_the_window(check):
    run_check(check, "hybrid", **IN_A_HYBRID)


def test_a_static_cache_keeps_the_window():
    model = small_model("transformer", **CONV)
    mask = (torch.arange(9) >= torch.tensor([[7], [0]])).long()
    options = {"attention_mask": mask, "max_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}
    static = model.generate(IDS, cache_implementation="static", **options)
    torch.testing.assert_close(static.logits, model.generate(IDS, use_cache=False, **options).logits)


def test_detaching_cuts_off_both_the_window_and_the_keys():
    model = small_model("transformer", **CONV)
    cache = detach_cache(model(IDS[:, :6]).cache)
    logits = model(IDS[:, 6:], cache=cache).logits
    torch.testing.assert_close(logits, model(IDS).logits[:, 6:])
    logits.sum().backward()
    reached = model.get_input_embeddings().weight.grad.any(1).nonzero().flatten()
    assert torch.equal(reached, IDS[:, 6:].unique())


def test_the_window_cannot_be_rolled_back():
    with pytest.raises(ValueError, match="rolled back"):
        small_model("transformer", **CONV).generate(IDS[:1].repeat(1, 2), max_new_tokens=4, prompt_lookup_num_tokens=2)


def test_a_window_does_not_make_attention_recurrent():
    assert not is_recurrent(small_model("transformer", **CONV))
    assert not is_recurrent(small_model("hybrid", **IN_A_HYBRID))


@pytest.mark.parametrize("target", ["fla", "olmo_hybrid"])
def test_no_other_format_takes_it(target, tmp_path):
    small_model("transformer", **CONV).save_pretrained(tmp_path / "saved")
    with pytest.raises(InputError, match=f"'statetrack_transformer', which {target} cannot express"):
        convert(tmp_path / "saved", tmp_path / "converted", to=target)
