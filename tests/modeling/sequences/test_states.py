"""The recurrent state at every token, and a start state of one's own."""

import pytest
import torch

from statetrack.modeling import recurrent_states, start_cache
from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.hooks import recording

IDS = torch.arange(14).view(2, 7)
recurrent = pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "transformer"])


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def at(states, token):
    return {layer: [part[:, token] for part in state] for layer, state in states.items()}


def states_of_one_pass(model, ids):
    """What the mixers themselves return, with no cache."""
    blocks = [block for block in model.model.layers if block.recurrent]
    with recording([block.attn for block in blocks]) as calls:
        model(ids, use_cache=False)
    return {block.index: list(state) for block, (_, (_, state)) in zip(blocks, calls, strict=True)}


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


@recurrent
def test_each_state_is_that_of_its_prefix_and_has_its_gradients(name):
    model = small_model(name)
    states = recurrent_states(model, IDS)
    for token in (0, 4):
        actual, expected = at(states, token), states_of_one_pass(model, IDS[:, : token + 1])
        assert_close(actual, expected)
    last = max(states)
    weights = torch.randn_like(actual[last][0])
    assert_close(*(gradients(model, (weights * each[last][0]).mean()) for each in (actual, expected)))


@recurrent
def test_a_model_that_starts_from_a_state_goes_on_as_it_would_have(name):
    model = small_model(name, **{"mixers": ["rwkv7", "lstm"]} if name == "hybrid" else {})
    cache = start_cache(model, at(recurrent_states(model, IDS[:, :3]), -1))
    actual, expected = model(IDS[:, 3:], cache=cache).logits, model(IDS).logits[:, 3:]
    assert_close(actual, expected)
    assert_close(*(gradients(model, logits.square().mean()) for logits in (actual, expected)))


def test_the_gradient_of_a_start_state_is_the_true_one():
    model = small_model("hybrid", mixers=["transformer", "deltanet"], hidden_size=4, num_heads=2).double()

    def run(S):
        logits = model(IDS, cache=start_cache(model, {1: [S]})).logits
        return logits[:, -1], recurrent_states(model, IDS[:, :2], cache=start_cache(model, {1: [S]}))[1][0]

    S = torch.randn(2, 2, 2, 2, dtype=torch.float64, requires_grad=True)
    assert all(output.requires_grad for output in run(S))
    assert torch.autograd.gradcheck(run, S, fast_mode=True)


@recurrent
def test_what_is_left_out_of_a_start_state_starts_as_usual(name):
    model = small_model(name)
    zeros = torch.zeros_like(recurrent_states(model, IDS[:, :1])[0][0][:, 0])
    assert_close(model(IDS, cache=start_cache(model, {0: [zeros]})).logits, model(IDS).logits)


def test_padding_leaves_the_state_as_it_was():
    model = small_model("hybrid", mixers=["transformer", "mamba2"])
    mask = torch.tensor([[0, 1, 1, 0, 0, 1, 0], [1] * 7])
    (S, _), (alone, _) = recurrent_states(model, IDS, mask)[1], recurrent_states(model, IDS[:1, mask[0].bool()])[1]
    assert not S[0, 0].any()
    assert_close(S[0, 1:], alone[0, [0, 1, 1, 1, 2, 2]])


def test_states_go_on_from_a_cache_and_take_a_backbone_and_embeddings():
    model = small_model("hybrid", mixers=["transformer", "gru"])
    x, cache = model.model.embeddings(IDS[:, 3:]), model(IDS[:, :3]).cache
    states = recurrent_states(model.model, inputs_embeds=x, attention_mask=torch.ones(2, 7), cache=cache)
    assert_close(states[1][0], recurrent_states(model, IDS)[1][0][:, 3:])


@torch.no_grad()
def test_generation_from_a_start_state():
    model = small_model("deltanet")
    cache = start_cache(model, at(recurrent_states(model, IDS[:, :4]), -1))
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    assert_close(model.generate(IDS[:, 4:], cache=cache, **options).logits, model.generate(IDS, **options).logits)


def test_a_start_state_is_widened_and_neither_it_nor_the_mode_changes():
    model, h = small_model("gru").train(), torch.ones(2, 24, dtype=torch.bfloat16)
    model.model.norm.eval()
    with torch.no_grad():
        states = [recurrent_states(model, IDS, cache=start_cache(model, {0: [each]})) for each in (h, h.float())]
    assert_close(*states)
    assert (h == 1).all() and model.model.training and not model.model.norm.training


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([torch.ones(2, 24)], "must be a dict"),
        ({2: [torch.ones(2, 24)]}, r"the recurrent layers are \[0, 1\]"),
        ({0: torch.ones(2, 24)}, "a tuple of tensors"),
        ({0: [torch.ones(2, 24)] * 2}, "has 2 tensors"),
        ({0: [torch.ones(2, 7, 24)]}, r"states\[0\]\[0\] has shape \[2, 7, 24\], expected \[2, 24\]"),
        ({0: [torch.ones(2, 24)], 1: [torch.ones(3, 24)]}, r"states\[1\]\[0\] has shape"),
        ({0: [torch.ones(2, 24, dtype=torch.complex64)]}, "is torch.complex64"),
    ],
)
def test_a_bad_start_state(states, message):
    with pytest.raises((TypeError, ValueError), match=message):
        start_cache(small_model("gru"), states)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("transformer", [IDS], "only attention"),
        ("gru", [], "exactly one"),
        ("gru", [IDS[0]], r"expected \[batch, tokens\]"),
        ("gru", [IDS, torch.ones(2, 3)], "attention_mask must have shape"),
        ("gru", [IDS, IDS // 4 + 1], "packed"),
    ],
)
def test_bad_input(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        recurrent_states(small_model(name), *arguments)


def test_a_model_of_another_library():
    with pytest.raises(TypeError, match="model is a GRU, but must be one of statetrack's"):
        recurrent_states(torch.nn.GRU(2, 2), IDS)
