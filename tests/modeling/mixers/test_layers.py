"""Whole mixers against layers that others wrote, or against the dense form of their recurrence."""

import pytest
import torch
import torch.nn.functional as F
from transformers import LlamaConfig, Mamba2Config, MambaConfig, xLSTMConfig
from transformers.models.kimi_linear.modeling_kimi_linear import recurrent_kimi_delta_attention
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaRotaryEmbedding
from transformers.models.mamba.modeling_mamba import MambaMixer
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.xlstm.modeling_xlstm import xLSTMLayer

from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.hooks import recording
from statetrack.modeling.kernels import delta_rule
from statetrack.modeling.kernels.scans import diagonal_scan
from statetrack.modeling.mixers import fixed_point
from support.operators import assert_matches


def mixer(name, **settings):
    return small_model(name, **settings).model.layers[0].attn


def assert_same_layer(ours, theirs, call=lambda layer, x: layer(x), rename=None, arguments=(None,)):
    """With the same weights: the outputs, and the gradients of the input and of every weight."""
    rename = {name: (rename or {}).get(name, name) for name in ours.state_dict()}
    theirs.load_state_dict({rename[name]: weight for name, weight in ours.state_dict().items()})
    x = torch.randn(2, 37, 24, requires_grad=True)
    mine, other = ours(x, *arguments), call(theirs, x)
    mine, weights = mine[0] if isinstance(mine, tuple) else mine, torch.randn_like(other)
    actual = [mine, *torch.autograd.grad(mine, [x, *map(ours.get_parameter, rename)], weights)]
    expected = [other, *torch.autograd.grad(other, [x, *map(theirs.get_parameter, rename.values())], weights)]
    for name, a, b in zip(["output", "input", *rename], actual, expected, strict=True):
        assert (a - b).abs().max() <= 1e-4 * b.abs().max(), name


def test_mamba():
    assert_same_layer(mixer("mamba"), MambaMixer(MambaConfig(hidden_size=24, state_size=16), layer_idx=0))


def test_mamba2():
    sizes = {"hidden_size": 24, "num_heads": 4, "head_dim": 12, "state_size": 16, "n_groups": 1}
    assert_same_layer(mixer("mamba2"), Mamba2Mixer(Mamba2Config(**sizes, layer_norm_epsilon=1e-5), layer_idx=0))


@pytest.mark.parametrize("input_bias", [-10, 0, 30])
def test_mlstm(input_bias):
    """With a small epsilon, the norm would hide the scale of the output, and so the whole denominator."""
    ours = mixer("mlstm", norm_eps=1.0)
    ours.i_proj.bias.data.fill_(input_bias)
    config = xLSTMConfig(hidden_size=24, num_heads=4, eps=0.0, norm_eps=1.0, norm_reduction_force_float32=False)
    modules = {"q_proj": "q", "k_proj": "k", "v_proj": "v", "g_proj": "ogate_preact", "o_proj": "out_proj"}
    modules |= {"i_proj": "igate_preact", "f_proj": "fgate_preact"}
    rename = {f"{a}.{part}": f"{b}.{part}" for a, b in modules.items() for part in ("weight", "bias")}
    rename["norm_weight"] = "multihead_norm.weight"
    ours, theirs = ours.double(), xLSTMLayer(config).double()
    ours.register_forward_pre_hook(lambda _, arguments: (arguments[0].double(), None))
    assert_same_layer(ours, theirs, lambda layer, x: layer(x.double())[0], rename)


@pytest.mark.parametrize(("name", "kind"), [("lstm", torch.nn.LSTM), ("gru", torch.nn.GRU)])
def test_the_classic_cells(name, kind):
    assert_same_layer(mixer(name).rnn, kind(24, 24, batch_first=True), lambda layer, x: layer(x)[0])


def test_attention():
    config = LlamaConfig(hidden_size=24, num_attention_heads=4, attn_implementation="sdpa")

    def call(layer, x):
        return layer(x, LlamaRotaryEmbedding(config)(x, torch.arange(x.shape[1])[None]), None)[0]

    assert_same_layer(mixer("transformer"), LlamaAttention(config, 0), call, arguments=(None, None, 0))


@pytest.mark.parametrize("name", ["kda", "complex_kda"])
def test_the_gates_of_kda_drive_the_recurrence_of_transformers(name):
    """Complex KDA goes through the sign gauge."""
    layer = mixer(name)

    def ours(q, k, v, x):
        return delta_rule(q, k, v, beta=2 * x[..., :4].sigmoid(), decay=layer.decay(x))[0]

    def theirs(q, k, v, x):
        decay = layer.decay(x.float())
        assert (decay < 0).any() == (name == "complex_kda")
        signs, beta = decay.detach().sign().cumprod(1), 2 * x[..., :4].sigmoid()
        return recurrent_kimi_delta_attention(q * signs, k * signs, v, decay.abs().log(), beta, None, False)[0]

    q, k, v = F.normalize(torch.randn(3, 2, 37, 4, 6), dim=-1)
    assert_matches(ours, theirs, {"q": q, "k": k, "v": v, "x": torch.randn(2, 37, 24)})


@pytest.mark.parametrize(
    ("name", "settings"),
    [("kda", {"bounded_gate": True}), ("complex_kda", {"spread_init": False}), ("complex_kda", {"spread_init": True})],
)
def test_bounded_gates_start_near_one(name, settings):
    model = small_model(name, **settings)
    decay = type(model)(model.config).model.layers[0].attn.decay(torch.zeros(1, 1, 24))
    assert decay.abs().min() > 0.9 and decay.abs().max() < 0.9991
    assert (decay < 0).any() == settings.get("spread_init", False)


@pytest.mark.parametrize("factors", [1, 2])
def test_the_fixed_point_is_the_dense_rnn(factors):
    """(Λ + (I − Λ) Q) h_t = Λ h_{t-1} + (I − Λ) Q ξ_t, solved token by token."""
    layer = mixer("fixed_point", num_householder=factors, num_sweeps=300).double()
    layer.gamma_bias.data.fill_(-1)
    inputs = torch.randn(1, 12, 24).double()
    h, eye, outputs = torch.zeros(48).double(), torch.eye(48).double(), []
    for x, z in zip(*layer.in_proj(inputs[0]).chunk(2, dim=-1), strict=True):
        both, Q, decay = torch.cat([x, h]), eye, layer.decay_proj(x).sigmoid().diag()
        projected = layer.q_gain * (F.normalize(layer.q_proj.weight) @ both)
        for factor, bias in zip(projected.view(factors, 49), layer.gamma_bias, strict=True):
            u = F.normalize(F.silu(factor[:48]), dim=0)
            Q = (eye - 2 * (factor[48] + bias).sigmoid() * u.outer(u)) @ Q
        xi = F.silu(layer.b_proj(x)) * x
        h = torch.linalg.solve(decay + (eye - decay) @ Q, decay @ h + (eye - decay) @ Q @ xi)
        outputs.append(layer.out_proj(layer.norm(F.silu(z) * F.silu(layer.c_proj(both)) * h)))
    torch.testing.assert_close(layer(inputs, None)[0][0], torch.stack(outputs), rtol=0, atol=1e-5)


def test_the_mamba_form_with_the_kronecker_mixer_is_its_formula():
    """Three sweeps, all with a gradient. The 48 channels are a matrix of 6 by 8."""

    def factor(triangle, gates):
        R = torch.zeros(len(gates), len(gates), dtype=gates.dtype)
        R = R.index_put(tuple(torch.triu_indices(*R.shape)), F.silu(triangle))
        return gates.diag() @ unit(R @ R.T)

    def unit(x):
        return x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()

    def formula(inputs, w):
        xs, zs = (inputs @ w["in_proj.weight"].T).chunk(2, dim=-1)
        ys = [torch.zeros_like(xs[0])] * (len(xs) + 1)
        for _ in range(3):
            H, new = 0, ys[:1]
            for x, before, y in zip(xs, ys, ys[1:], strict=False):
                p = w["q_gain"] * (F.normalize(w["q_proj.weight"]) @ torch.cat([x, before]))
                first, second, gates = p.split([21, 36, 14])
                gates = (gates + w["gamma_bias"]).sigmoid()
                u = x - 2 * torch.kron(factor(first, gates[:6]).T.contiguous(), factor(second, gates[6:])) @ (x - y)
                dt, both = (w["x_proj.weight"] @ x).split([2, 10])
                dt = F.softplus(w["dt_proj.weight"] @ dt + w["dt_proj.bias"])
                B, C = unit((both + w["bc_proj.weight"] @ before).view(2, 5))
                H = (-dt * w["A_log"].exp().T).exp() * H + B.outer(dt * u)
                new.append(F.layer_norm(C @ H + w["D"] * u, [48], w["norm.weight"], w["norm.bias"]))
            ys = new
        ys = torch.stack(ys)
        return (F.silu(zs + ys[:-1] @ w["z_proj.weight"].T) * ys[1:]) @ w["out_proj.weight"].T

    options = {"form": "mamba", "channel_mixer": "kronecker", "state_size": 5, "num_sweeps": 3, "gradient_sweeps": 3}
    layer, x = mixer("fixed_point", **options).double(), torch.randn(1, 9, 24).double()
    weights = dict(layer.named_parameters())
    ours, expected = layer(x, None)[0][0], formula(x[0], weights)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), weights.values()) for y in (ours, expected)))


def test_a_tolerance_stops_the_sweeps_early_and_near_the_fixed_point(monkeypatch):
    def run(**options):
        layer, sweeps = mixer("fixed_point", num_sweeps=300, **options).double(), []
        layer.gamma_bias.data.fill_(-1)
        monkeypatch.setattr(fixed_point, "diagonal_scan", lambda *a, **k: sweeps.append(1) or diagonal_scan(*a, **k))
        with recording([layer.solver]) as calls:
            y, _ = layer(x, None)
        return y, len(sweeps), calls[0][1].residual.max()

    x = torch.randn(2, 12, 24).double()
    (exact, every, _), (early, fewer, residual) = run(), run(tolerance=1e-4)
    assert every == 300 and 2 < fewer < 60 and 0 < residual < 1e-3
    torch.testing.assert_close(early, exact, rtol=0, atol=1e-2)


def assert_same_as_formula(layer, formula):
    """The outputs, and the gradients of the input and of every weight. The formula runs in float64."""

    def ours(x, **weights):
        return torch.func.functional_call(layer, weights, (x, None))[0]

    inputs = {"x": torch.randn(1, 37, 24)} | dict(layer.named_parameters())
    assert_matches(ours, lambda x, **weights: formula(x[0], weights).unsqueeze(0), inputs)


@pytest.mark.parametrize(("rope_fraction", "turning"), [(0.5, 2), (1, 5)])
def test_mamba3_is_a_complex_recurrence_under_the_trapezoid_rule(rope_fraction, turning):
    """Ten real rows are five complex ones."""

    def formula(inputs, w):
        h, write, outputs = 0, 0, []
        for projected in inputs @ w["in_proj.weight"].T:
            z, x, B, C, dt, A, share, theta = projected.split([48, 48, 10, 10, 4, 4, 4, turning])
            B = F.rms_norm(B, [10], w["B_norm.weight"], 1e-5) + w["B_bias"]
            C = F.rms_norm(C, [10], w["C_norm.weight"], 1e-5) + w["C_bias"]
            B, C = (torch.view_as_complex(each.view(4, 5, 1, 2)) for each in (B, C))
            dt, A, share = (each.view(4, 1, 1) for each in (F.softplus(dt + w["dt_bias"]), A, share.sigmoid()))
            theta = F.pad(torch.pi * theta.tanh(), (0, 5 - turning)).view(5, 1)
            step = (-dt * ((1 + A.abs()) ** A.sign() + 1j * theta)).exp()
            last_write, write = write, B * x.view(4, 1, 12)
            h = step * h + dt * ((1 - share) * step * last_write + share * write)
            y = (C.conj() * h).real.sum(1) + w["D"].view(4, 1) * x.view(4, 12)
            outputs.append(w["out_proj.weight"] @ (y.flatten() * F.silu(z)))
        return torch.stack(outputs)

    assert_same_as_formula(mixer("mamba3", state_size=10, rope_fraction=rope_fraction, timescale=3), formula)


def test_pd_ssm_is_a_product_of_dense_complex_matrices():
    def formula(inputs, w):
        def linear(name, x):
            return F.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))

        def gate(name, x):
            return linear(f"{name}.2", F.gelu(linear(f"{name}.0", x))).sigmoid()

        h, outputs = torch.eye(19, dtype=torch.complex128)[0], []
        for x in inputs:
            soft = torch.einsum("k,kij->ij", linear("select_proj", x).softmax(0), w["dictionary"]).softmax(0)
            P = F.one_hot(soft.argmax(0), 19).T + soft - soft.detach()
            delta = torch.polar(gate("magnitude", x), 2 * torch.pi * gate("phase", x))
            h = P.to(h.dtype) @ delta.diag() @ h + torch.complex(*linear("b_proj", x).chunk(2))
            outputs.append(linear("o_proj", torch.cat([h.real, h.imag])) + w["D"] * x)
        return F.layer_norm(torch.stack(outputs), [24], w["norm.weight"], w["norm.bias"])

    assert_same_as_formula(mixer("pd_ssm", state_size=19, timescale=10), formula)


@pytest.mark.parametrize("training", [True, False])
def test_register_is_its_recurrence_soft_in_training_and_discrete_after(training):
    def choose(z):
        soft = z.softmax(-1)
        return soft if training else F.one_hot(z.argmax(-1), z.shape[-1]) + soft - soft.detach()

    def formula(inputs, w):
        S, window, outputs = w["start"], [torch.zeros_like(inputs[0])] * 3, []
        for x in inputs:
            window = [*window[1:], x]
            f = F.silu(w["in_proj.weight"] @ torch.cat(window))
            P = choose((w["route_proj.weight"] @ f).view(5, 6) + w["route_bias"])
            S = P @ torch.cat([S, (w["v_proj.weight"] @ f)[None]])
            read = choose((w["read_proj.weight"] @ f).view(2, 5)) @ S
            outputs.append(w["o_proj.weight"] @ read.flatten() + w["skip_proj.weight"] @ f)
        return torch.stack(outputs)

    layer = mixer("register", state_size=5, slot_size=7, num_heads=2, conv_size=3, timescale=0.7)
    assert_same_as_formula(layer.train(training), formula)


@pytest.mark.parametrize("training", [True, False])
def test_the_interpreter_is_its_recurrence_soft_in_training_and_exact_after(training):
    def decided(soft, exact):
        return soft if training else exact + soft - soft.detach()

    def choose(z):
        return decided(z.softmax(-1), F.one_hot(z.argmax(-1), z.shape[-1]))

    def formula(inputs, w):
        def linear(name, x):
            return w[f"{name}_proj.weight"] @ x

        S, flag, window, outputs = inputs.new_zeros(5, 4), inputs.new_zeros(4), [0 * inputs[0]] * 3, []
        for x in inputs:
            window = [*window[1:], x]
            f = F.silu(linear("in", torch.cat(window)) / 3**0.5)
            names = choose(torch.stack([linear("name", each) for each in window]))
            picked = choose(linear("pick", f).view(2, 3)) @ names @ S
            g = F.silu(linear("u", f) + 3 * linear("operand", torch.cat([*picked, flag])))
            z = linear("score", f) + w["score_bias"] + linear("result", g)[[0, 1, 2, 3, 4, 4, 4, 5]]
            bits = z[:4] + linear("literal", x)
            v, gates = decided(bits.tanh(), bits.sign()), decided(z[4:].sigmoid(), z[4:] > 0)
            offers = choose(linear("offer", f).view(3, 4) + torch.tensor([0, 0, 0, 2])) @ torch.cat(
                [names @ S, v[None]]
            )
            for name, gate, offer in zip(names, gates, offers, strict=False):
                S = S + gate * name[:, None] * (offer - S)
            flag = flag + gates[3] * (v - flag)
            outputs.append(3 * linear("o", g) + linear("skip", f))
        return torch.stack(outputs)

    layer = mixer("interpreter", state_size=5, slot_size=4, conv_size=3)
    layer.score_bias.data.zero_()  # so that about half of the gates are open
    assert_same_as_formula(layer.train(training), formula)


def test_the_interpreters_noise_is_only_in_training():
    layer, x = mixer("interpreter", noise=1), torch.randn(1, 9, 24)
    assert not torch.equal(layer.train()(x, None)[0], layer(x, None)[0])
    assert torch.equal(layer.eval()(x, None)[0], layer(x, None)[0])


def test_pd_ssm_starts_afresh_only_from_a_state_that_is_all_zeros():
    layer, x = mixer("pd_ssm"), torch.randn(1, 1, 24)
    zeros, start = torch.zeros(1, 2, 32), torch.eye(64)[0].view(1, 2, 32)

    def after(h, started):
        return layer(x, (h, torch.tensor([started])))[1][0]

    torch.testing.assert_close(after(zeros, 0.0), after(start, 1.0))
    torch.testing.assert_close(after(3 * start, 0.0), after(3 * start, 1.0))
    torch.testing.assert_close(after(zeros, 1.0), layer.b_proj(x).view(1, 2, 32))


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("mamba3", "rope_fraction", 1.5),
        ("mamba3", "rope_fraction", 0.1),
        ("mamba3", "state_size", 1),
        ("pd_ssm", "state_size", 4096),
        ("register", "state_size", 4096),
        ("interpreter", "conv_size", 300),
    ],
)
def test_a_size_that_cannot_work_is_refused(name, setting, value):
    with pytest.raises(ValueError, match=f"^{setting} is {value}"):
        mixer(name, **{setting: value})


def test_only_the_last_sweep_keeps_a_graph():
    def saved(sweeps):
        layer, sizes = mixer("fixed_point", num_sweeps=sweeps), []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            layer(torch.randn(2, 9, 24), None)
        return sum(sizes)

    assert saved(2) == saved(16) > 0
