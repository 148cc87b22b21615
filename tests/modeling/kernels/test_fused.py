from functools import partial

import pytest
import torch

from statetrack.modeling.kernels import native
from statetrack.modeling.kernels.fused import (
    cross_entropy,
    l2_norm,
    margin_cost,
    reflections,
    rms_norm,
    short_conv,
    swiglu,
)
from statetrack.train.loop.optimizers import muon_step
from support.operators import assert_matches, outputs_and_gradients


def linear(x, weight, backend="native"):
    return native.linear(x, weight) if backend == "native" else x @ weight.T


def attention(q, k, v, backend="native"):
    """Scores reach about 30, so a softmax is sharp."""
    angles = torch.arange(q.shape[1])[:, None] * torch.linspace(0.01, 1, q.shape[3] // 2)
    if backend == "native":
        return native.attention(q, k, v, angles)
    turn = torch.exp(1j * angles.double()).unsqueeze(1)
    q, k = (torch.complex(*x.chunk(2, dim=-1)) * turn for x in (q, k))
    scores = torch.einsum("bthk,bshk->bhts", q, k.conj()).real / v.shape[3] ** 0.5
    weights = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf).softmax(dim=-1)
    return torch.einsum("bhts,bshk->bthk", weights, v)


TARGETS = torch.arange(-3, 130).remainder(23).masked_fill(torch.arange(133) % 7 == 0, -100)
CASES = {
    "attention": (attention, dict.fromkeys("qkv", (2, 131, 3, 16))),
    "attention, odd sizes": (attention, dict.fromkeys("qkv", (3, 33, 1, 22))),
    "attention, whole blocks": (attention, dict.fromkeys("qkv", (1, 64, 2, 2))),
    "loss": (partial(cross_entropy, targets=TARGETS), {"logits": (133, 23)}),
    "margins": (partial(margin_cost, targets=TARGETS, margin=10), {"logits": (133, 23)}),
    "linear": (linear, {"x": (3, 131, 37), "weight": (115, 37)}),
    "linear, many rows": (linear, {"x": (4201, 64), "weight": (3, 64)}),
    "linear, one entry": (linear, {"x": (1, 1), "weight": (1, 1)}),
    "conv": (partial(short_conv, activate=True), {"x": (3, 131, 60), "weight": (60, 4)}),
    "conv, wide and linear": (partial(short_conv, activate=False), {"x": (2, 65, 16), "weight": (16, 9)}),
    "conv, one token": (partial(short_conv, activate=True), {"x": (1, 1, 5), "weight": (5, 4)}),
    "conv, one tap": (partial(short_conv, activate=True), {"x": (2, 7, 1), "weight": (1, 1)}),
    "norm": (partial(rms_norm, eps=1e-6), {"x": (5, 63, 60), "weight": (60,)}),
    "norm, gated": (partial(rms_norm, eps=1e-2), {"x": (9, 63, 3, 13), "weight": (13,), "gate": (9, 63, 3, 13)}),
    "l2": (l2_norm, {"x": (2, 7, 3, 16)}),
    "reflections": (reflections, {"y": (3, 23, 37), "projected": (3, 23, 3 * 38), "biases": (3,)}),
    "reflections, one factor": (reflections, {"y": (2, 16, 32), "projected": (2, 16, 33), "biases": (1,)}),
    "swiglu": (swiglu, {"x": (3, 63, 61), "gate": (3, 63, 61)}),
}


@pytest.fixture(params=CASES)
def case(request):
    torch.manual_seed(0)
    function, shapes = CASES[request.param]
    return function, {name: 3 * torch.randn(shape) for name, shape in shapes.items()}


def test_native_matches_definition(instruction_set, case):
    function, inputs = case
    assert_matches(partial(function, backend="native"), partial(function, backend="reference"), inputs)


def test_strided_inputs(case):
    function, inputs = case
    inputs = {name: torch.cat([x, x], dim=-1)[..., : x.shape[-1]] for name, x in inputs.items()}
    assert_matches(partial(function, backend="native"), partial(function, backend="reference"), inputs)


def test_same_bits_at_any_thread_count(at_each_thread_count, case):
    first, *others = at_each_thread_count(lambda: outputs_and_gradients(*case))
    assert all(torch.equal(first[name], other[name]) for other in others for name in first)


def test_silu_is_accurate_everywhere_and_keeps_nan(instruction_set):
    gate = torch.cat([torch.linspace(-80, 80, 10_001), torch.tensor([-1e4, 1e4, 3e38, torch.inf, torch.nan])])
    expected = torch.nn.functional.silu(gate.double()).float()
    torch.testing.assert_close(
        swiglu(torch.ones_like(gate), gate=gate), expected, rtol=1e-6, atol=1e-30, equal_nan=True
    )


@pytest.mark.parametrize(
    ("name", "shapes", "scalar"),
    [
        ("short_conv", [(2, 5, 6), (6, 4)], True),
        ("attention", [(2, 5, 3, 6), (2, 5, 3, 6), (2, 5, 3, 6), (5, 6)], 0.0),
        ("linear", [(2, 5, 6), (4, 6)], 0.0),
        ("rms_norm", [(5, 6), (6,), (5, 6)], 1e-6),
        ("reflections", [(2, 5, 6), (2, 5, 14), (2,)], 0.0),
        ("swiglu", [(9,), (9,)], 0.0),
    ],
)
def test_opcheck_and_wrong_shapes(name, shapes, scalar):
    operator = getattr(torch.ops.statetrack, name).default
    tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]
    torch.library.opcheck(operator, (*tensors, scalar))
    with pytest.raises(ValueError, match=r"has shape|does not take the sizes"):
        operator(tensors[0][..., 1:], *tensors[1:], scalar)


def test_attention_gives_no_weight_to_later_tokens_however_large(instruction_set):
    q, k, v = torch.randn(3, 1, 45, 2, 8)
    before = attention(q, k, v)[:, :37]
    k[:, 37:], v[:, 37:] = 1e30, 1e37
    assert torch.equal(attention(q, k, v)[:, :37], before)


def test_loss_of_extreme_logits(instruction_set):
    logits = torch.tensor([[1e4, -1e4, 0], [-torch.inf, 0, 0], [0, torch.nan, 0], [torch.inf, 0, 0], [0, 0, 0]])
    losses = cross_entropy(logits, torch.tensor([1, 1, 0, 1, 3]))
    assert losses[:2].tolist() == pytest.approx([2e4, 0.6931472]) and losses[2:].isnan().all()


def test_compiles_to_the_same_bits(case):
    function, inputs = case
    torch.compiler.reset()
    compiled = outputs_and_gradients(torch.compile(function, fullgraph=True, backend="aot_eager"), inputs)
    torch.testing.assert_close(compiled, outputs_and_gradients(function, inputs), rtol=0, atol=0)


def test_muon_matches_its_definition(instruction_set):
    shapes = [(37, 21), (21, 37), (32, 32), (2, 32), (3, 9, 9), (1, 1), (4, 5)]
    ours = [torch.randn(shape) for shape in shapes]
    theirs = [weight.double() for weight in ours]
    momenta = [[torch.zeros_like(weight) for weight in weights] for weights in (ours, theirs)]
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn(a.shape[::-1]).permute(*reversed(range(a.ndim))) * (a is not ours[-1])
            b.grad = a.grad.double()
        native.muon_step(ours, momenta[0], 0.1, 0.3)
        muon_step(theirs, momenta[1], 0.1, 0.3)
    torch.testing.assert_close([ours, momenta[0]], [theirs, momenta[1]], rtol=1e-5, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("most", [0.5, 1000])
def test_clipping_is_torchs(instruction_set, most):
    weights = [torch.empty(shape) for shape in [(37, 21), (5,), (), (3, 1, 4)]]
    gradients = [torch.randn_like(weight) for weight in weights]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.clone()
    norm = native.clip_gradients(gradients, most)
    assert float(norm) == pytest.approx(float(torch.nn.utils.clip_grad_norm_(weights, most)))
    torch.testing.assert_close(gradients, [weight.grad for weight in weights])


def test_the_mixed_input_is_its_parts(instruction_set):
    written, y, before = torch.randn(3, 2, 19, 37)
    from_x, by_y, biases = torch.randn(2, 19, 76), torch.randn(76, 37) / 6, torch.randn(2)
    expected = reflections(written - y, from_x + before @ by_y.T, biases, backend="reference") + y
    torch.testing.assert_close(native.mixed_input(written, y, before, from_x, by_y, biases), expected)
    with pytest.raises(ValueError, match="before has shape"):
        native.mixed_input(written, y, before[:, 1:], from_x, by_y, biases)
