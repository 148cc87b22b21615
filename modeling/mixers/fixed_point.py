"""The Fixed-Point RNN (arXiv 2503.10799). Each sweep ℓ runs a diagonal RNN over the sequence, on a mixed input:

    x̃_t = Q_t (x_t − y_t^{ℓ-1}) + y_t^{ℓ-1}

Q_t depends on x_t and y_{t-1}^{ℓ-1}, so the sweeps' fixed point is a dense and non-linear RNN. The two forms are

    vector    y_t = λ_t ⊙ y_{t-1} + (1 − λ_t) ⊙ x̃_t,   with SiLU(W x_t) ⊙ x_t in the place of x_t
    mamba     H_t = exp(Δ_t A) ⊙ H_{t-1} + B_t (Δ_t ⊙ x̃_t)ᵀ        y_t = LayerNorm(H_tᵀ C_t + D ⊙ x̃_t)

B_t and C_t have unit length, and also depend on y_{t-1}^{ℓ-1}. ../sweeps.py says when the sweeps end.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..channel_mixers import Householder, Kronecker
from ..config import StateTrackConfig
from ..fast_paths.fixed_point import early_mamba_sweeps, early_vector_sweeps
from ..gates import forget_logits, rate, step_bias
from ..kernels.backends import at_least_fp32, native, runs_directly
from ..kernels.fused import l2_norm, swiglu
from ..kernels.scans import diagonal_scan, selective_scan
from ..layers import RMSNorm, matrix_of, trains_whole
from ..sequences.cache import State
from ..sweeps import Solver


class FixedPointConfig(StateTrackConfig):
    """The settings of the Fixed-Point RNN, beside those of `StateTrackConfig`.

    Args:
        form: `vector` or `mamba`.
        channel_mixer: What Q is: `householder` or `kronecker`.
        expand: How many times wider y is than `hidden_size`.
        state_size: In the Mamba form, the rows of H.
        num_householder: The number of factors in a Householder Q.
        num_sweeps: The number of sweeps towards the fixed point, or with a tolerance the most.
        tolerance: A token stops when a sweep changes its y by less than this share of the largest entry.
        gradient_sweeps: How many of the last sweeps have a gradient.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_fixed_point"

    form: str = "vector"
    channel_mixer: str = "householder"
    expand: int = 2
    state_size: int = 16
    num_householder: int = 1
    num_sweeps: int = 16
    tolerance: float | int | None = None
    gradient_sweeps: int = 1
    timescale: float | int | None = None

    def check_setting(self, name: str, value: Any) -> None:
        super().check_setting(name, value)
        if name == "tolerance" and value and value > 1:
            self.refuse_if_new(name, value, "at most 1, or every token stops before its first sweep")

    def validate_options(self) -> None:
        self.require("form", self.form in ("vector", "mamba"), "vector or mamba")
        self.require("channel_mixer", self.channel_mixer in ("householder", "kronecker"), "householder or kronecker")
        has_factors = self.channel_mixer == "householder" or self.num_householder == 1
        self.require("num_householder", has_factors, "left out for the Kronecker mixer")


class FixedPoint(nn.Module):
    """What the two forms share: Q, and the sweeps."""

    config: FixedPointConfig
    runs_whole = False

    def add_sweeps(self) -> None:
        config = self.config
        E = config.expand * config.hidden_size
        self.Q: Householder | Kronecker = Householder(E, config.num_householder, config.backend)
        if config.channel_mixer == "kronecker":  # no norm keeps the vector form from growing
            self.Q = Kronecker(E, bounded=config.form == "vector", backend=config.backend)
        # Weight-normalised: only the direction of a row counts, and q_gain is its length.
        self.q_proj = nn.Linear(2 * E, self.Q.inputs, bias=False)
        self.q_gain = nn.Parameter(self.q_proj.weight.norm(dim=1))
        self.gamma_bias = nn.Parameter(torch.zeros(self.Q.gates))
        self.solver = Solver(config.num_sweeps, config.gradient_sweeps, config.tolerance)


class Mixing:
    """The function from the last sweep's y_t and y_{t-1} to Q_t (written_t − y_t) + y_t."""

    def __init__(self, mixer: FixedPoint, x: Tensor, written: Tensor) -> None:
        self.mixer = mixer
        self.written = written.contiguous()
        self.linear = native.linear if trains_whole(mixer) else F.linear
        directions = F.normalize(matrix_of(mixer.q_proj, 2 * x.shape[-1], like=x))
        by_x, self.by_y = (part.contiguous() for part in (directions * mixer.q_gain.unsqueeze(1)).chunk(2, dim=1))
        self.from_x = self.linear(x, by_x)
        is_plain_fp32 = runs_directly(mixer.config.backend, self.from_x, self.written, self.by_y)
        self.has_kernel = isinstance(mixer.Q, Householder) and is_plain_fp32

    def __call__(self, y: Tensor, before: Tensor) -> Tensor:
        biases = self.mixer.gamma_bias
        if self.has_kernel and not torch.is_grad_enabled():
            return native.mixed_input(self.written, y, before, self.from_x, self.by_y, biases)
        projected = self.from_x + self.linear(before.to(self.by_y.dtype), self.by_y)
        return self.mixer.Q(self.written - y, projected, biases) + y


class VectorForm(FixedPoint):
    def __init__(self, config: FixedPointConfig) -> None:
        super().__init__()
        self.config = config
        D, E = config.hidden_size, config.expand * config.hidden_size
        self.in_proj = nn.Linear(D, 2 * E, bias=False)
        self.decay_proj = nn.Linear(E, E)
        self.decay_proj.bias = nn.Parameter(forget_logits(E, config.timescale))
        self.b_proj = nn.Linear(E, E, bias=False)
        self.c_proj = nn.Linear(2 * E, E, bias=False)
        self.add_sweeps()
        self.norm = RMSNorm(E, config)
        self.out_proj = nn.Linear(E, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        backend = self.config.backend
        x, z = self.in_proj(x).chunk(2, dim=-1)
        decay = at_least_fp32(self.decay_proj(x)).sigmoid()
        share = 1 - decay
        mixed = Mixing(self, x, swiglu(x, gate=self.b_proj(x), backend=backend))

        def sweep(y: Tensor, before: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
            y = diagonal_scan(share * mixed(y, before), decay=decay, state=start, backend=backend)
            return y, y[:, -1]

        early = early_vector_sweeps(self, mixed, state, decay)
        y, before, _, state = self.solver(sweep, torch.zeros_like(decay), x.shape[2:], state, early)
        y = swiglu(y.to(z.dtype), gate=self.c_proj(torch.cat([x, before.to(x.dtype)], dim=-1)), backend=backend)
        return self.out_proj(self.norm(swiglu(y, gate=z, backend=backend))), state


class MambaForm(FixedPoint):
    no_weight_decay = ("A_log",)

    def __init__(self, config: FixedPointConfig) -> None:
        super().__init__()
        self.config = config
        D, E, N = config.hidden_size, config.expand * config.hidden_size, config.state_size
        self.sizes = [math.ceil(D / 16), 2 * N]  # of Δ's bottleneck, and of B and C
        self.in_proj = nn.Linear(D, 2 * E, bias=False)
        self.x_proj = nn.Linear(E, sum(self.sizes), bias=False)
        self.dt_proj = nn.Linear(self.sizes[0], E)
        self.dt_proj.bias = step_bias(E, config.timescale)
        self.A_log = nn.Parameter(torch.arange(1.0, N + 1).log().repeat(E, 1))
        self.D = nn.Parameter(torch.ones(E))
        self.bc_proj = nn.Linear(E, 2 * N, bias=False)
        self.z_proj = nn.Linear(E, E, bias=False)
        self.add_sweeps()
        self.norm = nn.LayerNorm(E, eps=config.norm_eps)
        self.out_proj = nn.Linear(E, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        backend = self.config.backend
        x, z = self.in_proj(x).chunk(2, dim=-1)
        dt, from_x = self.x_proj(x).split(self.sizes, dim=-1)
        dt = F.softplus(at_least_fp32(self.dt_proj(dt)))
        A = -rate(self.A_log).T.contiguous()
        mixed = Mixing(self, x, x)

        def sweep(y: Tensor, before: Tensor, H: Tensor) -> tuple[Tensor, Tensor]:
            both = (from_x + self.bc_proj(before.to(x.dtype))).unflatten(-1, (2, -1))
            u = mixed(y, before)
            B, C = l2_norm(both, backend=backend).unbind(-2)
            read, H = selective_scan(u, dt=dt, A=A, write=B, read=C, state=H, backend=backend)
            return self.norm((read + self.D * u).to(self.D.dtype)).to(y.dtype), H

        early = early_mamba_sweeps(self, mixed, state, from_x, dt, A)
        y, before, _, state = self.solver(sweep, torch.zeros_like(dt), A.shape, state, early)
        return self.out_proj(swiglu(y.to(z.dtype), gate=z + self.z_proj(before.to(x.dtype)), backend=backend)), state


def fixed_point(config: FixedPointConfig) -> FixedPoint:
    return MambaForm(config) if config.form == "mamba" else VectorForm(config)


FixedPointModel, FixedPointForCausalLM = model_classes(FixedPointConfig, fixed_point)
