"""The gate between a user's mixer and a score.

A mixer that sees the next token solves every task, so it is tested before it is trusted. Each test runs on a copy of
the mixer alone, with random inputs, so it takes neither a tokenizer nor a second copy of the model.
"""

import bisect
import copy
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache

from ...errors import InputError, first_line
from ..backbone import Backbone, Block
from ..bundle import users_mixers
from ..kernels.backends import full_precision
from ..sequences.plain import run_plain
from ..sequences.recurrence import run_recurrent
from .properties import CUTS, PROPERTIES, Probe, distance

JITTER = 1e-5  # of the input, to learn how far a mixer magnifies rounding
MARGIN = 10  # a difference counts only if it is this many times what the jitter makes


class UnsoundMixerError(InputError):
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
    """Runs the checks on every layer that has the named mixer. Returns their names."""
    names = backbone.config.mixer_names()
    blocks = [block for block in backbone.blocks() if names[block.index] == name]
    width = backbone.config.hidden_size
    for block in blocks:
        device = block.attn_norm.weight.device
        try:
            with (
                keeping_random_state(device),
                torch.no_grad(),
                torch.autocast(device.type, enabled=False),
                full_precision(block.attn_norm.weight),
            ):
                probe = MixerProbe(backbone, block, width)
                fault = _repeated_fault(probe)
        except Exception as error:  # the user's code may raise anything
            cause = first_line(error)
            raise UnsoundMixerError(f"the mixer {name} fails its checks: {type(error).__name__}: {cause}") from error
        if fault:
            raise UnsoundMixerError(f"the mixer {name} {fault}")
        if getattr(block.attn, "passes_on", False):
            width = probe.output_width
    return list(PROPERTIES) if blocks else []


class MixerProbe(Probe):
    """A copy of one layer's mixer, in at least fp32, on random inputs."""

    modes = ("eval", "train")
    relative = 1e-4

    def __init__(self, backbone: Backbone, block: Block, width: int) -> None:
        self.config = backbone.config
        self.layer = block.index
        self.run_mixer = run_recurrent if block.recurrent else run_plain
        self.width = width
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
        wanted = (1, shortest, self.output_width if getattr(block.attn, "passes_on", False) else width)
        if y.shape != wanted:  # adding it to the residual stream could broadcast it without a word
            raise ValueError(f"its output has shape {list(y.shape)}, expected {list(wanted)}")
        self.lengths = [shortest, *filter(self.takes, longer)]
        if (limit := self.limit()) and self.takes(limit):
            self.lengths.append(limit)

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
        y = self.attempt(length)
        return y is not None and bool(y.isfinite().all())

    def attempt(self, length: int) -> Tensor | None:
        try:
            return self.run(self.inputs(1, length))
        except Exception:  # such as the end of its table of positions
            return None

    def limit(self) -> int | None:
        """Returns the longest input that the mixer runs on, if that lies between two of the usual lengths."""
        untested = range(self.lengths[-1] + 1, max(CUTS))
        if not untested or self.attempt(max(CUTS)) is not None:
            return None
        count = bisect.bisect_left(untested, True, key=lambda length: self.attempt(length) is None)
        return untested[count - 1] if count else None

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator).to(self.device, self.dtype)

    def inputs(self, rows: int, length: int) -> Tensor:
        return self.noise(rows, length, self.width)

    def changed(self, x: Tensor, kept: Tensor) -> Tensor:
        return x.where(kept.unsqueeze(-1).to(x.device), 2 * self.noise(*x.shape))

    def run(self, x: Tensor, mode: str = "eval") -> Tensor:
        """Returns the output. Every call draws the same dropout, and starts from the same running statistics."""
        mixer = _copy(self.mixer).train() if mode == "train" else self.mixer
        differentiable = mode == "train" and x.shape[1] < max(CUTS)  # the longest input's graph could take gigabytes
        with keeping_random_state(self.device), torch.set_grad_enabled(differentiable):
            x = x.detach().requires_grad_(differentiable).clone()
            return self.run_mixer(mixer, x, None, None, self.layer).detach()

    def run_in_pieces(self, pieces: Sequence[Tensor]) -> list[Tensor]:
        cache = DynamicCache(config=self.config)
        return [self.run_mixer(self.mixer, piece, None, cache, self.layer) for piece in pieces]

    def rounding(self, x: Tensor, mode: str, expected: Tensor) -> Tensor:
        """A chaotic recurrence magnifies rounding, so more is allowed where a jitter of x shows the mixer to be one."""
        jittered = self.run(x * (1 + JITTER * self.noise(*x.shape)), mode)
        return MARGIN * distance(jittered, expected).cummax(1).values


def _repeated_fault(probe: Probe) -> str | None:
    """Returns a fault only if one shows twice. Rounding can tip a hard choice, but hardly on two inputs running."""
    for _ in range(2):
        fault = next(filter(None, (check(probe) for check in PROPERTIES.values())), None)
        if fault is None:
            break
    return fault


def _copy(module: nn.Module) -> nn.Module:
    """Returns a deep copy, also of a module that holds on to a result with a graph, which deepcopy refuses."""
    held = (value for part in module.modules() for value in [*vars(part).values(), *part.buffers(recurse=False)])
    detached = {id(value): value.detach().clone() for value in held if isinstance(value, Tensor) and not value.is_leaf}
    return copy.deepcopy(module, detached)


@contextmanager
def keeping_random_state(device: torch.device) -> Iterator[None]:
    """Puts the generators of Python, NumPy and torch back as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
