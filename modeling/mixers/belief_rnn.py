"""A Bayes filter whose automaton is learnt: a linear recurrence with its renormalisation put back.

    b_t = M_tᵀ b_{t-1} / ‖M_tᵀ b_{t-1}‖₁        M_t = Diag(z_t) ((1 − g_t) I + g_t T_t)        o_t = log(R_tᵀ b_t)

Each head keeps a belief b over N hidden states. From the last few tokens come the likelihood z of each state, the
chance g of a move, that move's stochastic matrix T, and the chance R of each of V events in each state.
Without the division this is a linear RNN, whose state would shrink at every reveal. It is not from a paper.

A learnt M is never exact, so states that are ruled out keep a little weight. Random evidence soon removes it, but
evidence that never tells them from the true state lets it grow. `fade_below` stops that by shrinking faint beliefs.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import StateTrackConfig
from ..gates import forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.scans import belief_scan
from ..layers import ShortConv
from ..sequences.cache import State

FLOOR = 1e-6  # of a likelihood and of a read-out, so that no evidence rules out every state


class BeliefRNNConfig(StateTrackConfig):
    """The settings of the belief RNN, beside those of `StateTrackConfig`.

    Args:
        num_heads: The number of filters.
        state_size: N, the number of hidden states.
        num_events: V, the number of events whose chances are read out.
        conv_size: How many of the last tokens a transition depends on.
        timescale: The number of tokens over which 1 − g, the forget gate, starts out remembering; see gates.py.
        fade_below: A state with less belief than this loses up to a tenth of it at every token. It is at most
            1/N, and None is never.
    """

    model_type = "statetrack_belief_rnn"

    num_heads: int = 1
    state_size: int = 12
    num_events: int = 4
    conv_size: int = 8
    timescale: float | int | None = None
    fade_below: float | None = None

    def check_setting(self, name: str, value: Any) -> None:
        super().check_setting(name, value)
        if name == "fade_below" and value and value > 1 / self.state_size:
            self.refuse_if_new(name, value, f"at most 1/{self.state_size}, or even the uniform belief fades")

    def validate_options(self) -> None:
        self.require("fade_below", (self.fade_below or 0) < 1, "below 1")


class BeliefRNN(nn.Module):
    def __init__(self, config: BeliefRNNConfig) -> None:
        super().__init__()
        self.config = config
        D, H, N, V = config.hidden_size, config.num_heads, config.state_size, config.num_events
        features = D + D // 2
        self.in_proj = nn.Linear(D, 2 * features, bias=False)
        self.conv1d = ShortConv(2 * features, config.conv_size, config, activate=False)
        self.g_proj = nn.Linear(features, H)
        self.r_proj = nn.Linear(features, H)
        self.z_proj = nn.Linear(features, H * N)
        self.T_proj = nn.Linear(features, H * N * N)
        self.R_proj = nn.Linear(features, H * N * V)
        self.o_proj = nn.Linear(H * V, D, bias=False)

        # Each feature starts as the product of two single tokens, such as a name and the value that follows it.
        nn.init.normal_(self.in_proj.weight, std=D**-0.5)
        lags = torch.randint(config.conv_size, (2 * features, 1, 1))
        self.conv1d.weight = nn.Parameter((lags == torch.arange(config.conv_size)).to(self.in_proj.weight.dtype))
        for gate, bias in ((self.g_proj, -4.0), (self.r_proj, -2.0)):  # most tokens neither move nor reveal
            nn.init.zeros_(gate.weight)
            nn.init.constant_(gate.bias, bias)
        if config.timescale is not None:
            self.g_proj.bias = nn.Parameter(-forget_logits(H, config.timescale))
        nn.init.normal_(self.R_proj.bias)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        H, N = self.config.num_heads, self.config.state_size
        b, window = state or (None, None)
        pairs, window = self.conv1d(self.in_proj(x), window)
        features = torch.mul(*pairs.chunk(2, dim=-1))

        def logits(projection: nn.Linear, rows: int) -> Tensor:
            return at_least_fp32(projection(features)).unflatten(-1, (H, rows, -1))

        z = 1 - logits(self.r_proj, 1).sigmoid() * logits(self.z_proj, N).sigmoid()
        T = logits(self.T_proj, N).softmax(-1)
        g = logits(self.g_proj, 1).sigmoid()
        move = torch.eye(N, dtype=z.dtype, device=x.device).lerp(T, g)
        b = belief_scan((z + FLOOR) * move, state=b, fade_below=self.config.fade_below, backend=self.config.backend)
        R = logits(self.R_proj, N).sigmoid()
        o = ((b.unsqueeze(-1) * R).sum(-2) + FLOOR).log()
        return self.o_proj(o.flatten(2).to(x.dtype)), (b[:, -1], window)


BeliefRNNModel, BeliefRNNForCausalLM = model_classes(BeliefRNNConfig, BeliefRNN)
