"""Mamba-3 (arXiv 2603.15569), in its single-input form: Mamba-2 with a state that rotates, and no convolution.

    S_t = α_t R_t (S_{t-1} + (1 − λ_t) Δ_t B_{t-1} x_{t-1}ᵀ) + λ_t Δ_t B_t x_tᵀ        y_t = S_tᵀ C_t + D x_t

α = exp(Δ A), and R turns pairs of rows by the angles Δ θ. λ shares each write between two steps, as the trapezoid rule
does. Each head has its own Δ, A and λ, which all depend on the token. The heads share θ, and B and C up to a bias.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import HeadsConfig
from ..gates import step_bias
from ..kernels.backends import at_least_fp32
from ..kernels.fused import swiglu
from ..kernels.trapezoid import trapezoid_rule
from ..layers import RMSNorm
from ..sequences.cache import State

SLOWEST_RATE = 1e-4  # the least that −A can be


class Mamba3Config(HeadsConfig):
    """The settings of Mamba-3, beside those of `HeadsConfig`.

    Args:
        state_size: The size of B and of C.
        rope_fraction: The share of the state's rows that rotate, rounded down to whole pairs.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_mamba3"
    key_share = 2.0

    state_size: int = 16
    rope_fraction: float | int = 0.5
    timescale: float | int | None = None

    def validate_rotation(self) -> None:
        self.require("state_size", self.state_size >= 2, "at least 2")
        holds = self.rope_fraction <= 1 and self.num_angles > 0
        self.require("rope_fraction", holds, f"at most 1, and enough for 2 of the state's {self.state_size} rows")

    @property
    def num_angles(self) -> int:
        return int(self.state_size * self.rope_fraction) // 2

    @property
    def state_columns(self) -> int:
        return self.state_size


class Mamba3(nn.Module):
    no_weight_decay = ("B_bias", "C_bias")

    def __init__(self, config: Mamba3Config) -> None:
        super().__init__()
        self.config = config
        H, N, E = config.num_heads, config.state_size, config.num_heads * config.key_size
        self.sizes = [E, E, N, N, H, H, H, config.num_angles]  # of z, x, B, C, Δ, A, λ and θ
        self.in_proj = nn.Linear(config.hidden_size, sum(self.sizes), bias=False)
        self.dt_bias = step_bias(H, config.timescale)
        self.B_norm, self.C_norm = RMSNorm(N, config), RMSNorm(N, config)
        self.B_bias, self.C_bias = nn.Parameter(torch.ones(H, N)), nn.Parameter(torch.ones(H, N))
        self.D = nn.Parameter(torch.ones(H))
        self.out_proj = nn.Linear(E, config.hidden_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        H = self.config.num_heads
        backend = self.config.backend
        z, x, B, C, *gates = self.in_proj(x).split(self.sizes, dim=-1)
        z, x = z.unflatten(-1, (H, -1)), x.unflatten(-1, (H, -1))
        B = self.B_norm(B).unsqueeze(2) + self.B_bias
        C = self.C_norm(C).unsqueeze(2) + self.C_bias

        dt, A, share, theta = map(at_least_fp32, gates)
        dt = F.softplus(dt + self.dt_bias)
        A = -heavy_tailed(A).clamp(min=SLOWEST_RATE)
        share = share.sigmoid()
        angles = dt.unsqueeze(-1) * (math.pi * theta.tanh()).unsqueeze(2)

        early, late = (1 - share) * dt, share * dt
        y, after = trapezoid_rule(
            C, B, x, decay=(dt * A).exp(), angles=angles, early=early, late=late, state=state, backend=backend
        )
        y = (y + self.D.unsqueeze(1) * x).to(z.dtype)
        return self.out_proj(swiglu(y, gate=z, backend=backend).flatten(2)), after


def heavy_tailed(a: Tensor) -> Tensor:
    """Returns 1 + a above zero, and 1 / (1 − a) below."""
    return torch.where(a >= 0, 1 + a, 1 / (1 + a.abs()))


Mamba3Model, Mamba3ForCausalLM = model_classes(Mamba3Config, Mamba3)
