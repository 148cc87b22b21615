"""A register model of one layer, as a finite machine: what each window of tokens does, and what it then predicts.

Scores are worked out in float64. The model runs in float32, and its rounding changes with the batch and the
processor, so every choice that is within a tolerance of the best counts as one that it might make.
"""

import copy
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...modeling.hooks import is_plain
from ...modeling.mixers.register import Instruction, Register, RegisterForCausalLM
from ..scoring.greedy import pad_right

Window = tuple[int, ...]  # the last few tokens, or at the start all so far
LEAST_TOLERANCE = 1e-3
SAFETY = 100  # times the largest difference that is seen between float32 and float64
NUMBERS_AT_ONCE, MOST_SCORES = 2**22, 2**27
TOO_LARGE = "the task and the model have more states together than can be searched"


class NoProof(Exception):
    """Its message says why."""


def require_finite_machine(model: PreTrainedModel) -> None:
    """A subclass, a hook or an adapter could do anything, and in a second layer the choices depend on the state."""
    if type(model) is not RegisterForCausalLM:
        raise NoProof("only a register model has a discrete state")
    if model.config.num_hidden_layers != 1:
        raise NoProof("only a register model of one layer can be searched")
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        as_built = dict(RegisterForCausalLM(copy.deepcopy(model.config)).named_modules())
    modules = dict(model.named_modules())
    if modules.keys() != as_built.keys() or not all(is_plain(modules[name], type(as_built[name])) for name in modules):
        raise NoProof("the model has hooks, adapters or layers that are not its own")
    if any(weight.dtype not in (torch.float32, torch.float64) for weight in model.parameters()):
        raise NoProof("the model is in half precision")


class Machine:
    """A content is a number: below N it is what that slot starts with, and N + i is what window i writes."""

    def __init__(self, model: PreTrainedModel, windows: Sequence[Window]) -> None:
        self.slots: int = model.config.state_size
        if len(windows) * self.slots * (self.slots + model.config.num_heads) > MOST_SCORES:
            raise NoProof(TOO_LARGE)
        if max(map(max, windows)) >= model.config.vocab_size:
            raise NoProof("the tokenizer gives ids beyond the model's vocabulary")
        self._exact, self._rounded = (_Numbers(model, dtype, windows) for dtype in (torch.float64, torch.float32))
        config = model.config
        widest = max(config.vocab_size, config.mlp_size, config.conv_size * config.hidden_size, self.slots**2)
        self._rows = max(NUMBERS_AT_ONCE // widest, 1)

        routes, reads, errors = [], [], []
        for part in torch.arange(len(windows)).split(self._rows):
            exact, rounded = self._exact.run(part), self._rounded.run(part)
            routes.append(_behind_best(exact.routes))
            reads.append(_behind_best(exact.reads))
            errors += [_tolerance(exact.routes, rounded.routes), _tolerance(exact.reads, rounded.reads)]
        self.tolerance = max(errors)
        # For each window, the sources that each slot might take, and the slots that each head might read.
        self.routes, self.reads = ((torch.cat(gaps) <= self.tolerance).numpy() for gaps in (routes, reads))
        if not self._rounded.contents.isfinite().all():  # zero times that is NaN, in every other slot
            raise NoProof("some of the values that the model writes are not finite")

    def margins(self, windows: Tensor, contents: Tensor, tokens: Tensor) -> tuple[Tensor, float]:
        """Returns by how much each token leads all others after that window, when the heads read those contents.

        The second result is the tolerance for these margins.
        """
        margins, errors = [], []
        for part in torch.arange(len(windows)).split(self._rows):
            logits = self._exact.logits(windows[part], contents[part])
            errors.append(_tolerance(logits, self._rounded.logits(windows[part], contents[part])))
            wanted = tokens[part].unsqueeze(1)
            margins.append(logits.gather(1, wanted).squeeze(1) - logits.scatter(1, wanted, -torch.inf).amax(1))
        return torch.cat(margins), max(errors)


def _behind_best(scores: Tensor) -> Tensor:
    return (scores.amax(-1, keepdim=True) - scores).float()


def _tolerance(exact: Tensor, rounded: Tensor) -> float:
    if not (exact.isfinite().all() and rounded.isfinite().all()):
        raise NoProof("some of the model's scores are not finite")
    return max(LEAST_TOLERANCE, SAFETY * (exact - rounded).abs().max().item())


class _Numbers:
    """A copy of the model in one precision, with the features of each window and every content."""

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype, windows: Sequence[Window]) -> None:
        self.model = copy.deepcopy(model).cpu().to(dtype).requires_grad_(False)  # in that order: MPS has no float64
        (self.block,) = self.model.model.blocks()
        for module in self.model.modules():
            if hasattr(module, "backend"):
                module.backend = "torch"
        self.mixer = cast(Register, self.block.attn)
        config = self.model.config
        # Aligned on the right. Before the first token there is -1, for which the mixer sees zeros.
        self.windows = pad_right([[0] * config.conv_size, *(each[::-1] for each in windows)], fill=-1)[1:].flip(1)
        self.features = torch.empty(len(windows), config.controller_size, dtype=dtype)
        self.contents = torch.cat([self.mixer.start, torch.empty(len(windows), config.slot_size, dtype=dtype)])

    def run(self, part: Tensor) -> Instruction:
        """Returns the instructions of those windows, and keeps what `logits` needs of them."""
        ids = self.windows[part]
        x = self.block.attn_norm(self.model.model.embeddings(ids.clamp(min=0)))
        now = Instruction(*(each[:, 0] for each in self.mixer.instruction(x.where(ids.unsqueeze(-1) >= 0, 0))))
        self.features[part] = now.features
        self.contents[len(self.mixer.start) + part] = now.value
        return now

    def logits(self, windows: Tensor, contents: Tensor) -> Tensor:
        x = self.model.model.embeddings(self.windows[windows, -1])
        x = x + self.mixer.output(self.contents[contents], self.features[windows])
        return self.model.lm_head(self.model.model.norm(self.block.add_mlp(x)))
