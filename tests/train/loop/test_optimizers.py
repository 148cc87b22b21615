import copy

import pytest
import torch
from accelerate import Accelerator, DistributedType

from statetrack.errors import InputError
from statetrack.modeling.architectures import BUILT_IN
from statetrack.train import load_recipe, train
from statetrack.train.loop import optimizers
from statetrack.train.loop.models import starting_model
from statetrack.train.loop.optimizers import Muon, make_optimizer, orthogonalised, step_directly
from support.recipes import tiny_recipe


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (5, 5)])
def test_singular_vectors_stay_and_values_come_near_one(shape):
    u, _, vh = torch.linalg.svd(torch.randn(shape, dtype=torch.float64), full_matrices=False)
    inner = u.T @ orthogonalised(u * torch.tensor([100, 30, 5, 1, 0.4]) @ vh) @ vh.T
    torch.testing.assert_close(inner, inner.diag().diag())
    assert inner.diag().min() > 0.68 and inner.diag().max() < 1.21


def test_a_zero_gradient_moves_nothing():
    assert not orthogonalised(torch.zeros(3, 4)).any()


def test_steps_are_those_of_torchs_muon_and_adamw(monkeypatch):
    monkeypatch.setattr(optimizers, "orthogonalised", lambda matrix: orthogonalised(matrix.bfloat16()))  # as torch's
    monkeypatch.setattr(optimizers, "native", None)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(7,), (6, 11), (11, 6)]]
    theirs, shared = [each.detach().clone().requires_grad_() for each in ours], {"lr": 0.1, "weight_decay": 0.3}
    every = [
        Muon([{"params": ours[:1]}, {"params": ours[1:]}], **shared),
        torch.optim.AdamW(theirs[:1], **shared),
        torch.optim.Muon(theirs[1:], adjust_lr_fn="match_rms_adamw", **shared),
    ]
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in every:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", BUILT_IN)
def test_muon_takes_the_projections_and_adamw_all_the_rest(name):
    recipe = load_recipe(model_type=name, optimizer="muon")
    model, _ = starting_model(recipe)
    *adamw, muon = ({*group["params"]} for group in make_optimizer(model, recipe).param_groups)
    assert muon.union(*adamw) == {*model.parameters()} and model.model.layers[0].mlp.up_proj.weight in muon
    assert not muon & {model.lm_head.weight, model.model.embeddings.weight} and {each.ndim for each in muon} == {2}


def test_muon_stacks_moves_each_heads_matrix_as_muon_would():
    recipe = load_recipe(model_type="m2rnn", optimizer="muon_stacks", weight_decay=0.5)
    model, _ = starting_model(recipe)
    W = model.model.layers[0].attn.W
    W.grad = torch.randn_like(W)
    heads = [each.detach().clone().requires_grad_() for each in W]
    for head, grad in zip(heads, W.grad, strict=True):
        head.grad = grad.clone()
    Muon([{"params": heads}], lr=recipe.learning_rate, weight_decay=0.5).step()
    make_optimizer(model, recipe).step()
    torch.testing.assert_close(W, torch.stack(heads))


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_a_direct_step_has_the_bits_and_the_state_of_torchs(name):
    recipe = load_recipe(optimizer=name, model={"hidden_size": 16}, weight_decay=0.3)
    ours, _ = starting_model(recipe)
    theirs = copy.deepcopy(ours)
    direct, plain = make_optimizer(ours, recipe), make_optimizer(theirs, recipe)
    for unused in range(3):
        for a, b in list(zip(ours.parameters(), theirs.parameters(), strict=True))[unused:]:
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        step_directly(direct)
        plain.step()
        plain.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(direct.state_dict()["state"], plain.state_dict()["state"], rtol=0, atol=0)
    assert all(each.grad is None for each in ours.parameters())


def test_muon_refuses_a_sharded_model(tmp_path, monkeypatch):
    monkeypatch.setattr(Accelerator, "distributed_type", DistributedType.FSDP)
    with pytest.raises(InputError, match="muon needs whole matrices"):
        train(tiny_recipe(optimizer="muon"), tmp_path)
