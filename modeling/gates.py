"""The forget gate of Mamba, which Gated DeltaNet, KDA and M²RNN took over: α = exp(−e^A · softplus(z + b))."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .kernels.backends import at_least_fp32


def initial_steps(size: int) -> Tensor:
    """Δ₀, log-uniform from 0.001 to 0.1."""
    return torch.empty(size).uniform_(math.log(1e-3), math.log(1e-1)).exp()


def step_bias(size: int) -> nn.Parameter:
    """b, such that softplus(b) = Δ₀."""
    return nn.Parameter(initial_steps(size).expm1().log())


def forget_logits(size: int) -> Tensor:
    """The biases of a sigmoid gate that starts at e^−Δ₀, so that it remembers as long as the others."""
    return -step_bias(size).detach()


def log_rate(size: int, low: float = 0.0) -> nn.Parameter:
    """A, with e^A uniform above `low` and up to 16."""
    return nn.Parameter((16 - (16 - low) * torch.rand(size)).log())


def decay_gate(z: Tensor, *, A_log: Tensor, bias: Tensor) -> Tensor:
    return (-A_log.exp() * F.softplus(at_least_fp32(z) + bias)).exp()
