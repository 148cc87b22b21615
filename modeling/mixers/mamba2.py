"""Mamba-2 (arXiv 2405.21060). Δ, A and D are one number for each head, and all heads share B and C.

S_t = exp(Δ_t A) S_{t-1} + Δ_t B_t x_tᵀ        y_t = S_tᵀ C_t + D x_t
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import HeadsConfig
from ..gates import log_rate, rate, step_bias
from ..kernels.backends import at_least_fp32
from ..kernels.delta import linear_attention
from ..kernels.fused import swiglu
from ..layers import RMSNorm, ShortConv
from ..sequences.cache import State


class Mamba2Config(HeadsConfig):
    """The settings of Mamba-2, beside those of `HeadsConfig`.

    Args:
        state_size: The size of B and of C.
        conv_size: The width of the short convolution.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_mamba2"
    key_share = 2.0

    state_size: int = 16
    conv_size: int = 4
    timescale: float | int | None = None

    @property
    def state_columns(self) -> int:
        return self.state_size


class Mamba2(nn.Module):
    def __init__(self, config: Mamba2Config) -> None:
        super().__init__()
        self.config = config
        H, N, E = config.num_heads, config.state_size, config.num_heads * config.key_size
        self.projected = [E, E + 2 * N, H]  # the sizes of z, of x with B and C, and of Δ
        self.convolved = [E, N, N]  # of x, B and C
        self.in_proj = nn.Linear(config.hidden_size, sum(self.projected), bias=False)
        self.conv1d = ShortConv(sum(self.convolved), config.conv_size, config, bias=True)
        self.A_log = log_rate(H, low=1.0, timescale=config.timescale)
        self.dt_bias = step_bias(H, config.timescale)
        self.D = nn.Parameter(torch.ones(H))
        self.norm = RMSNorm(E, config)
        self.out_proj = nn.Linear(E, config.hidden_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        H = self.config.num_heads
        backend = self.config.backend
        S, window = state or (None, None)
        z, xBC, dt = self.in_proj(x).split(self.projected, dim=-1)
        xBC, window = self.conv1d(xBC, window)
        x, B, C = xBC.split(self.convolved, dim=-1)
        x = x.unflatten(-1, (H, -1))
        dt = F.softplus(at_least_fp32(dt) + self.dt_bias)
        B, C = (each.unsqueeze(2).expand(-1, -1, H, -1) for each in (B, C))

        decay = (-rate(self.A_log) * dt).exp()
        y, S = linear_attention(C, B, x, beta=dt, decay=decay, initial_state=S, scale=1.0, backend=backend)
        y = (y + self.D.unsqueeze(1) * x).flatten(2).to(z.dtype)
        return self.out_proj(self.norm(swiglu(y, gate=z, backend=backend))), (S, window)


Mamba2Model, Mamba2ForCausalLM = model_classes(Mamba2Config, Mamba2)
