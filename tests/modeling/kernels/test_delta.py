from functools import partial

import pytest
import torch

from statetrack.modeling.kernels import backends, delta_rule
from statetrack.modeling.kernels.native import library
from support.operators import assert_matches, delta_inputs, fla_naive, outputs_and_gradients

reference, native = partial(delta_rule, backend="reference"), partial(delta_rule, backend="native")
DECAYS = [None, "scalar", "channel", "+scalar", "+channel"]
SHAPES = [
    {"T": 63, "K": 20, "V": 13, "n": 1},
    {"T": 33, "K": 16, "V": 16, "n": 2, "state": False},
    {"T": 17, "K": 7, "V": 60, "n": 3},
    {"T": 1, "K": 1, "V": 1, "n": 1},
    {"T": 70, "K": 65, "V": 33, "n": 1, "B": 1, "H": 1},
]
LARGE_HEADS = [  # and many of them, which take another backward pass
    {"T": 37, "K": 64, "V": 64, "B": 8, "H": 2, "state": False},
    {"T": 32, "K": 67, "V": 128, "B": 1, "H": 16},
]


@pytest.mark.parametrize("decay", DECAYS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_native_matches_reference(instruction_set, shape, decay):
    assert_matches(native, reference, delta_inputs(decay=decay, **shape))


@pytest.mark.parametrize("decay", DECAYS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_torch_matches_reference(shape, decay):
    inputs = {name: x.double() for name, x in delta_inputs(decay=decay, **shape).items()}
    assert_matches(partial(delta_rule, backend="torch"), reference, inputs, 1e-11)


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("decay", ["scalar", "channel"])
@pytest.mark.parametrize("factor", [1e-30, 0.124, -0.126, -1.0])
def test_extreme_decay_over_a_long_sequence(backend, decay, factor):
    inputs = delta_inputs(B=1, T=300, H=1, decay=decay)
    inputs["decay"].fill_(factor)
    del inputs["initial_state"]
    assert_matches(partial(delta_rule, backend=backend), reference, inputs)


@pytest.mark.parametrize("decay", [None, "scalar", "+scalar", 1e-30, -1.0])
@pytest.mark.parametrize("shape", LARGE_HEADS, ids=str)
def test_large_heads_match_reference(shape, decay):
    inputs = delta_inputs(decay="scalar" if isinstance(decay, float) else decay, **shape)
    if isinstance(decay, float):
        inputs["decay"][:, 1:] = decay
    assert_matches(native, reference, inputs)


def test_large_heads_have_the_same_bits_at_any_thread_count(at_each_thread_count):
    inputs = delta_inputs(decay="scalar", **LARGE_HEADS[0])
    first, *others = at_each_thread_count(lambda: outputs_and_gradients(native, inputs))
    assert all(torch.equal(first[name], other[name]) for other in others for name in first)


def fla_delta(q, k, v, beta, initial_state):
    heads_first = (x.transpose(1, 2) for x in (q, k, v, beta))
    output, state = fla_naive("delta_rule", "delta_rule_recurrence")(*heads_first, initial_state.float())
    return output.transpose(1, 2), state


def fla_product(q, k, v, beta, decay, initial_state):
    naive = fla_naive("gated_delta_product", "naive_recurrent_gated_delta_product")
    return naive(q, k, v, decay.log(), beta, q.shape[-1] ** -0.5, initial_state=initial_state, num_householder=2)


def fla_kda(q, k, v, beta, decay, initial_state):
    naive = fla_naive("kda", "naive_recurrent_kda")
    return naive(q, k, v, decay.log(), beta, initial_state=initial_state, output_final_state=True)


@pytest.mark.parametrize("backend", ["native", "torch", "reference"])
@pytest.mark.parametrize(
    ("naive", "n", "decay"), [(fla_delta, 1, None), (fla_product, 2, "+scalar"), (fla_kda, 1, "+channel")]
)
def test_matches_flash_linear_attention(backend, naive, n, decay):
    assert_matches(partial(delta_rule, backend=backend), naive, delta_inputs(n=n, decay=decay))


@pytest.mark.parametrize("backend", ["native", "torch", "reference"])
def test_reflections_compose_swaps(backend):
    torch.manual_seed(0)
    pairs = [torch.randperm(5)[:2].tolist() for _ in range(200)]
    values, eye = list(range(5)), torch.eye(5)
    for i, j in pairs:
        values[i], values[j] = values[j], values[i]
    k = torch.stack([(eye[i] - eye[j]) / 2**0.5 for i, j in pairs]).view(1, -1, 1, 5)
    beta = torch.full((1, 200, 1), 2.0)
    _, state = delta_rule(k, k, 0 * k, beta=beta, initial_state=eye[None, None], backend=backend)
    torch.testing.assert_close(state[0, 0], eye[values], atol=1e-4, rtol=0)


def test_strided_and_broadcast_inputs(instruction_set):
    inputs = delta_inputs(n=2, decay="channel")
    inputs["q"] = inputs["q"].transpose(1, 2).contiguous().transpose(1, 2)
    inputs["k"] = inputs["k"].mT.contiguous().mT
    inputs["v"] = torch.cat([inputs["v"]] * 2, dim=-1)[..., 3:16]
    inputs["beta"] = inputs["beta"][:1].expand(2, -1, -1)
    inputs["initial_state"] = inputs["initial_state"][:, :, :, :1].expand(-1, -1, -1, 13)
    assert_matches(native, reference, inputs)


@pytest.mark.parametrize("used", [0, 1])
def test_gradient_through_one_output_alone(used):
    inputs = delta_inputs(decay="scalar")
    q = inputs.pop("q")  # the final state does not depend on it
    assert_matches(lambda **x: native(q, **x)[used], lambda **x: reference(q, **x)[used], inputs)


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_bf16_is_computed_in_fp32(backend):
    inputs = {name: x.bfloat16() for name, x in delta_inputs(decay="scalar").items()}
    with torch.autocast("cpu", torch.bfloat16):
        output, state = delta_rule(**inputs, backend=backend)
    wide_output, wide_state = delta_rule(**{name: x.float() for name, x in inputs.items()}, backend=backend)
    assert torch.equal(output, wide_output.bfloat16())
    assert state.dtype == torch.float32 and torch.equal(state, wide_state)
    assert_matches(partial(delta_rule, backend=backend), reference, inputs, 2**-8)


@pytest.mark.parametrize("openmp", [True, False])
@pytest.mark.parametrize("decay", DECAYS)
def test_same_bits_at_any_thread_count(instruction_set, at_each_thread_count, monkeypatch, decay, openmp):
    if not openmp:
        monkeypatch.setattr(library, "_torch_parallel", lambda: 0)
    inputs = delta_inputs(K=40, V=70, n=2, decay=decay)
    first, *others = at_each_thread_count(lambda: outputs_and_gradients(native, inputs))
    assert all(torch.equal(first[name], other[name]) for other in others for name in first)


def test_backward_keeps_no_state_for_each_token():
    inputs = {name: x.requires_grad_() for name, x in delta_inputs(T=256, K=64, V=64, decay="scalar").items()}
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        native(**inputs)
    assert sum(saved) == sum(x.numel() for x in inputs.values()) + inputs["v"].numel()


@pytest.mark.parametrize("decay", DECAYS)
def test_opcheck(decay):
    inputs = delta_inputs(T=5, n=2, decay=decay, state=bool(decay))
    tensors = [inputs.get(name) for name in ("q", "k", "v", "beta", "decay", "initial_state", "read")]
    tensors = [x if x is None else x.reshape(*x.shape[:3], -1).requires_grad_() for x in tensors]
    torch.library.opcheck(torch.ops.statetrack.delta_rule.default, (*tensors, 0.3))


def test_compiles_as_one_graph():
    inputs = delta_inputs(n=2, decay="scalar")
    assert_matches(torch.compile(delta_rule, fullgraph=True), reference, inputs)


@pytest.mark.parametrize("backend", ["auto", "native", "torch", "reference"])
@pytest.mark.parametrize(
    ("name", "spoil", "error"),
    [
        ("q", lambda x: x[0], ValueError),
        ("q", lambda x: x[:, :0], ValueError),
        ("k", lambda x: x[:, 1:], ValueError),
        ("k", lambda x: x[..., 1:], ValueError),
        ("k", lambda x: None, TypeError),
        ("v", lambda x: x[:1], ValueError),
        ("v", lambda x: x.long(), TypeError),
        ("v", lambda x: x.to("meta"), ValueError),
        ("beta", lambda x: x[..., None], ValueError),
        ("beta", lambda x: 1.0, TypeError),
        ("decay", lambda x: x[..., :2], ValueError),
        ("initial_state", lambda x: x.mT, ValueError),
    ],
)
def test_bad_argument_is_named(backend, name, spoil, error):
    inputs = delta_inputs(decay="channel")
    with pytest.raises(error, match=rf"^{name} "):
        delta_rule(**inputs | {name: spoil(inputs[name])}, backend=backend)


def test_registered_operator_checks_for_itself():
    q, k, v, beta = delta_inputs(state=False).values()
    with pytest.raises(ValueError, match="v has shape"):
        torch.ops.statetrack.delta_rule(q, k, v[:, :3], beta[..., None], None, None, None, 1.0)
    with pytest.raises(TypeError, match="float32"):
        torch.ops.statetrack.delta_rule(q, k.half(), v, beta[..., None], None, None, None, 1.0)


def test_unsuitable_back_end_is_refused(monkeypatch):
    inputs = delta_inputs()
    with pytest.raises(ValueError, match="backend is 'fast'"):
        delta_rule(**inputs, backend="fast")
    with pytest.raises(ValueError, match="fla back end needs"):
        delta_rule(**inputs, backend="fla")
    with pytest.raises(TypeError, match="float64"):
        native(**inputs | {"v": inputs["v"].double()})
    monkeypatch.setenv("STATETRACK_ISA", "sse9")
    with pytest.raises(ValueError, match="STATETRACK_ISA"):
        native(**inputs)


def test_auto_is_native_on_the_cpu():
    inputs = {name: x.requires_grad_() for name, x in delta_inputs().items()}
    assert delta_rule(**inputs)[0].grad_fn.name() == "delta_ruleBackward"


def test_missing_library_warns_once_and_falls_back(monkeypatch):
    monkeypatch.setattr(backends, "native", None)
    backends._warn.cache_clear()
    inputs = delta_inputs()
    with pytest.warns(UserWarning, match="native kernels are missing") as caught:
        outputs = [delta_rule(**inputs)[0] for _ in range(2)]
    assert len(caught) == 1
    assert torch.equal(outputs[0], delta_rule(**inputs, backend="torch")[0])
    with pytest.raises(RuntimeError, match="native kernels are missing"):
        native(**inputs)
