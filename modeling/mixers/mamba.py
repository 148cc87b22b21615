"""Mamba (arXiv 2312.00752), with negative eigenvalues if asked (arXiv 2411.12537).

    h_t[c,n] = λ h_{t-1}[c,n] + Δ_t[c] B_t[n] x_t[c]        y_t = h_t C_t + D ⊙ x_t

λ = exp(Δ_t[c] A[c,n]) lies in (0,1). The negative form takes 2λ − 1, and leaves the write as it is.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import StateTrackConfig
from ..gates import rate, step_bias
from ..kernels.backends import at_least_fp32
from ..kernels.fused import swiglu
from ..kernels.scans import selective_scan
from ..layers import ShortConv
from ..sequences.cache import State


class MambaConfig(StateTrackConfig):
    """The settings of Mamba, beside those of `StateTrackConfig`.

    Args:
        expand: How many times more channels the scan has than `hidden_size`.
        state_size: The size of each channel's state.
        conv_size: The width of the short convolution.
        allow_neg_eigval: Whether λ is stretched to (−1,1).
        timescale: The number of tokens over which the slowest λ, before its stretch, starts out remembering.
    """

    model_type = "statetrack_mamba"

    expand: int = 2
    state_size: int = 16
    conv_size: int = 4
    allow_neg_eigval: bool = False
    timescale: float | int | None = None


class Mamba(nn.Module):
    no_weight_decay = ("A_log",)

    def __init__(self, config: MambaConfig) -> None:
        super().__init__()
        self.config = config
        D, E, N = config.hidden_size, config.expand * config.hidden_size, config.state_size
        self.sizes = [math.ceil(D / 16), N, N]  # of Δ's bottleneck, B and C
        self.in_proj = nn.Linear(D, 2 * E, bias=False)
        self.conv1d = ShortConv(E, config.conv_size, config, bias=True)
        self.x_proj = nn.Linear(E, sum(self.sizes), bias=False)
        self.dt_proj = nn.Linear(self.sizes[0], E)
        self.dt_proj.bias = step_bias(E, config.timescale)
        self.A_log = nn.Parameter(torch.arange(1.0, N + 1).log().repeat(E, 1))
        self.D = nn.Parameter(torch.ones(E))
        self.out_proj = nn.Linear(E, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        h, window = state or (None, None)
        x, z = self.in_proj(x).chunk(2, dim=-1)
        x, window = self.conv1d(x, window)
        dt, B, C = self.x_proj(x).split(self.sizes, dim=-1)
        y, h = selective_scan(
            x,
            dt=F.softplus(at_least_fp32(self.dt_proj(dt))),
            A=-rate(self.A_log).T,
            write=B,
            read=C,
            state=h,
            negative=self.config.allow_neg_eigval,
            backend=self.config.backend,
        )
        y = swiglu((y + self.D * x).to(z.dtype), gate=z, backend=self.config.backend)
        return self.out_proj(y), (h, window)


MambaModel, MambaForCausalLM = model_classes(MambaConfig, Mamba)
