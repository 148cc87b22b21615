from functools import partial

import pytest
import torch
from transformers.models.mamba.modeling_mamba import mamba_selective_scan

from statetrack.dataset_scripts import PfsaSettings, generate_trace, random_automaton
from statetrack.dataset_scripts.tasks.transcripts.statements import Step
from statetrack.modeling.kernels import native, triton_adapter
from statetrack.modeling.kernels.scans import (
    belief_scan,
    diagonal_scan,
    interpreter_scan,
    matrix_rnn,
    pd_scan,
    register_scan,
    selective_scan,
)
from statetrack.modeling.kernels.trapezoid import trapezoid_rule
from support.operators import assert_matches, fla_naive, outputs_and_gradients


def diagonal_inputs(B=2, T=37, C=141):
    return {"x": torch.randn(B, T, C), "decay": 2 * torch.rand(B, T, C) - 1, "state": torch.randn(B, C)}


def selective_inputs(B=2, T=37, C=141, N=5):
    vectors = {"x": torch.randn(B, T, C), "dt": torch.rand(B, T, C), "A": -3 * torch.rand(N, C)}
    return vectors | {"write": torch.randn(B, T, N), "read": torch.randn(B, T, N), "state": torch.randn(B, N, C)}


def matrix_inputs(B=2, T=37, H=3, K=11, V=19):
    vectors = {"q": torch.randn(B, T, H, K), "k": torch.randn(B, T, H, K), "v": torch.randn(B, T, H, V)}
    return vectors | {
        "forget": torch.rand(B, T, H),
        "W": torch.randn(H, V, V) / V**0.5,
        "state": torch.randn(B, H, K, V),
    }


def belief_inputs(B=2, T=37, H=3, N=19, power=8):
    return {"M": torch.rand(B, T, H, N, N) ** power, "state": torch.rand(B, H, N).softmax(-1)}


def pd_inputs(B=2, T=37, N=19):
    decay = torch.nn.functional.normalize(torch.randn(B, T, 2, N), dim=2) * torch.rand(B, T, 1, N) ** 0.1
    vectors = {"x": torch.randn(B, T, 2, N), "decay": decay, "state": torch.randn(B, 2, N)}
    return vectors | {"scores": torch.randn(B, T, N, N) - 3}  # mostly below the zeros that fill a short vector


def register_inputs(B=2, T=37, H=3, N=19, V=21):
    choices = {"P": (3 * torch.randn(B, T, N, N + 1)).softmax(-1), "read": torch.randn(B, T, H, N).softmax(-1)}
    return choices | {"v": torch.randn(B, T, V), "state": torch.randn(B, N, V)}


def interpreter_inputs(B=2, T=9, K=17, N=19, H=3, V=21, G=23):
    shapes = {"M": (B, T, K, K + 1), "names": (B, T + K - 1, N), "picks": (B, T, H, K)}
    choices = {name: (2 * torch.randn(shape)).softmax(-1) for name, shape in shapes.items()}
    weights = {"W_in": torch.randn((H + 1) * V, G) / V**0.5, "W_out": torch.randn(G, V + K + 1) / G**0.5}
    vectors = {"u": torch.randn(B, T, G), "bias": torch.randn(B, T, V + K + 1), "state": torch.randn(B, N + 1, V)}
    return choices | weights | vectors


def trapezoid_inputs(B=2, T=37, H=3, K=11, V=19, A=4):
    vectors = {"q": torch.randn(B, T, H, K), "k": torch.randn(B, T, H, K), "v": torch.randn(B, T, H, V)}
    gates = {"decay": torch.rand(B, T, H) ** 0.1, "early": torch.rand(B, T, H), "late": torch.rand(B, T, H)}
    state = {"state": torch.randn(B, H, K, V), "last_k": torch.randn(B, H, K), "last_v": torch.randn(B, H, V)}
    return vectors | gates | state | {"angles": 3 * torch.randn(B, T, H, A)}


def cell_inputs(parts, B=19, T=37, N=21):
    gates = (parts + 2) * N
    weights = {"U": torch.randn(gates, N) / N**0.5, "bias": torch.randn(gates)}
    return {"from_x": 2 * torch.randn(B, T, gates), "state": torch.randn(B, parts, N)} | weights


def cell(from_x, U, bias, state=None, backend="native"):
    """The reference is torch's own GRU or LSTM."""
    gates, N = U.shape
    state = from_x.new_zeros(len(from_x), gates // N - 2, N) if state is None else state
    if backend == "native":
        return native.cell_scan(from_x, U, bias, state)
    weights = {"weight_ih_l0": torch.eye(gates).to(U), "bias_ih_l0": 0 * bias, "weight_hh_l0": U, "bias_hh_l0": bias}
    h, *c = state.transpose(0, 1).split(1)
    rnn = (torch.nn.LSTM if c else torch.nn.GRU)(gates, N, batch_first=True)
    y, after = torch.func.functional_call(rnn, weights, (from_x, (h, *c) if c else h))
    return y, (torch.cat(after) if c else after).transpose(0, 1)


def trapezoid(last_k, last_v, state=None, **inputs):
    S = last_k.unsqueeze(-1) * last_v.unsqueeze(-2) if state is None else state
    output, after = trapezoid_rule(**inputs, state=(S, last_k, last_v))
    return output, *after


CASES = {
    "belief": (belief_scan, belief_inputs),
    "belief, fading": (partial(belief_scan, fade_below=0.05), belief_inputs),
    "belief, whole vectors": (belief_scan, partial(belief_inputs, N=16)),
    # A lone belief of two states has one free gradient, a difference that can cancel to nothing. So there are several.
    "belief, tiny": (belief_scan, partial(belief_inputs, T=1, N=2, power=1)),
    "gru": (cell, partial(cell_inputs, 1)),
    "gru, tiny": (cell, partial(cell_inputs, 1, 1, 1, 1)),
    "lstm": (cell, partial(cell_inputs, 2)),
    "lstm, whole vectors": (cell, partial(cell_inputs, 2, 3, 50, 64)),
    "diagonal": (diagonal_scan, diagonal_inputs),
    "diagonal, tiny": (diagonal_scan, partial(diagonal_inputs, 1, 1, 1)),
    "interpreter": (interpreter_scan, interpreter_inputs),
    "interpreter, hard": (partial(interpreter_scan, hard=True), partial(interpreter_inputs, K=10, N=16, V=6, G=64)),
    "interpreter, tiny": (interpreter_scan, partial(interpreter_inputs, 1, 2, 1, 1, 1, 1, 1)),
    "pd": (pd_scan, pd_inputs),
    "pd, whole vectors": (pd_scan, partial(pd_inputs, N=32)),
    "pd, tiny": (pd_scan, partial(pd_inputs, 1, 1, 1)),
    "register": (register_scan, register_inputs),
    "register, whole vectors": (register_scan, partial(register_inputs, N=15, V=16)),
    "register, tiny": (register_scan, partial(register_inputs, 1, 1, 1, 1, 1)),
    "trapezoid": (trapezoid, trapezoid_inputs),
    "trapezoid, tiny": (trapezoid, partial(trapezoid_inputs, 1, 1, 1, 2, 1, 1)),
    "selective": (selective_scan, selective_inputs),
    "selective, negative": (partial(selective_scan, negative=True), selective_inputs),
    "selective, tiny": (selective_scan, partial(selective_inputs, 1, 1, 1, 1)),
    "matrix": (matrix_rnn, matrix_inputs),
    "matrix, clipped": (partial(matrix_rnn, clip=0.5), partial(matrix_inputs, K=16, V=16)),
    "matrix, tiny": (matrix_rnn, partial(matrix_inputs, 1, 1, 1, 1, 1)),
}


@pytest.fixture(params=CASES)
def case(request):
    torch.manual_seed(0)
    function, inputs = CASES[request.param]
    return function, inputs()


def test_native_matches_reference(instruction_set, case):
    function, inputs = case
    assert_matches(partial(function, backend="native"), partial(function, backend="reference"), inputs)


def test_torch_matches_reference(case):
    function, inputs = case
    assert_matches(partial(function, backend="torch"), partial(function, backend="reference"), inputs)


def test_strided_inputs_and_no_state(case):
    function, inputs = case
    inputs = {name: torch.cat([x, x], dim=-1)[..., : x.shape[-1]] for name, x in inputs.items() if name != "state"}
    assert_matches(partial(function, backend="native"), partial(function, backend="reference"), inputs)


def test_same_bits_at_any_thread_count(at_each_thread_count, case):
    first, *others = at_each_thread_count(lambda: outputs_and_gradients(*case))
    assert all(torch.equal(first[name], other[name]) for other in others for name in first)


@pytest.mark.parametrize("which", ["diagonal", "selective", "matrix", "belief", "pd", "register", "interpreter", "gru"])
def test_a_wrong_shape_is_an_exception(which):
    function, inputs = CASES[which][0], CASES[which][1]()
    for name, x in inputs.items():
        with pytest.raises((ValueError, RuntimeError), match=r"has shape|size"):
            function(**inputs | {name: x[..., 1:]}, backend="native")


@pytest.mark.parametrize(
    ("name", "shapes", "scalar"),
    [
        ("belief_scan", [(2, 3, 2, 25), (2, 2, 5)], 0.0),
        ("cell_scan", [(2, 3, 20), (20, 5), (20,), (2, 2, 5)], 0.0),
        ("diagonal_scan", [(2, 3, 5), (2, 3, 5), (2, 5)], 0.0),
        (
            "interpreter_scan",
            [(2, 3, 2, 3), (2, 4, 5), (2, 3, 1, 2), (2, 3, 7), (2, 3, 6), (2, 6, 7), (2, 7, 6), (2, 6, 3)],
            False,
        ),
        ("pd_scan", [(2, 3, 10), (2, 3, 10), (2, 3, 5, 5), (2, 10)], 0.0),
        ("register_scan", [(2, 3, 4, 5), (2, 3, 6), (2, 3, 2, 4), (2, 4, 6)], 0.0),
        ("selective_scan", [(2, 3, 5), (2, 3, 5), (2, 4, 5), (2, 3, 1, 4), (2, 3, 1, 4), (2, 4, 5)], True),
        ("matrix_rnn", [(2, 3, 2, 4), (2, 3, 2, 4), (2, 3, 2, 5), (2, 3, 2, 1), (2, 2, 5, 5), (2, 2, 4, 5)], 1.0),
    ],
)
def test_opcheck(name, shapes, scalar):
    tensors = [torch.rand(shape, requires_grad=True) for shape in shapes]
    torch.library.opcheck(getattr(torch.ops.statetrack, name).default, (*tensors, scalar))


def test_diagonal_scan_is_hgrn():
    def hgrn(x, decay, state):
        return fla_naive("hgrn", "naive_recurrent_hgrn")(x, decay.log(), state)[0]

    inputs = diagonal_inputs()
    assert_matches(diagonal_scan, hgrn, inputs | {"decay": inputs["decay"].abs()})


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("shape", [(2, 37, 3, 5), (2, 37, 3, 1), (1, 1, 1, 5)])
def test_diagonal_scan_takes_more_axes_and_a_shared_decay(shape, backend):
    def loop(x, decay, state):
        steps = zip(x.unbind(1), decay.expand_as(x).unbind(1), strict=True)
        return torch.stack([state := factor * state + write for write, factor in steps], dim=1)

    torch.manual_seed(0)
    inputs = {"x": torch.randn(2, 37, 3, 5), "decay": 2 * torch.rand(shape) - 1, "state": torch.randn(2, 3, 5)}
    assert_matches(partial(diagonal_scan, backend=backend), loop, inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": torch.ones(3, 3)}, "at least three axes"),
        ({"x": torch.ones(3, 0, 3)}, "none of them empty"),
        ({"x": torch.ones(3, 3, 3, dtype=torch.complex64)}, "x must be a floating-point tensor, not torch.complex64"),
        ({"decay": 0.5}, "decay must be a floating-point tensor, not float"),
        ({"decay": torch.ones(3, 3)}, "decay has shape"),  # which would be taken for [T,C]
        ({"state": torch.ones(3)}, "state has shape"),
        ({"state": torch.ones(3, 3, device="meta")}, "state is on meta"),
        ({"backend": "cuda"}, "backend is 'cuda'"),
    ],
)
def test_diagonal_scan_names_a_bad_argument(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        diagonal_scan(**diagonal_inputs(3, 3, 3) | {"backend": "torch"} | changes)


def test_a_negative_decay_reaches_hgrn_through_the_sign_gauge(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr(triton_adapter, "_installed", lambda: True)
    monkeypatch.setattr(triton_adapter, "_kernel", lambda *_: fla_naive("hgrn", "naive_recurrent_hgrn"))
    torch.manual_seed(0)
    fla, reference = (partial(diagonal_scan, backend=backend) for backend in ("fla", "reference"))
    assert_matches(fla, reference, diagonal_inputs())


def test_selective_scan_is_that_of_transformers():
    def theirs(x, dt, A, write, read):
        return mamba_selective_scan(*(each.float() for each in (x.mT, dt.mT, A.T, write.mT, read.mT))).mT

    inputs = selective_inputs()
    del inputs["state"]
    assert_matches(lambda **x: selective_scan(**x)[0], theirs, inputs)


def test_negative_mamba_is_gla_through_the_sign_gauge():
    def gla(x, dt, A, write, read):  # one head for each channel, with one value
        decay = 2 * (dt.unsqueeze(-1) * A.T).exp() - 1
        signs = decay.detach().sign().cumprod(1)
        q, k = signs * read.unsqueeze(2) * len(A) ** 0.5, signs * write.unsqueeze(2)
        return fla_naive("gla", "naive_recurrent_gla")(q, k, (dt * x).unsqueeze(-1), decay.abs().log())[0].squeeze(-1)

    torch.manual_seed(0)
    inputs = selective_inputs(C=9)
    del inputs["state"]
    assert_matches(lambda **x: selective_scan(**x, negative=True)[0], gla, inputs)


def test_matrix_rnn_with_one_row_and_no_memory_is_a_tanh_rnn():
    def elman(v, W):
        weights = {"weight_ih_l0": torch.eye(19, dtype=v.dtype), "weight_hh_l0": W[0].T}
        return torch.func.functional_call(torch.nn.RNN(19, 19, bias=False, batch_first=True), weights, v[:, :, 0])[0]

    def ours(v, W):
        ones = torch.ones(2, 37, 1, 1)
        return matrix_rnn(ones, ones, v, forget=torch.zeros(2, 37, 1), W=W)[0][:, :, 0]

    torch.manual_seed(0)
    assert_matches(ours, elman, {name: x for name, x in matrix_inputs(H=1).items() if name in ("v", "W")})


def test_belief_scan_can_be_the_exact_filter_where_a_linear_scan_would_underflow():
    automaton = random_automaton(0)
    trace = generate_trace(PfsaSettings(length=500, automaton=automaton))
    values = iter(trace.values)
    M = [
        torch.tensor(automaton.moves[each.name]).T
        if isinstance(each, Step)
        else (torch.tensor(automaton.observations[each.name]) == int(next(values))).float().diag()
        for each in trace.statements
    ]
    found = belief_scan(torch.stack(M)[None, :, None], state=torch.tensor([[automaton.start]]))[0, :, 0]
    exact = [list(belief.values()) for belief in trace.filtered(len(M)).snapshots.values()]
    torch.testing.assert_close(found, torch.tensor(exact[1:]), atol=1e-5, rtol=0)
    assert not torch.linalg.multi_dot(M).any()


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_fading_holds_down_a_leak_and_spares_a_belief_that_is_not_faint(backend):
    leak = torch.tensor([[1 - 1e-4, 0, 1e-4], [0, 1 - 1e-4, 1e-4], [0, 0, 1]]).expand(1, 5000, 1, 3, 3)
    run = partial(belief_scan, leak, state=torch.tensor([[[0.9, 0.1, 0]]]), backend=backend)
    assert run()[0, -1, 0, 2] == pytest.approx(1 - (1 - 1e-4) ** 5000, rel=1e-3)
    first, second, leaked = run(fade_below=0.03)[0, -1, 0].tolist()
    assert 0.1 * leaked * (1 - leaked / 0.03) == pytest.approx(1e-4, rel=0.01)  # it loses what it gains
    assert first / second == pytest.approx(9, rel=1e-3)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_evidence_for_a_belief_that_underflowed_leaves_the_gradient_finite(backend):
    against, for_it = torch.tensor([1e-6, 1.0]), torch.tensor([1.0, 1e-6])
    evidence = torch.stack([against] * 10 + [for_it] * 20).requires_grad_()
    last = belief_scan(evidence.diag_embed()[None, :, None], backend=backend)[0, -1, 0]
    last[0].backward()
    assert last[0] == 0
    # No small change in the evidence brings the state back.
    torch.testing.assert_close(evidence.grad * evidence, torch.zeros(30, 2))


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_pd_scan_sends_a_tie_to_the_first_row_and_shows_a_score_of_nan(instruction_set, backend):
    inputs = pd_inputs(B=1, T=1) | {"x": torch.zeros(1, 1, 2, 19), "scores": torch.zeros(1, 1, 19, 19)}
    inputs["scores"][..., [4, 18], :] = 1
    assert pd_scan(**inputs, backend=backend)[0, 0, 0].nonzero().tolist() == [[4]]
    inputs["scores"][..., 7, 17] = torch.nan
    assert pd_scan(**inputs, backend=backend).isnan().any()


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_register_scan_with_one_hot_choices_only_moves_numbers(instruction_set, backend):
    inputs = register_inputs(B=1, T=300)
    routes, reads = inputs["P"][0].argmax(-1), inputs["read"][0].argmax(-1)
    slots, expected = inputs["state"][0], []
    for route, read, value in zip(routes, reads, inputs["v"][0], strict=True):
        slots = torch.cat([slots, value[None]])[route]
        expected.append(slots[read])
    one_hot = {"P": torch.eye(20)[routes][None], "read": torch.eye(19)[reads][None]}
    output, state = register_scan(**inputs | one_hot, backend=backend)
    assert torch.equal(output[0], torch.stack(expected)) and torch.equal(state[0], slots)


def test_the_trapezoid_rule_keeps_its_phase_over_a_thousand_turns():
    torch.manual_seed(0)
    inputs = trapezoid_inputs(B=1, T=2000, H=1, K=2, V=1, A=1)
    del inputs["state"], inputs["last_k"], inputs["last_v"]
    inputs |= {"decay": torch.ones(1, 2000, 1), "angles": 3 + torch.rand(1, 2000, 1, 1)}
    expected, _ = trapezoid_rule(**{name: x.double() for name, x in inputs.items()}, backend="reference")
    assert (trapezoid_rule(**inputs)[0] - expected).abs().max() < 1e-5 * expected.abs().max()
