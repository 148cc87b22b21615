import copy

import pytest
import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.fast_paths import replay
from statetrack.modeling.fast_paths.replay import Replayer
from statetrack.modeling.fast_paths.switch import fast_paths


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(replay, "PATIENCE", 1)


def replayed_steps(model, loss_of, batches, scales=None):
    """Trains beside a plain twin, whose bits it must have. Returns the steps at which no Python ran the model."""
    twin = copy.deepcopy(model)
    replayer = Replayer(model)
    ran = set()
    for step, (batch, scale) in enumerate(zip(batches, scales or [1] * len(batches), strict=True)):

        def differentiate(batch, model=model, step=step, scale=scale):
            ran.add((step, model))
            with fast_paths(model):
                loss = scale * loss_of(model, batch)
            loss.backward()
            return [loss]

        twin.zero_grad()
        with torch.random.fork_rng():
            (loss,) = replayer.run(differentiate, [batch], constants=scale)
            drawn_next = torch.rand(1)
        assert torch.equal(loss, *differentiate(batch, twin))
        assert drawn_next == torch.rand(1)
        gradients = ([weight.grad for weight in each.parameters()] for each in (model, twin))
        torch.testing.assert_close(*gradients, rtol=0, atol=0)
        torch.optim.SGD([*model.parameters(), *twin.parameters()], lr=0.1).step()
    return [step for step in range(len(batches)) if (step, model) not in ran]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_architecture_is_replayed_with_the_plain_bits(name):
    layers = {} if name == "hybrid" else {"num_hidden_layers": 1}
    config = AutoConfig.for_model(f"statetrack_{name}", vocab_size=11, hidden_size=16, **layers)
    model = AutoModelForCausalLM.from_config(config).train()
    assert replayed_steps(model, lambda model, ids: model(ids).logits.sin().mean(), torch.randint(11, (3, 2, 5))) == [2]


def test_another_shape_or_constant_begins_again():
    batches = [torch.randn(rows, 3) for rows in (2, 2, 2, 4, 4, 4, 4, 4, 4)]
    scales = [1] * 6 + [2] * 3
    assert replayed_steps(nn.Linear(3, 2), lambda model, x: model(x).square().sum(), batches, scales) == [2, 5, 8]


@pytest.mark.parametrize(
    "loss_of",
    [lambda model, x: model(x).sum() * (2 if x[0] > 0 else 3), lambda model, x: model(x)[x > 0].mean()],
    ids=["a branch", "a shape"],
)
def test_a_pass_that_follows_its_values_elsewhere_is_run_plainly(loss_of):
    batches = torch.rand(5, 3) + 1
    batches[3, 0] = -1
    assert replayed_steps(nn.Linear(3, 3), loss_of, batches) == [2]


def test_a_recording_that_missed_something_is_not_used():
    assert not replayed_steps(nn.Linear(3, 3), lambda model, x: model(x).sum() * x.tolist()[0], torch.randn(4, 3))


def test_a_pass_that_draws_at_random_draws_what_the_plain_one_would():
    def loss_of(model, x):
        return (model(x) * torch.randn_like(x)).sum()

    assert replayed_steps(nn.Linear(3, 3), loss_of, torch.randn(4, 3)) == [2, 3]


def test_a_module_that_leaves_training_mode_begins_again():
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(1.0))
    replayer = Replayer(model)

    def differentiate(x):
        loss = model(x).square().sum()
        loss.backward()
        return [loss]

    assert [replayer.run(differentiate, [torch.ones(3)], None)[0] for _ in range(3)] == [0, 0, 0]
    model[1].eval()
    assert replayer.run(differentiate, [torch.ones(3)], None)[0] > 0
