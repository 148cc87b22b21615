"""The gate between a user's mixer and a score.

A mixer that sees the next token solves every task, so it is tested before it is trusted. Each test runs on a copy of
the mixer alone, with random inputs, so it takes neither a tokenizer nor a second copy of the model.
"""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache

from ..backbone import Backbone, Block
from ..bundle import users_mixers
from ..sequences.recurrence import run_recurrent

# For each length, the tokens from which the input is changed: all of them at first, and then at and between the
# bounds of the chunks that kernels use.
CUTS = {9: (1, 2, 3, 4, 5, 6, 7, 8), 70: (11, 16, 32, 48, 64, 69), 1100: (128, 512, 777, 1024)}
SINGLE_TOKENS = 260  # fed to the cache one by one, which tests causality at every one of them
TOLERANCE = 1e-4  # of the largest output so far
JITTER, MARGIN = 1e-5, 10  # a difference counts only if it is MARGIN times what a JITTER of the input makes

Run = Callable[[Tensor], Tensor]


class UnsoundMixerError(ValueError):
    """A mixer fails a check that its scores depend on."""


def require_sound(model: nn.Module) -> list[str]:
    """Checks each user's mixer in a model, and changes neither the model nor any random number generator.

    Args:
        model: Any model, on any device, also inside a wrapper such as PEFT's.

    Returns:
        The names of the checks passed. There are none for a built-in architecture or another library's model.

    Raises:
        UnsoundMixerError: A mixer is not causal, lets rows affect each other, or gives other outputs from a cache.
    """
    passed: list[str] = []
    for backbone in (module for module in model.modules() if isinstance(module, Backbone)):
        for name in users_mixers(backbone.config):
            passed = check_mixer(backbone, name)
    return passed


def check_mixer(backbone: Backbone, name: str) -> list[str]:
    """Runs the checks on the first three layers that have the named mixer, and on the last. Returns their names."""
    names = backbone.config.mixer_names()
    blocks = [block for block in backbone.blocks() if block.recurrent and names[block.index] == name]
    width = backbone.config.hidden_size
    for block in dict.fromkeys(blocks[:3] + blocks[-1:]):
        device = block.attn_norm.weight.device
        try:
            with keeping_random_state(device), torch.no_grad(), torch.autocast(device.type, enabled=False):
                probe = Probe(backbone, block, width)
                # Rounding can tip a hard choice such as an argmax, but hardly on two inputs running.
                fault = _first_fault(probe) and _first_fault(probe)
        except Exception as error:  # the user's code may raise anything
            cause = str(error).partition("\n")[0]
            raise UnsoundMixerError(f"the mixer {name} fails its checks: {type(error).__name__}: {cause}") from error
        if fault:
            raise UnsoundMixerError(f"the mixer {name} {fault}")
        if getattr(block.attn, "passes_on", False):
            width = probe.output_width
    return list(CHECKS) if blocks else []


class Probe:
    """A copy of one layer's mixer, in at least fp32, and the means to compare its outputs."""

    def __init__(self, backbone: Backbone, block: Block, width: int) -> None:
        self.config, self.layer, self.width = backbone.config, block.index, width
        self.device = block.attn_norm.weight.device
        self.dtype = torch.promote_types(backbone.dtype, torch.float32)
        self.generator = torch.Generator().manual_seed(0)
        self.mixer = self.shaken_copy(block.attn)
        shortest, *longer = CUTS
        if not self.takes(shortest):  # the noise may have taken a weight out of its range
            self.mixer = self.wide_copy(block.attn)
        y = self.run(self.inputs(1, shortest))
        if not y.isfinite().all():
            raise FloatingPointError("its output is not finite")
        self.output_width = y.shape[-1]
        self.lengths = [shortest, *filter(self.takes, longer)]

    def wide_copy(self, mixer: nn.Module) -> nn.Module:
        mixer = _copy(mixer).eval()
        return mixer.float() if self.dtype == torch.float32 else mixer

    def shaken_copy(self, mixer: nn.Module) -> nn.Module:
        """Returns a copy with noise on its weights. One that is zero now could hide a leak that training opens."""
        mixer = self.wide_copy(mixer)
        for weight in mixer.parameters():
            if weight.requires_grad:
                inputs = weight.shape[1:].numel()
                weight.add_(self.noise(*weight.shape), alpha=0.1 * max(inputs, 1) ** -0.5)
        return mixer

    def takes(self, length: int) -> bool:
        """Returns whether the mixer gives numbers at this length. If not, it cannot be given a score there either."""
        try:
            return bool(self.run(self.inputs(1, length)).isfinite().all())
        except Exception:  # such as the end of its table of positions
            return False

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator).to(self.device, self.dtype)

    def inputs(self, rows: int, length: int) -> Tensor:
        return self.noise(rows, length, self.width)

    def run(self, x: Tensor, training: bool = False) -> Tensor:
        """Returns the output. Every call draws the same dropout, and starts from the same running statistics."""
        mixer = _copy(self.mixer).train() if training else self.mixer
        differentiable = training and x.shape[1] < max(CUTS)  # the longest input's graph could take gigabytes
        with keeping_random_state(self.device), torch.set_grad_enabled(differentiable):
            x = x.detach().requires_grad_(differentiable).clone()
            return run_recurrent(mixer, x, None, None, self.layer).detach()

    def run_in_pieces(self, x: Tensor, sizes: list[int]) -> Tensor:
        cache = DynamicCache(config=self.config)
        pieces = x.clone().split(sizes, dim=1)
        return torch.cat([run_recurrent(self.mixer, piece, None, cache, self.layer) for piece in pieces], dim=1)

    def first_difference(self, run: Run, x: Tensor, other: Tensor, where: Tensor | None = None) -> int | None:
        """Returns the first token at which `other` is not `run(x)`, among those that `where` [B,T] marks.

        A chaotic recurrence magnifies rounding, so more is allowed where a jitter of x shows the mixer to be one.
        """
        expected = run(x)
        error = _distance(other, expected)
        if where is not None:
            error = error.where(where.to(self.device), 0)
        allowed = TOLERANCE * expected.abs().nan_to_num(0, 0, 0).amax(-1).cummax(1).values
        if (error > allowed).any():
            jittered = run(x * (1 + JITTER * self.noise(*x.shape)))
            allowed = allowed + MARGIN * _distance(jittered, expected).cummax(1).values
        tokens = (error > allowed).any(0).nonzero()
        return int(tokens[0]) if len(tokens) else None


def _causality(probe: Probe) -> str | None:
    """Changes each row from its own cut on. If rows affect each other, that is for the next check to say."""
    for mode, run in _modes(probe):
        for length in probe.lengths:
            x, cuts = probe.inputs(len(CUTS[length]), length), torch.tensor(CUTS[length])
            if _first_to_see_ahead(probe, run, x, cuts) is None:
                continue
            for cut in cuts:
                if (token := _first_to_see_ahead(probe, run, x[:1], cut[None])) is not None:
                    return f"is not causal: in {mode} mode, its output at token {token} of {length} sees later tokens"
    return None


def _first_to_see_ahead(probe: Probe, run: Run, x: Tensor, cuts: Tensor) -> int | None:
    """Returns the first token whose output depends on those from its row's cut on."""
    kept = torch.arange(x.shape[1]) < cuts.unsqueeze(1)
    changed = x.where(kept.unsqueeze(-1).to(x.device), 2 * probe.noise(*x.shape))
    return probe.first_difference(run, x, run(changed), where=kept)


def _independence(probe: Probe) -> str | None:
    for mode, run in _modes(probe):
        x = probe.inputs(4, probe.lengths[:2][-1])
        for kept in torch.tensor([[True, False, False, True], [False, True, True, False]]):
            changed = x.where(kept.view(-1, 1, 1).to(x.device), 2 * probe.noise(*x.shape))
            if probe.first_difference(run, x, run(changed), where=kept.unsqueeze(1)) is not None:
                return f"lets the rows of a batch affect each other, in {mode} mode"
    return None


def _cache(probe: Probe) -> str | None:
    length = probe.lengths[-1]
    x = probe.inputs(2, length)
    singles = min(SINGLE_TOKENS, length // 2)
    half = (length - singles) // 2
    pieces = probe.run_in_pieces(x, [1] * singles + [half, length - singles - half])
    token = probe.first_difference(probe.run, x, pieces)
    if token is None:
        return None
    if _first_to_see_ahead(probe, probe.run, x[:1], torch.tensor([token + 1])) is not None:
        return f"is not causal: in eval mode, its output at token {token} of {length} sees later tokens"
    return (
        f"gives other outputs from a cache, from token {token} on: its state must hold all that it remembers, "
        "and in eval mode it may depend neither on chance nor on the length of its input"
    )


CHECKS = {"causality": _causality, "independence": _independence, "cache": _cache}


def _first_fault(probe: Probe) -> str | None:
    return next(filter(None, (check(probe) for check in CHECKS.values())), None)


def _modes(probe: Probe) -> list[tuple[str, Run]]:
    return [("eval", probe.run), ("train", partial(probe.run, training=True))]


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """Returns the largest difference at each token. Outputs that both overflow count as the same."""
    distance = (a - b).abs().nan_to_num(torch.inf, torch.inf)
    return distance.where(a.isfinite() | b.isfinite(), 0).amax(-1)


def _copy(module: nn.Module) -> nn.Module:
    """Returns a deep copy, also of a module that holds on to a result with a graph, which deepcopy refuses."""
    held = (value for part in module.modules() for value in [*vars(part).values(), *part.buffers(recurse=False)])
    detached = {id(value): value.detach().clone() for value in held if isinstance(value, Tensor) and not value.is_leaf}
    return copy.deepcopy(module, detached)


@contextmanager
def keeping_random_state(device: torch.device) -> Iterator[None]:
    """Puts the generators of Python, NumPy and torch back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
