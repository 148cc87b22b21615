"""What cuDNN and MPS do to a model, reproduced on the CPU."""

from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM

from statetrack import register_mixer
from statetrack.modeling import cells, require_sound
from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.kernels.trapezoid import trapezoid_rule
from support.operators import assert_same_model

IDS = torch.arange(18).view(2, 9)
cudnn = torch.backends.cudnn


class Sharing(nn.Module):
    """Holds one of torch's RNNs, two tied weights, and a weight that is a part of another."""

    def __init__(self, config):
        super().__init__()
        width = config.hidden_size
        self.rnn = nn.GRU(width, width, batch_first=True)
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.second.weight = self.first.weight
        self.row = nn.Parameter(self.first.weight.data[1])

    def forward(self, x, state):
        y, h = self.rnn(self.first(x), state and state[0].transpose(0, 1))
        return self.second(y) * self.row, (h.transpose(0, 1),)


@pytest.fixture(autouse=True)
def registered():
    register_mixer("sharing")(Sharing)


def as_on_cudnn(model):
    for rnn in (module for module in model.modules() if isinstance(module, nn.RNNBase)):
        weights = list(rnn.parameters())
        parts = nn.utils.parameters_to_vector(weights).detach().split([weight.numel() for weight in weights])
        for weight, part in zip(weights, parts, strict=True):
            weight.data = part.view_as(weight)
    return model


@pytest.mark.parametrize("name", ["lstm", "gru", "sharing"])
def test_weights_that_share_storage_are_all_saved(name, tmp_path):
    model = as_on_cudnn(small_model(name, tie_word_embeddings=True))
    expected = model(IDS).logits
    model.save_pretrained(tmp_path / "model")
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(tmp_path / "model")(IDS).logits, expected)

    accelerator = Accelerator(cpu=True)
    accelerator.prepare(model)
    accelerator.save_state(tmp_path / "checkpoint")
    for weight in model.parameters():
        weight.data.zero_()
    accelerator.load_state(tmp_path / "checkpoint")
    assert torch.equal(model(IDS).logits, expected)


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForCausalLM])
def test_tied_weights_load_tied_unless_they_were_stored_apart(auto, tmp_path):
    model = small_model("sharing")
    apart = model.model.layers[1].attn.second
    apart.weight = nn.Parameter(apart.weight + 1)
    model.save_pretrained(tmp_path)
    mixers = [block.attn for block in auto.from_pretrained(tmp_path).base_model.layers]
    assert [mixer.first.weight is mixer.second.weight for mixer in mixers] == [True, False]


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_cudnn_is_told_of_a_backward_pass_in_eval_mode(name, monkeypatch):
    told, kernel = [], getattr(torch, name)
    monkeypatch.setattr(torch, name, lambda *arguments: told.append(arguments[6]) or kernel(*arguments))
    monkeypatch.setattr(cells, "LARGEST_NATIVE", 0)
    model = small_model(name, num_hidden_layers=1)
    model(IDS)
    with torch.no_grad():
        model(IDS)
    assert told == [True, False]


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_torchs_kernel_matches_the_loop(name, monkeypatch):
    monkeypatch.setattr(cells, "LARGEST_NATIVE", 0)
    model, reference = small_model(name), small_model(name, backend="reference")
    reference.load_state_dict(model.state_dict())
    assert_same_model(model, reference)


@pytest.mark.parametrize(("matmul", "expected"), [("none", "ieee"), ("tf32", "tf32")])
def test_cudnn_takes_tf32_only_if_the_user_chose_it(matmul, expected, monkeypatch):
    def precisions():
        return cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    monkeypatch.setattr(cudnn, "is_acceptable", lambda x: True)
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(fp32_precision=matmul))
    model, seen, before = small_model("sharing", num_hidden_layers=1), set(), precisions()
    model.model.layers[0].attn.register_forward_hook(lambda *_: seen.add(precisions()))
    model(IDS)
    require_sound(model)
    assert seen == {(expected, expected)} and precisions() == before


class OnMPS(torch.Tensor):
    is_mps = True

    def cpu(self):
        with torch._C.DisableTorchFunctionSubclass():
            return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        result = super().__torch_function__(function, types, arguments, options)
        assert not isinstance(result, OnMPS) or result.cpu().dtype != torch.float64
        return result


def test_mamba3_turns_as_exactly_without_fp64():
    q, k, v = torch.randn(3, 1, 3000, 1, 2)
    ones = torch.ones(1, 3000, 1)
    angles = 3 + torch.rand(1, 3000, 1, 1) / 10

    def run(angles):
        return trapezoid_rule(q, k, v, decay=0.9 * ones, angles=angles, early=ones, late=ones, backend="torch")[0]

    assert torch.equal(run(angles.as_subclass(OnMPS)).cpu(), run(angles))
