"""A register machine whose program is learnt. Its state S is N slots, and each token moves their contents about.

    f_t = SiLU(W [x_{t-K+1}; …; x_t])        v_t = W_v f_t
    S_t = P_t [S_{t-1}; v_tᵀ]                y_t = W_o S_tᵀ r_t + W_s f_t

Each row of P_t chooses where one slot's content comes from: any slot, or the new value v_t. Each head's r_t chooses a
slot to read. Both choices come from f_t. In training a choice is a softmax. In eval mode it is the argmax, so a step
only moves numbers, and nothing can drift. Discrete states as a cure for drift are from arXiv 2609.32447.

S_0 is learnt, and a state of zeros stands for it. A flag beside S tells that from slots that hold zeros.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import StateTrackConfig
from ..gates import Choice, forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.scans import register_scan
from ..sequences.cache import State

TIMESCALE = 64
MOST_SLOTS = 1024  # a token's routes are N² numbers


class RegisterConfig(StateTrackConfig):
    """The settings of the register machine, beside those of `StateTrackConfig`.

    Args:
        state_size: N, the number of slots.
        slot_size: How many numbers a slot holds.
        num_heads: How many slots each token reads.
        conv_size: K, how many of the last tokens the choices depend on.
        controller_size: The width of f.
        timescale: The number of tokens for which a slot starts out keeping its content, in training; by default 64.
    """

    model_type = "statetrack_register"

    state_size: int = 16
    slot_size: int = 16
    num_heads: int = 1
    conv_size: int = 4
    controller_size: int = 96
    timescale: float | int | None = None

    def validate_slots(self) -> None:
        self.require("state_size", self.state_size <= MOST_SLOTS, f"at most {MOST_SLOTS:,}")


class Instruction(NamedTuple):
    """What the last few tokens tell the machine to do. Each part starts with the axes [B,T]."""

    routes: Tensor  # [N,N+1], the scores of each slot's sources
    reads: Tensor  # [H,N], the scores of the slots that each head may read
    value: Tensor  # [V]
    features: Tensor


class Register(nn.Module):
    """The mixer. `instruction` and `output` stand apart from the scan, so that a proof can call them."""

    no_weight_decay = ("route_bias", "start")

    def __init__(self, config: RegisterConfig) -> None:
        super().__init__()
        self.config = config
        D, C = config.hidden_size, config.controller_size
        N, V, H = config.state_size, config.slot_size, config.num_heads
        self.in_proj = nn.Linear(config.conv_size * D, C, bias=False)
        self.route_proj = nn.Linear(C, N * (N + 1), bias=False)
        keep = forget_logits(N, config.timescale or TIMESCALE) + math.log(N)  # against N other sources
        self.route_bias = nn.Parameter(F.pad(keep.diag(), (0, 1)))
        self.read_proj = nn.Linear(C, H * N, bias=False)
        self.route = Choice(has_diagonal=True)
        self.read = Choice(has_diagonal=False)
        self.v_proj = nn.Linear(C, V, bias=False)
        self.start = nn.Parameter(0.1 * torch.randn(N, V))
        self.o_proj = nn.Linear(H * V, D, bias=False)
        self.skip_proj = nn.Linear(C, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        B, _, D = x.shape
        start = at_least_fp32(self.start)
        S, started, window = state or (start.new_zeros(B, *start.shape), start.new_zeros(B), x.new_zeros(B, 0, D))
        at_start = (started == 0) & (S == 0).flatten(1).all(1)
        S = S + at_start.view(B, 1, 1) * start

        kept = self.config.conv_size - 1
        x = torch.cat([F.pad(window.to(x.dtype), (0, 0, kept - window.shape[1], 0)), x], dim=1)
        now = self.instruction(x)
        P = self.route(now.routes)
        read = self.read(now.reads)
        contents, S = register_scan(P, v=now.value, read=read, state=S, backend=self.config.backend)
        return self.output(contents, now.features), (S, torch.ones_like(started), x[:, x.shape[1] - kept :])

    def instruction(self, x: Tensor) -> Instruction:
        """Returns one for each window of K tokens in x [B,T+K-1,D]."""
        K, N = self.config.conv_size, self.config.state_size
        T = x.shape[1] - K + 1
        features = F.silu(self.in_proj(torch.cat([x[:, lag : lag + T] for lag in range(K)], dim=-1)))
        return Instruction(
            routes=at_least_fp32(self.route_proj(features)).unflatten(-1, (N, N + 1)) + self.route_bias,
            reads=self.read_proj(features).unflatten(-1, (-1, N)),
            value=self.v_proj(features),
            features=features,
        )

    def output(self, contents: Tensor, features: Tensor) -> Tensor:
        """Returns y, given what the heads have read, […,H,V]."""
        return self.o_proj(contents.flatten(-2).to(features.dtype)) + self.skip_proj(features)


RegisterModel, RegisterForCausalLM = model_classes(RegisterConfig, Register)
