import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.modeling.fast_paths.switch import fast_paths, whole_layers
from statetrack.modeling.kernels import native
from statetrack.modeling.mixers.deltanet import DeltaNet


def build(model_type, **settings):
    torch.manual_seed(0)
    sizes = {"vocab_size": 29, "hidden_size": 22, "num_hidden_layers": 2, "num_heads": 2}
    config = AutoConfig.for_model(f"statetrack_{model_type}", **sizes | settings)
    return AutoModelForCausalLM.from_config(config).train()


def run(model, shape=(3, 67)):
    """Returns the logits and every gradient, and how many layers ran whole."""
    ids = torch.randint(29, shape, generator=torch.Generator().manual_seed(1))
    logits = model(ids).logits
    nodes, seen = [logits.grad_fn], set()
    for node in nodes:
        new = {before for before, _ in node.next_functions if before} - seen
        seen |= new
        nodes += new
    whole = sum(node.name() in ("WholeLayerBackward", "attentionBackward") for node in nodes)
    return (logits, *torch.autograd.grad(logits.sin().mean(), list(model.parameters()))), whole


@pytest.mark.parametrize("instructions", native.instruction_sets())
@pytest.mark.parametrize("shape", [(3, 67), (1, 1), (2, 300)])
@pytest.mark.parametrize(
    ("model_type", "settings", "count"),
    [
        ("deltanet", {}, 4),
        ("deltanet", {"use_output_gate": False, "use_silu": False, "allow_neg_eigval": False, "conv_size": 2}, 4),
        ("deltaproduct", {"num_householder": 3, "head_dim": 6, "expand_v": 3, "hard_beta": True}, 4),
        ("gated_deltaproduct", {"num_heads": 1, "head_dim": 5}, 4),
        ("gated_deltanet", {}, 4),
        ("deltanet", {"write_gate": True}, 2),
        ("deltanet", {"use_short_conv": False}, 2),
        ("deltanet", {"conv_size": 1}, 4),
        ("gla", {"head_dim": 6, "timescale": 3}, 4),
        ("kda", {}, 2),
        ("transformer", {"head_dim": 16, "rope_theta": 100}, 4),
        ("transformer", {"head_dim": 6}, 4),
        ("transformer", {"head_dim": 6, "attention_conv_size": 4}, 4),
        ("transformer", {"head_dim": 34}, 2),
        ("hybrid", {"head_dim": 18, "mixers": ["gated_deltanet", "transformer"]}, 4),
    ],
)
def test_whole_layers_give_what_the_layers_do(model_type, settings, count, shape, instructions, monkeypatch):
    monkeypatch.setenv("STATETRACK_ISA", instructions)
    model = build(model_type, **settings)
    with whole_layers(model):
        results, whole = run(model, shape)
    expected, whole_afterwards = run(model, shape)
    assert (whole, whole_afterwards) == (count, 0)
    torch.testing.assert_close(results, expected)


@pytest.mark.parametrize("instructions", native.instruction_sets())
@pytest.mark.parametrize("form", ["vector", "mamba"])
@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"num_sweeps": 4}, (2, 67)),
        ({"num_sweeps": 1}, (1, 1)),
        ({"num_sweeps": 7, "tolerance": 0.3, "gradient_sweeps": 2, "num_householder": 3, "state_size": 5}, (3, 70)),
        ({"tolerance": 0.1}, (3, 4)),
    ],
)
def test_the_native_sweeps_are_the_solvers(form, settings, shape, instructions, monkeypatch):
    monkeypatch.setenv("STATETRACK_ISA", instructions)
    torch.manual_seed(0)
    config = AutoConfig.for_model("statetrack_fixed_point", hidden_size=11, form=form, timescale=2, **settings)
    model = AutoModelForCausalLM.from_config(config).train()
    mixer = model.model.layers[0].attn
    for weight in mixer.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    x = torch.randn(*shape, 11)
    with whole_layers(model):
        y, state = mixer(x, None)
    expected, expected_state = mixer(x, None)
    assert expected_state and not state
    gradients = [torch.autograd.grad(each.sin().mean(), list(mixer.parameters())) for each in (y, expected)]
    torch.testing.assert_close((y, gradients[0]), (expected, gradients[1]))


@pytest.mark.skipif(not native.multiplies_fast(), reason="the short cuts need AVX2 or NEON")
@pytest.mark.parametrize(("checkpointing", "count"), [(False, 4), (True, 0)])
def test_the_switch_may_be_nested_and_leaves_checkpointing_alone(checkpointing, count):
    model = build("deltanet")
    if checkpointing:
        model.activation_checkpointing_enable()
    with fast_paths(model):
        with fast_paths(model):  # as when a run scores its model
            pass
        assert run(model)[1] == count
    assert run(model)[1] == 0


def test_a_layer_with_a_hook_or_of_a_users_class_runs_as_it_is():
    class Own(DeltaNet):
        pass

    model = build("deltanet")
    first, second = model.model.layers
    first.attn.__class__ = Own
    second.attn.k_conv1d.register_forward_hook(lambda *arguments: None)
    second.mlp.up_proj.register_full_backward_hook(lambda *arguments: None)
    with whole_layers(model):
        assert run(model)[1] == 1


def test_a_mixer_inside_a_users_keeps_its_state():
    class InHalves(torch.nn.Module):
        def forward(self, x, state):
            first, state = self.inner(x[:, :30], state)
            second, state = self.inner(x[:, 30:], state)
            return torch.cat([first, second], dim=1), state

    model = build("deltanet")
    block = model.model.layers[0]
    inner, block.attn = block.attn, InHalves()
    block.attn.inner = inner
    with whole_layers(model):
        results, _ = run(model)
    torch.testing.assert_close(results, run(model)[0])


def test_decoding_keeps_its_state():
    model, ids = build("deltaproduct").eval(), torch.arange(9)[None]
    with whole_layers(model):
        last = model(ids[:, 8:], cache=model(ids[:, :8]).cache).logits
    torch.testing.assert_close(last, model(ids).logits[:, 8:])


def test_attention_keeps_its_mask_and_cache_in_training():
    model, ids, mask = build("transformer", head_dim=8), torch.arange(9)[None], torch.arange(9)[None] > 2
    with whole_layers(model):
        padded = model(ids, attention_mask=mask).logits[:, 3:]
        cache = model(ids[:, :8], use_cache=True).past_key_values
        last = model(ids[:, 8:], past_key_values=cache).logits
    torch.testing.assert_close(padded, model(ids[:, 3:]).logits)
    torch.testing.assert_close(last, model(ids).logits[:, 8:])


def test_a_second_backward_pass_is_refused():
    model = build("deltanet")
    with whole_layers(model):
        total = model(torch.arange(9)[None]).logits.sum()
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="only once"):
        total.backward()
