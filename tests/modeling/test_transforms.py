"""Models under torch.export, torch.compile and torch.func."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian, vhp

from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model

IDS = torch.arange(12).view(2, 6)
LEFT = torch.tensor([[0, 0, 1, 1, 1, 1], [1] * 6])
ANYWHERE = torch.tensor([[1, 0, 1, 0, 1, 0], [0, 1, 1, 1, 1, 1]])
REAL = ANYWHERE.bool()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def of_embeddings(model):
    """Returns the model as a function of its embedded input, an input, and a direction."""
    x = model.get_input_embeddings()(IDS[:1]).detach()
    return lambda x: model(inputs_embeds=x).logits.square().mean(), x, torch.randn_like(x)


def smooth_model(name, **settings):
    """The derivative through an argmax is not the true one, so here such choices ignore the input, or stay soft."""
    model = small_model(name, **settings)
    if name == "pd_ssm":
        for block in model.model.layers:
            block.attn.select_proj.weight.data.zero_()
    if name == "register":
        for block in model.model.layers:
            block.attn.route_proj.weight.data.zero_()
            block.attn.read_proj.weight.data.zero_()
            block.attn.route_bias.data.normal_()
    return model.train() if name == "interpreter" else model


def test_an_exported_model_takes_any_mask_and_refuses_packing():
    model = small_model("hybrid", mixers=["deltanet", "transformer", "gru"])
    exported = torch.export.export(model, (IDS,), {"attention_mask": LEFT}).module()
    assert_close(exported(IDS, attention_mask=ANYWHERE).logits[REAL], model(IDS, ANYWHERE).logits[REAL])
    with pytest.raises(RuntimeError, match="needs seq_idx or cu_seqlens"):
        exported(IDS, attention_mask=LEFT + 1)


def test_one_graph_with_a_mask_and_a_cache():
    torch.compiler.reset()
    model = small_model("hybrid", mixers=["mamba", "transformer"])
    first = torch.compile(model, fullgraph=True, backend="eager")(IDS[:, :5], ANYWHERE[:, :5])
    logits = torch.cat([first.logits, model(IDS[:, 5:], ANYWHERE, cache=first.cache).logits], dim=1)
    assert_close(logits[REAL], model(IDS, ANYWHERE).logits[REAL])


@pytest.mark.parametrize("name", BUILT_IN)
def test_vmap(name):
    model = small_model(name)
    logits = torch.vmap(lambda ids, mask: model(ids[None], mask[None]).logits[0])(IDS, ANYWHERE)
    assert_close(logits[REAL], model(IDS, ANYWHERE).logits[REAL])


@pytest.mark.parametrize("name", BUILT_IN)
def test_forward_mode(name):
    model = smooth_model(name)
    function, x, direction = of_embeddings(model)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(x, direction))).tangent
    model.double()
    step = 1e-6 * direction.double()
    assert_close(tangent.double(), (function(x + step) - function(x - step)) / 2e-6)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "fixed_point"])  # whose gradient is one sweep's
def test_the_torch_back_end_has_second_derivatives(name):
    function, x, direction = of_embeddings(smooth_model(name, backend="torch").double())
    step = 1e-6 * direction
    expected = (jacobian(function, x + step) - jacobian(function, x - step)) / 2e-6
    torch.testing.assert_close(vhp(function, x, direction)[1], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "transform",
    [
        vhp,
        lambda function, x, _: jacobian(function, x, vectorize=True),
        lambda function, x, _: torch.vmap(function)(x[None]),
        lambda function, x, direction: torch.func.jvp(function, (x,), (direction,)),
    ],
)
def test_the_native_back_end_names_the_one_that_works(transform):
    with pytest.raises(RuntimeError, match='use backend="torch"'):
        transform(*of_embeddings(small_model("deltaproduct", backend="native")))
