"""Gates: a sigmoid that can reach its ends, a choice, and the forget gate α = exp(−e^A · softplus(z + b)).

The last is Mamba's, which Gated DeltaNet, KDA and M²RNN took over.

A mixer with a forget gate has the setting `timescale`, τ. Given one, the gate's bias starts where α = e^(−1/τ), or as
near as the gate can come, so that the state fades over τ tokens. The default, None, leaves each mixer its own start.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .kernels.backends import at_least_fp32

STRETCH = 0.1
SHORT_ROW = 16  # torch's softmax on a CPU is several times slower on fewer numbers than this
LARGEST_STEP = 80.0  # whose exponential still fits in fp32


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


class Choice(nn.Module):
    """Chooses one column in each row of z: by a softmax in training, and in eval mode by the first largest score.

    The gradient is the softmax's in both modes. With `has_diagonal`, to choose the diagonal is to do nothing.
    """

    def __init__(self, *, has_diagonal: bool) -> None:
        super().__init__()
        self.has_diagonal = has_diagonal

    def forward(self, z: Tensor) -> Tensor:
        z = at_least_fp32(z)
        if self.training:
            return _softmax(z)
        best, column = z.detach().max(-1, keepdim=True)
        chosen = torch.zeros_like(z).scatter_add_(-1, column, 1 + (best - best))  # 1, or NaN if a score is not finite
        if not torch.is_grad_enabled():
            return chosen
        soft = _softmax(z)
        return chosen + (soft - soft.detach())

    def opening(self, z: Tensor) -> Tensor:
        """Returns each row's chance of doing something."""
        if not self.has_diagonal:
            return z.new_zeros(z.shape[:-1])
        return 1 - _softmax(at_least_fp32(z)).diagonal(dim1=-2, dim2=-1)

    def leak(self, z: Tensor) -> Tensor:
        """Returns a cost that is 0 where a row's choice is certain."""
        return 1 - _softmax(at_least_fp32(z)).square().sum(-1)


def _softmax(z: Tensor) -> Tensor:
    size = z.shape[-1]
    return F.pad(z, (0, max(SHORT_ROW - size, 0)), value=-math.inf).softmax(-1)[..., :size]


def gates_of(model: nn.Module) -> list[Gate | Choice]:
    """Returns every module on which a recipe's costs on gates act."""
    return [module for module in model.modules() if isinstance(module, Gate | Choice)]


def initial_steps(size: int, timescale: float | None = None) -> Tensor:
    """Returns steps Δ₀ of 1 / `timescale`, or without one, log-uniform from 0.001 to 0.1."""
    if timescale is not None:
        return torch.full((size,), min(1 / timescale, LARGEST_STEP))
    return torch.empty(size).uniform_(math.log(1e-3), math.log(1e-1)).exp()


def step_bias(size: int, timescale: float | None = None) -> nn.Parameter:
    """Returns a bias b such that softplus(b) = Δ₀."""
    return nn.Parameter(initial_steps(size, timescale).expm1().log())


def forget_logits(size: int, timescale: float | None = None) -> Tensor:
    """Returns the biases of a sigmoid gate that starts at e^−Δ₀, so that it remembers as long as the others."""
    return -step_bias(size, timescale).detach()


def bounded_logits(size: int, timescale: float | None = None, *, bound: float) -> Tensor:
    """Returns the biases of a gate exp(−`bound` · σ(z)) that starts at e^−Δ₀, or near its least value."""
    return (initial_steps(size, timescale) / bound).clamp(max=0.95).logit()


def log_rate(size: int, low: float = 0.0, timescale: float | None = None) -> nn.Parameter:
    """Returns A, with e^A uniform above `low` and up to 16. With a timescale e^A is 1, and leaves the rate to Δ₀."""
    if timescale is not None:
        return nn.Parameter(torch.zeros(size))
    return nn.Parameter((16 - (16 - low) * torch.rand(size)).log())


def rate(A_log: Tensor) -> Tensor:
    """Returns e^A in at least fp32, whatever the precision of the weights."""
    return at_least_fp32(A_log).exp()


def decay_gate(z: Tensor, *, A_log: Tensor, bias: Tensor) -> Tensor:
    """Returns the forget gate α, in at least fp32."""
    return (-rate(A_log) * F.softplus(at_least_fp32(z) + bias)).exp()
