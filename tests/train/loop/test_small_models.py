import pytest
import torch
from torch import nn

from statetrack.modeling.fast_paths.switch import NativeLinear
from statetrack.modeling.kernels import native
from statetrack.train import load_recipe
from statetrack.train.loop.machine import start_accelerator
from statetrack.train.loop.models import starting_model
from statetrack.train.loop.run import open_run
from statetrack.train.loop.small_models import tuned_if_small

pytestmark = pytest.mark.skipif(not native.multiplies_fast(), reason="the native multiply needs AVX2 or NEON")
IDS = torch.arange(3 * 67).view(3, 67) % 29


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def prepared(mixed_precision=None, **changes):
    recipe = load_recipe("any-task", task="repl", **changes)
    return starting_model(recipe)[0].train(), recipe, start_accelerator("cpu", mixed_precision)


def gradients(model):
    return torch.autograd.grad(model(IDS, labels=IDS).loss, list(model.parameters()))


@pytest.mark.parametrize("model_type", ["deltaproduct", "mamba"])  # the second has a layer with a bias
def test_tuning_changes_only_rounding_and_is_undone(model_type):
    model, *rest = prepared(model_type=model_type, model={"hidden_size": 24})
    expected = gradients(model)
    calls = []
    model.lm_head.register_forward_hook(lambda module, inputs, output: calls.append(type(output.grad_fn).__name__))
    with tuned_if_small(model, *rest):
        torch.testing.assert_close(gradients(model), expected)
    assert calls == ["linearBackward"]
    assert {type(module) for module in model.modules() if isinstance(module, nn.Linear)} == {nn.Linear}
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(
    ("changes", "native_head", "torch_threads"),
    [
        ({}, True, 1),
        ({"tokens_per_step": 65_536}, True, 2),
        ({"model_type": "transformer", "model": {"hidden_size": 32}}, True, 2),
        ({"model": {"hidden_size": 512}}, False, 2),
        ({"model": {"backend": "torch"}}, False, 2),
        ({"mixed_precision": "bf16"}, False, 2),
    ],
)
def test_each_remedy_applies_only_where_it_helps(changes, native_head, torch_threads):
    model, *rest = prepared(**changes)
    with tuned_if_small(model, *rest):
        assert isinstance(model.lm_head, NativeLinear) == native_head
        assert (torch.get_num_threads(), native.thread_count()) == (torch_threads, 2)


def test_a_users_class_or_hook_is_never_replayed():
    class Own(nn.Identity):
        pass

    model, *rest = prepared(model={"hidden_size": 16})
    with tuned_if_small(model, *rest) as replayer:
        assert replayer
    with model.lm_head.register_forward_hook(lambda *arguments: None), tuned_if_small(model, *rest) as replayer:
        assert not replayer
    model.model.norm = Own()
    with tuned_if_small(model, *rest) as replayer:
        assert not replayer


def test_replays_change_no_bit_of_a_run():
    stages = [{"length": length, "spacing": 1} for length in (3, 5)]
    costs = {"gate_penalty": 0.1, "logit_penalty": 1.0, "max_grad_norm": 0.1}
    recipe = load_recipe("s3-words", curriculum=stages, max_stage_steps=12, tokens_per_step=64, **costs)
    with open_run(recipe, device="cpu") as replayed, open_run(recipe, device="cpu") as plain:
        plain.replayer = None
        for _ in range(24):
            assert replayed.step(stop=False) == plain.step(stop=False)
        assert replayed.replayer.recording
    torch.testing.assert_close(replayed.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)
