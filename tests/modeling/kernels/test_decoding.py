import pytest
import torch

from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.kernels import native
from statetrack.modeling.mixers.deltanet import DeltaNet


@pytest.fixture
def short_cuts(monkeypatch):
    taken, real = [], native.delta_token
    monkeypatch.setattr(native, "delta_token", lambda *args, **options: taken.append(1) or real(*args, **options))
    return taken


def mixer_and_input(name, **settings):
    torch.manual_seed(0)
    mixer = small_model(name, **settings).model.layers[0].attn
    torch.nn.init.normal_(mixer.o_norm.weight)
    return mixer, torch.randn(3, 6, mixer.config.hidden_size)


def assert_decodes_as_it_reads(mixer, x):
    expected = mixer(x, None)
    outputs, state = [], None
    with torch.no_grad():
        for token in x.split(1, dim=1):
            y, state = mixer(token, state)
            outputs.append(y)
    torch.testing.assert_close((torch.cat(outputs, dim=1), state), expected)


@pytest.mark.parametrize(
    ("name", "settings", "taken"),
    [
        ("deltanet", {"use_output_gate": False, "use_silu": False, "allow_neg_eigval": False}, True),
        ("deltaproduct", {"num_householder": 3, "head_dim": 19, "expand_v": 2, "hard_beta": True}, True),
        ("gated_deltaproduct", {"conv_size": 7, "norm_eps": 0.01}, True),
        ("deltanet", {"backend": "torch"}, False),
        ("deltanet", {"write_gate": True}, False),
        ("deltanet", {"gate_conv": True}, False),
        ("deltanet", {"use_short_conv": False}, False),
        ("kda", {}, False),
    ],
)
def test_one_token_at_a_time_gives_what_the_whole_text_does(instruction_set, short_cuts, name, settings, taken):
    assert_decodes_as_it_reads(*mixer_and_input(name, **settings))
    assert len(short_cuts) == (5 if taken else 0)


def test_a_subclass_may_decay_each_channel(short_cuts):
    class ByChannel(DeltaNet):
        def decay(self, x):
            return self.q_proj(x).unflatten(-1, (self.config.num_heads, -1)).tanh()

    mixer, x = mixer_and_input("deltanet")
    assert_decodes_as_it_reads(ByChannel(mixer.config), x)
    assert short_cuts


@pytest.mark.parametrize("layer", ["k_conv1d", "o_norm", "v_proj", "b_gate"])
def test_a_hook_on_any_layer_takes_effect(layer):
    mixer, x = mixer_and_input("deltaproduct")
    mixer.get_submodule(layer).register_forward_pre_hook(lambda module, inputs: (-inputs[0], *inputs[1:]))
    assert_decodes_as_it_reads(mixer, x)


def test_a_state_of_the_wrong_shape_is_refused():
    mixer, x = mixer_and_input("deltanet")
    S, *windows = mixer(x, None)[1]
    with torch.no_grad(), pytest.raises(ValueError, match="a window has shape"):
        mixer(x[:, :1], (S, windows[0][:, 1:], *windows[1:]))
