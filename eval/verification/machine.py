"""What the proofs share: which models are finite machines, and their scores in two precisions.

Scores are worked out in float64. The model runs in float32, and its rounding changes with the batch and the
processor, so every choice that is within a tolerance of the best counts as one that it might make.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...dataset_scripts.trace import Trace
from ...modeling.hooks import is_plain
from ...modeling.mixers.interpreter import InterpreterForCausalLM
from ...modeling.mixers.register import RegisterForCausalLM
from ...records import Proof

LEAST_TOLERANCE = 1e-3
SAFETY = 100  # times the largest difference that is seen between float32 and float64
TOO_LARGE = "the task and the model have more states together than can be searched"


class NoProof(Exception):
    """Its message says why."""


class Outcome(NamedTuple):
    proof: Proof | None
    suspects: Iterator[Trace]  # if there is no proof, traces on which the model is likely to fail


def require_finite_machine(model: PreTrainedModel) -> None:
    """A subclass, a hook or an adapter could do anything, and a second layer's windows are not of tokens."""
    if type(model) not in (RegisterForCausalLM, InterpreterForCausalLM):
        raise NoProof("only a register model or an interpreter has a discrete state")
    if model.config.num_hidden_layers != 1:
        raise NoProof("only a model of one layer can be searched")
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        as_built = dict(type(model)(copy.deepcopy(model.config)).named_modules())
    modules = dict(model.named_modules())
    if modules.keys() != as_built.keys() or not all(is_plain(modules[name], type(as_built[name])) for name in modules):
        raise NoProof("the model has hooks, adapters or layers that are not its own")
    if any(weight.dtype not in (torch.float32, torch.float64) for weight in model.parameters()):
        raise NoProof("the model is in half precision")


def behind_best(scores: Tensor) -> Tensor:
    return (scores.amax(-1, keepdim=True) - scores).float()


def leads(logits: Tensor, tokens: Tensor) -> Tensor:
    """Returns by how much each row's token leads all others."""
    wanted = tokens.unsqueeze(1)
    return logits.gather(1, wanted).squeeze(1) - logits.scatter(1, wanted, -torch.inf).amax(1)


def tolerance_between(exact: Tensor, rounded: Tensor) -> float:
    largest = (exact - rounded).abs().max()
    if not largest.isfinite():
        raise NoProof("some of the model's scores are not finite")
    return max(LEAST_TOLERANCE, SAFETY * largest.item())


class Numbers:
    """A copy of the model in one precision: all that comes before its mixer, and all that comes after."""

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype) -> None:
        self.model = copy.deepcopy(model).cpu().to(dtype).requires_grad_(False)  # in that order: MPS has no float64
        (self.block,) = self.model.model.blocks()
        for module in self.model.modules():
            if hasattr(module, "backend"):
                module.backend = "torch"

    def inputs(self, tokens: Tensor) -> Tensor:
        """Returns what the mixer is given. Before the first token there is -1, for which it sees zeros."""
        if tokens.max() >= self.model.config.vocab_size:
            raise NoProof("the tokenizer gives ids beyond the model's vocabulary")
        x = self.block.attn_norm(self.model.model.embeddings(tokens.clamp(min=0)))
        return x.where(tokens.unsqueeze(-1) >= 0, 0)

    def logits(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        """Returns those at the tokens, given the mixer's output there."""
        x = self.model.model.embeddings(tokens) + mixed
        return self.model.lm_head(self.model.model.norm(self.block.add_mlp(x)))
