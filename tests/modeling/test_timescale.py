"""The setting `timescale`, which says where the forget gates start."""

import math

import pytest
import torch

from statetrack.modeling.architectures import ARCHITECTURES, BUILT_IN
from statetrack.modeling.gates import decay_gate

GATED = [name for name in BUILT_IN if "timescale" in ARCHITECTURES[name].config_class.settings()]


def build(name, **settings):
    torch.manual_seed(0)
    lm = ARCHITECTURES[name]
    return lm(lm.config_class(vocab_size=8, hidden_size=16, **settings))


def of_decay(mixer):
    return mixer.decay(torch.zeros(1, 1, 16)).abs()


def of_rate_and_step(mixer):
    return decay_gate(torch.zeros(()), A_log=mixer.A_log, bias=mixer.dt_bias)


@pytest.mark.parametrize(
    ("name", "settings", "gate"),
    [
        ("gated_deltanet", {}, of_decay),
        ("gated_deltaproduct", {}, of_decay),
        ("hybrid", {}, of_decay),
        ("kda", {}, of_decay),
        ("kda", {"bounded_gate": True}, of_decay),
        ("complex_kda", {}, of_decay),
        ("m2rnn", {}, of_rate_and_step),
        ("mamba2", {}, of_rate_and_step),
        ("mamba", {}, lambda mixer: decay_gate(torch.zeros(()), A_log=mixer.A_log[:, 0], bias=mixer.dt_proj.bias)),
        ("mamba3", {}, lambda mixer: decay_gate(torch.zeros(()), A_log=torch.zeros(()), bias=mixer.dt_bias)),
        ("pd_ssm", {}, lambda mixer: mixer.magnitude[-1].bias.sigmoid()),
        ("register", {}, lambda mixer: mixer.route_bias.softmax(-1).diagonal()),
        ("gla", {}, lambda mixer: mixer.gk_proj.up.bias.sigmoid() ** (1 / 16)),
        ("rwkv7", {}, lambda mixer: (-math.exp(-0.5) * mixer.w_lora.up.bias.sigmoid()).exp()),
        ("mlstm", {}, lambda mixer: mixer.f_proj.bias.sigmoid()),
        ("lstm", {}, lambda mixer: mixer.rnn.bias_ih_l0.chunk(4)[1].sigmoid()),
        ("gru", {}, lambda mixer: mixer.rnn.bias_ih_l0.chunk(3)[1].sigmoid()),
        ("fixed_point", {}, lambda mixer: mixer.decay_proj.bias.sigmoid()),
        ("belief_rnn", {}, lambda mixer: 1 - mixer.g_proj.bias.sigmoid()),
    ],
)
def test_a_forget_gate_starts_at_its_timescale(name, settings, gate):
    start = gate(build(name, timescale=3, **settings).model.layers[0].attn)
    torch.testing.assert_close(start, torch.full_like(start, math.exp(-1 / 3)))


@pytest.mark.parametrize("name", GATED)
def test_a_timescale_beyond_the_reach_of_a_gate_leaves_its_weights_finite(name):
    for timescale in (1e-9, 2**20):
        assert all(weight.isfinite().all() for weight in build(name, timescale=timescale).parameters())
