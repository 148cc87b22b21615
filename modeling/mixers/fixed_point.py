"""The Fixed-Point RNN (arXiv 2503.10799), in its vector form. Each sweep ℓ is a diagonal RNN over the sequence:

    h_t^ℓ = λ_t ⊙ h_{t-1}^ℓ + (1 − λ_t) ⊙ [Q_t (ξ_t − h_t^{ℓ-1}) + h_t^{ℓ-1}]        Q_t = Π_i (I − 2 γ_i u_i u_iᵀ)

γ and u depend on x_t and h_{t-1}^{ℓ-1}. The sweeps' fixed point is a dense RNN, and only the last has a gradient.

The paper stops on a residual over the whole batch, through which a token's output would depend on later tokens and
on other rows. Here the number of sweeps is fixed, and the state holds every sweep's h, so decoding repeats them all.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import Backbone, CausalLM
from ..cache import State
from ..config import StateTrackConfig
from ..gates import forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.fused import l2_norm, swiglu
from ..kernels.scans import diagonal_scan
from ..layers import RMSNorm, matrix_of


class FixedPointConfig(StateTrackConfig):
    """The settings of the Fixed-Point RNN, beside those of `StateTrackConfig`.

    Args:
        expand: How many times wider the state is than `hidden_size`.
        num_householder: The number of factors in Q.
        num_sweeps: The number of sweeps towards the fixed point.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_fixed_point"

    expand: int = 2
    num_householder: int = 1
    num_sweeps: int = 16
    timescale: float | int | None = None


class FixedPoint(nn.Module):
    def __init__(self, config: FixedPointConfig) -> None:
        super().__init__()
        self.config = config
        D, E = config.hidden_size, config.expand * config.hidden_size
        self.in_proj = nn.Linear(D, 2 * E, bias=False)
        self.decay_proj = nn.Linear(E, E)
        self.decay_proj.bias = nn.Parameter(forget_logits(E, config.timescale))
        self.b_proj = nn.Linear(E, E, bias=False)
        self.c_proj = nn.Linear(2 * E, E, bias=False)
        # Each u and its γ's logit, weight-normalised: only the direction of a row counts, and q_gain is its length.
        self.q_proj = nn.Linear(2 * E, config.num_householder * (E + 1), bias=False)
        self.q_gain = nn.Parameter(self.q_proj.weight.norm(dim=1))
        self.gamma_bias = nn.Parameter(torch.zeros(config.num_householder))
        self.norm = RMSNorm(E, config)
        self.out_proj = nn.Linear(E, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        sweeps, backend = self.config.num_sweeps, self.config.backend
        x, z = self.in_proj(x).chunk(2, dim=-1)
        decay = at_least_fp32(self.decay_proj(x)).sigmoid()
        share = 1 - decay
        xi = swiglu(x, gate=self.b_proj(x), backend=backend)
        directions = F.normalize(matrix_of(self.q_proj, 2 * x.shape[-1], like=x))
        by_x, by_h = (directions * self.q_gain.unsqueeze(1)).chunk(2, dim=1)
        from_x = F.linear(x, by_x)

        (starts,) = state or (decay.new_zeros(x.shape[0], sweeps, x.shape[2]),)
        h = before = torch.zeros_like(decay)  # h_t and h_{t-1}, of the last sweep
        ends = []
        for sweep, start in enumerate(starts.unbind(1), start=1):
            with torch.set_grad_enabled(torch.is_grad_enabled() and sweep == sweeps):
                mixed = self.mix(xi - h, from_x + F.linear(before.to(by_h.dtype), by_h)) + h
                h = diagonal_scan(share * mixed, decay=decay, state=start, backend=backend)
                before = torch.cat([start.unsqueeze(1), h[:, :-1]], dim=1)
                ends.append(h[:, -1].clone())

        y = swiglu(h.to(z.dtype), gate=self.c_proj(torch.cat([x, before.to(x.dtype)], dim=-1)), backend=backend)
        return self.out_proj(self.norm(swiglu(y, gate=z, backend=backend))), (torch.stack(ends, dim=1),)

    def mix(self, y: Tensor, projected: Tensor) -> Tensor:
        """Returns Q y. `projected` holds each factor's u, and then the logit of its γ."""
        for factor, bias in zip(projected.chunk(len(self.gamma_bias), dim=-1), self.gamma_bias, strict=True):
            u = l2_norm(F.silu(factor[..., :-1]), backend=self.config.backend)
            gamma = (at_least_fp32(factor[..., -1:]) + bias).sigmoid()
            y = y.addcmul(u, -2 * gamma * (u * y).sum(-1, keepdim=True))
        return y


class FixedPointModel(Backbone):
    """The Fixed-Point RNN without a head. It returns hidden states."""

    config_class = FixedPointConfig
    mixer_class = FixedPoint


class FixedPointForCausalLM(CausalLM):
    """The Fixed-Point RNN as a language model."""

    config_class = FixedPointConfig
    backbone_class = FixedPointModel
