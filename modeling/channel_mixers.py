"""The Fixed-Point RNN's matrices Q, which mix a token's channels. Each is made from projections of that token."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .kernels.backends import at_least_fp32
from .kernels.fused import l2_norm, reflections

POWER_STEPS = 8


class Householder:
    """Q = Π_i (I − 2 γ_i u_i u_iᵀ), with u_i = unit(SiLU(·)) and γ_i = σ(·)."""

    def __init__(self, channels: int, factors: int, backend: str) -> None:
        self.inputs = factors * (channels + 1)
        self.gates = factors
        self.backend = backend

    def __call__(self, y: Tensor, projected: Tensor, biases: Tensor) -> Tensor:
        """Returns Q y. `projected` holds each factor's u, and then the logit of its γ."""
        return reflections(y, projected, biases, backend=self.backend)


class Kronecker:
    """The channels are a matrix Y, as nearly square as can be, and Q takes it to Y − 2 U₁ᵀ Y U₂ᵀ.

    U = Diag(σ(·)) (R Rᵀ with unit rows), for an upper triangular R = SiLU(·). With `bounded`, R Rᵀ is then also divided
    by its largest singular value.
    """

    def __init__(self, channels: int, bounded: bool, backend: str) -> None:
        rows = next(size for size in range(math.isqrt(channels), 0, -1) if channels % size == 0)
        self.sizes = (rows, channels // rows)
        self.bounded = bounded
        self.backend = backend
        self.triangles = [size * (size + 1) // 2 for size in self.sizes]
        self.gates = sum(self.sizes)
        self.inputs = sum(self.triangles) + self.gates

    def __call__(self, y: Tensor, projected: Tensor, biases: Tensor) -> Tensor:
        """Returns Q y. `projected` holds both triangles, row by row, and then the logits of both diagonals."""
        *triangles, logits = at_least_fp32(projected).split([*self.triangles, self.gates], dim=-1)
        with torch.autocast(y.device.type, enabled=False):
            first, second = map(self._factor, triangles, (logits + biases).sigmoid().split(self.sizes, dim=-1))
            return y - 2 * (first.mT @ y.unflatten(-1, self.sizes) @ second.mT).flatten(-2)

    def _factor(self, triangle: Tensor, gates: Tensor) -> Tensor:
        size = gates.shape[-1]
        upper = torch.ones(size, size, dtype=torch.long, device=gates.device).triu().flatten()
        R = F.pad(F.silu(triangle), (1, 0)).index_select(-1, upper.cumsum(0) * upper).unflatten(-1, (size, size))
        U = l2_norm(R @ R.mT, backend=self.backend)
        if self.bounded:
            v = torch.ones_like(U[..., :1])
            for _ in range(POWER_STEPS):
                v = F.normalize(U.mT @ (U @ v), dim=-2)
            U = U / (U @ v).norm(dim=-2, keepdim=True).clamp(min=1)
        return gates.unsqueeze(-1) * U
