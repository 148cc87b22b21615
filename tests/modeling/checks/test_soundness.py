"""The gate against mixers whose scores would mean nothing."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, GPT2Config

from statetrack import register_mixer
from statetrack.modeling import UnsoundMixerError, require_sound
from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.checks.soundness import check_mixer

PASSED = ["causality", "independence", "cache"]


def next_token(x):
    return F.pad(x[:, 1:], (0, 0, 0, 1))


def columns(x):
    return torch.arange(x.shape[1]).unsqueeze(-1)


# What a mixer adds to its running sum, from itself and its input.
SOUND = {
    "plain": lambda mixer, x: 0,
    "dropout": lambda mixer, x: F.dropout(x, 0.5, mixer.training) * (1 + mixer.training * random.random()),
    "spectral_norm": lambda mixer, x: mixer.normed(x),
    "longest_input": lambda mixer, x: torch.zeros(100, 1)[: x.shape[1]] + x,
    "weight_with_a_range": lambda mixer, x: mixer.closed.sqrt(),
}
NOT_CAUSAL = {
    "next_token": lambda mixer, x: next_token(x),
    "faint": lambda mixer, x: 1e-3 * next_token(x),
    "detached": lambda mixer, x: next_token(x).detach(),
    "closed_at_first": lambda mixer, x: mixer.closed * next_token(x),
    "in_training": lambda mixer, x: mixer.training * next_token(x),
    "with_gradients": lambda mixer, x: x.requires_grad * next_token(x),
    "at_the_end_of_a_chunk": lambda mixer, x: (columns(x) % 256 == 255) * next_token(x),
    "at_one_token": lambda mixer, x: (columns(x) == 203) * next_token(x),
    "when_long": lambda mixer, x: (x.shape[1] > 1024) * next_token(x),
    "in_the_second_layer": lambda mixer, x: mixer.depth * next_token(x),
    "batch_norm": lambda mixer, x: mixer.norm(x.mT).mT,
}
OTHERWISE_UNSOUND = {
    "rows": (lambda mixer, x: x.mean(0), "rows of a batch affect each other"),
    "batch_size": (lambda mixer, x: x / len(x), "alone than in a batch"),
    "window_not_kept": (lambda mixer, x: F.pad(x[:, :-1], (0, 0, 1, 0)), "from a cache"),
    "length": (lambda mixer, x: x / x.shape[1], "from a cache"),
    "overflow": (lambda mixer, x: x / 0, "not finite"),
    "error": (lambda mixer, x: x @ x, "fails its checks: RuntimeError"),
}
TERMS = SOUND | NOT_CAUSAL | {name: term for name, (term, _) in OTHERWISE_UNSOUND.items()}


class SumAndTerm(nn.Module):
    def __init__(self, config, depth):
        super().__init__()
        self.term, self.depth = TERMS[config.term], depth
        self.closed = nn.Parameter(torch.zeros(8))
        self.norm = nn.BatchNorm1d(8)
        self.normed = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))
        self.o_proj = nn.Linear(8, 8, bias=False)
        nn.init.zeros_(self.o_proj.weight)

    def forward(self, x, state):
        total = (state[0] if state else 0) + x.cumsum(1)
        self.last_output = self.o_proj(total.tanh() + self.term(self, x))
        return self.last_output, (total[:, -1:],)


class Chaotic(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.proj, self.W = nn.Linear(8, 64), nn.Parameter(torch.randn(64, 64))

    def forward(self, x, state):
        (h,) = state or (x.new_zeros(len(x), 64),)
        outputs = []
        # The sum rounds differently at each length, as a matrix product does.
        for token in (self.proj(x) + x.shape[1] % 3 - x.shape[1] % 3).unbind(1):
            h = (h @ self.W + token).tanh()
            outputs.append(h[:, :8])
        return torch.stack(outputs, dim=1), (h,)


class Memoryless(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.proj = nn.Linear(8, 8)

    def forward(self, x, state):
        return self.proj(x), ()


@pytest.fixture(scope="module", autouse=True)
def registered():
    register_mixer("sum_and_term", term="plain")(SumAndTerm)
    register_mixer("chaotic")(Chaotic)
    register_mixer("memoryless")(Memoryless)


def new_model(name="sum_and_term", **settings):
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(f"statetrack_{name}", hidden_size=8, **settings))


@pytest.mark.parametrize("term", SOUND)
def test_a_sound_mixer_passes(term):
    assert require_sound(new_model(term=term, num_hidden_layers=1)) == PASSED


@pytest.mark.parametrize("name", ["chaotic", "memoryless"])
def test_the_extremes_of_memory_pass(name):
    assert require_sound(new_model(name, num_hidden_layers=1).bfloat16()) == PASSED


@pytest.mark.parametrize("name", ["gated_deltaproduct", "rwkv7", "belief_rnn"])
def test_built_in_mixers_would_pass(name):
    assert check_mixer(small_model(name).model, name) == PASSED


@pytest.mark.parametrize("term", NOT_CAUSAL)
def test_a_mixer_that_sees_the_future_is_refused(term):
    with pytest.raises(UnsoundMixerError, match=r"^the mixer sum_and_term is not causal: [^\n]*$"):
        require_sound(new_model(term=term))


@pytest.mark.parametrize("term", OTHERWISE_UNSOUND)
def test_other_faults_are_named(term):
    with pytest.raises(ValueError, match=OTHERWISE_UNSOUND[term][1]):
        require_sound(new_model(term=term))


def test_a_hybrid_is_checked_with_its_own_settings():
    own = {"sum_and_term": {"term": "next_token"}}
    with pytest.raises(UnsoundMixerError, match="not causal"):
        require_sound(new_model("hybrid", mixers=["gru", "memoryless", "sum_and_term"], mixer_settings=own))


def test_other_models_are_not_checked():
    assert require_sound(new_model("hybrid")) == []
    assert require_sound(AutoModelForCausalLM.from_config(GPT2Config(n_layer=1, n_embd=12, vocab_size=8))) == []


def test_inside_inference_mode():
    model = new_model("memoryless")
    with torch.inference_mode():
        assert require_sound(model) == PASSED


def test_nothing_changes():
    def random_states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    model = new_model(term="dropout", num_hidden_layers=1).train()
    model(torch.arange(5)[None])  # which leaves the mixer holding a tensor with a graph
    weights, states = copy.deepcopy(model.state_dict()), random_states()
    assert require_sound(model) == PASSED
    assert random_states() == states and all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
