"""Gates: a sigmoid that can reach its ends, and the forget gate α = exp(−e^A · softplus(z + b)).

The latter is Mamba's, which Gated DeltaNet, KDA and M²RNN took over.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .kernels.backends import at_least_fp32

STRETCH = 0.1


class Gate(nn.Module):
    """The gate σ(z). A hard one is stretched at both ends and then clamped, so that it can be exactly 0 or 1."""

    def __init__(self, *, hard: bool, sparse: bool = False) -> None:
        super().__init__()
        self.hard, self.sparse = hard, sparse

    def forward(self, z: Tensor) -> Tensor:
        value = self.opening(z)
        return (value * (1 + 2 * STRETCH) - STRETCH).clamp(0, 1) if self.hard else value

    def opening(self, z: Tensor) -> Tensor:
        """Returns the gate before its clamp, so that a cost on this can still close a gate that is wide open."""
        return at_least_fp32(z).sigmoid()

    def leak(self, z: Tensor) -> Tensor:
        """Returns a cost that is 0 where the gate is shut, and where it is wide open unless it is to be sparse."""
        value = self.forward(z)
        return value if self.sparse else value * (1 - value)


def gates_of(model: nn.Module) -> list[Gate]:
    """Returns every `Gate` in the model."""
    return [module for module in model.modules() if isinstance(module, Gate)]


def initial_steps(size: int) -> Tensor:
    """Returns steps Δ₀ that are log-uniform from 0.001 to 0.1."""
    return torch.empty(size).uniform_(math.log(1e-3), math.log(1e-1)).exp()


def step_bias(size: int) -> nn.Parameter:
    """Returns a bias b such that softplus(b) = Δ₀."""
    return nn.Parameter(initial_steps(size).expm1().log())


def forget_logits(size: int) -> Tensor:
    """Returns the biases of a sigmoid gate that starts at e^−Δ₀, so that it remembers as long as the others."""
    return -step_bias(size).detach()


def log_rate(size: int, low: float = 0.0) -> nn.Parameter:
    """Returns A, with e^A uniform above `low` and up to 16."""
    return nn.Parameter((16 - (16 - low) * torch.rand(size)).log())


def rate(A_log: Tensor) -> Tensor:
    """Returns e^A in at least fp32, whatever the precision of the weights."""
    return at_least_fp32(A_log).exp()


def decay_gate(z: Tensor, *, A_log: Tensor, bias: Tensor) -> Tensor:
    """Returns the forget gate α, in at least fp32."""
    return (-rate(A_log) * F.softplus(at_least_fp32(z) + bias)).exp()
