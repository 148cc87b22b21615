"""Causality, independence and the cache. Each check takes a `Probe`, and returns the fault that it finds, if any."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

# For each length, the tokens from which the input is changed: all of them at first, and then at and between the
# bounds of the chunks that kernels use.
CUTS = {9: (1, 2, 3, 4, 5, 6, 7, 8), 70: (11, 16, 32, 48, 64, 69), 1100: (128, 512, 777, 1024)}
SINGLE_TOKENS = 260  # fed to the cache one by one, which tests causality at every one of them


class Probe(ABC):
    """What is under test, as a function from inputs [B,T,…] to outputs [B,T,D], with the means to compare those."""

    lengths: Sequence[int]  # at which it is tested, shortest first
    modes: Sequence[str] = ("eval",)
    absolute = 0.0  # how far outputs may differ
    relative = 0.0  # and further, as a share of the largest output so far

    @abstractmethod
    def inputs(self, rows: int, length: int) -> Tensor: ...

    @abstractmethod
    def changed(self, x: Tensor, kept: Tensor) -> Tensor:
        """Returns x with other tokens wherever `kept` [B,T] is false."""

    @abstractmethod
    def run(self, x: Tensor, mode: str = "eval") -> Tensor: ...

    @abstractmethod
    def run_in_pieces(self, pieces: Sequence[Tensor]) -> list[Tensor]:
        """Returns the output for each piece, with one cache for them all."""

    def rounding(self, x: Tensor, mode: str, expected: Tensor) -> Tensor | float:
        """Returns how much further an output may be off, because rounding is magnified."""
        return 0.0

    def first_difference(self, x: Tensor, mode: str, other: Tensor, where: Tensor | None = None) -> int | None:
        """Returns the first token at which `other` is not the output for x, among those that `where` [B,T] marks."""
        expected = self.run(x, mode)
        error = distance(other, expected)
        if where is not None:
            error = error.where(where.to(error.device), 0)
        allowed = self.absolute + self.relative * expected.abs().nan_to_num(0, 0, 0).amax(-1).cummax(1).values
        if (error > allowed).any():
            allowed = allowed + self.rounding(x, mode, expected)
        tokens = (error > allowed).any(0).nonzero()
        return int(tokens[0]) if len(tokens) else None

    def first_leak(self, x: Tensor, mode: str, kept: Tensor) -> int | None:
        """Returns the first of the `kept` tokens whose output depends on the others."""
        return self.first_difference(x, mode, self.run(self.changed(x, kept), mode), where=kept)


class ModelProbe(Probe):
    """Any causal LM in eval mode, from its tokens to its logits."""

    def __init__(
        self, model: PreTrainedModel, lengths: Sequence[int], absolute: float = 0, relative: float = 0
    ) -> None:
        self.model = model
        self.lengths = lengths
        self.absolute, self.relative = absolute, relative
        self.vocabulary = model.get_input_embeddings().num_embeddings
        self.generator = torch.Generator().manual_seed(0)

    def inputs(self, rows: int, length: int) -> Tensor:
        return torch.randint(self.vocabulary, (rows, length), generator=self.generator)

    def changed(self, x: Tensor, kept: Tensor) -> Tensor:
        return x.where(kept, (x + 1) % self.vocabulary)

    @torch.no_grad()
    def run(self, x: Tensor, mode: str = "eval") -> Tensor:
        return self.model(x.to(self.model.device), use_cache=False).logits.float()

    @torch.no_grad()
    def run_in_pieces(self, pieces: Sequence[Tensor]) -> list[Tensor]:
        cache = DynamicCache(config=self.model.config)
        return [self.model(piece.to(self.model.device), cache=cache, use_cache=True).logits for piece in pieces]


def causality(probe: Probe) -> str | None:
    """Changes each row from its own cut on. If rows affect each other, that is for the next check to say."""
    for mode in probe.modes:
        for length in probe.lengths:
            cuts = torch.tensor(CUTS.get(length, (1, length // 2, length - 1)))
            kept = torch.arange(length) < cuts.unsqueeze(1)
            x = probe.inputs(len(cuts), length)
            if probe.first_leak(x, mode, kept) is None:
                continue
            for start in kept.split(1):
                if (token := probe.first_leak(x[:1], mode, start)) is not None:
                    return _not_causal(mode, token, length)
    return None


def independence(probe: Probe) -> str | None:
    x = probe.inputs(4, probe.lengths[:2][-1])
    outer = torch.tensor([[True], [False], [False], [True]])
    for mode in probe.modes:
        if any(probe.first_leak(x, mode, kept) is not None for kept in (outer, ~outer)):
            return f"lets the rows of a batch affect each other, in {mode} mode"
    if probe.first_difference(x[:1], "eval", probe.run(x)[:1]) is not None:
        return "gives a row other outputs alone than in a batch: in eval mode it may not depend on chance either"
    return None


def cache(probe: Probe) -> str | None:
    short, long = probe.lengths[0], probe.lengths[-1]
    singles = min(SINGLE_TOKENS, long // 2)
    for length, ends in ((long, [*range(1, singles + 1), (singles + long) // 2]), (short, [2, 6, 7])):
        x = probe.inputs(2, length)
        pieces = probe.run_in_pieces(x.clone().tensor_split(ends, dim=1))
        token = probe.first_difference(x, "eval", torch.cat(pieces, dim=1))
        if token is None:
            continue
        if probe.first_leak(x[:1], "eval", torch.arange(length)[None] <= token) is not None:
            return _not_causal("eval", token, length)
        return (
            f"gives other outputs from a cache, from token {token} on: its state must hold all that it remembers, "
            "and in eval mode it may depend neither on chance nor on the length of its input"
        )
    return None


PROPERTIES = {"causality": causality, "independence": independence, "cache": cache}


def _not_causal(mode: str, token: int, length: int) -> str:
    return f"is not causal: in {mode} mode, its output at token {token} of {length} sees later tokens"


def distance(a: Tensor, b: Tensor) -> Tensor:
    """Returns the largest difference at each token. Outputs that both overflow count as the same."""
    apart = (a - b).abs().nan_to_num(torch.inf, torch.inf)
    return apart.where(a.isfinite() | b.isfinite(), 0).amax(-1)
