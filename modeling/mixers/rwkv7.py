"""The time mixer of RWKV-7 (arXiv 2503.14456). Every branch reads its own blend of this token and the one before.

    S_t = (Diag(d_t) − c (κ_t ⊙ η_t) κ_tᵀ) S_{t-1} + k̃_t v_tᵀ        o_t = S_tᵀ r_t

The released model has c = 1. Its proofs have c = 2, which allows a reflection. Layers after the first blend their
values with the first one's.
"""

import math

import torch
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import HeadsConfig
from ..gates import bounded_logits
from ..kernels.backends import at_least_fp32
from ..kernels.delta import rwkv7_rule
from ..kernels.fused import l2_norm
from ..layers import LowRank
from ..sequences.cache import State

BLEND_POWERS = (0.2, 0.9, 0.7, 0.7, 0.9, 0.2)  # for the branches r, w, k, v, a and g
FASTEST_DECAY = math.exp(-0.5)  # the bound on −log d


class RWKV7Config(HeadsConfig):
    """The settings of RWKV-7, beside those of `HeadsConfig`.

    Args:
        allow_neg_eigval: Whether c is 2, and not 1.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_rwkv7"

    allow_neg_eigval: bool = False
    timescale: float | int | None = None

    def validate_normalisation(self) -> None:
        self.require_of_heads(self.key_size > 1, "heads above 1")

    @property
    def state_columns(self) -> int:
        return self.key_size


class HeadNorm(nn.GroupNorm):
    """GroupNorm for [B,T,H,K], as a layer norm of each head. It returns [B,T,H·K]."""

    def forward(self, o: Tensor) -> Tensor:
        o = nn.functional.layer_norm(o, o.shape[-1:], eps=self.eps).flatten(2)
        return torch.addcmul(self.bias, o, self.weight)


class RWKV7(nn.Module):
    no_weight_decay = ("blend",)
    passes_on = True

    def __init__(self, config: RWKV7Config, depth: int) -> None:
        super().__init__()
        self.config = config
        D, H, K = config.hidden_size, config.num_heads, config.key_size
        layers = config.num_hidden_layers
        E = H * K
        # The paper's starting values are curves over the channels: over all of them, or over each head's.
        ramp, within_head = torch.linspace(0, 1, E), torch.linspace(-1, 1, K)
        line = ramp - 0.5
        zigzag = (within_head * within_head.abs()).repeat(H)

        def projection(gain: float) -> nn.Linear:
            linear = nn.Linear(D, E, bias=False)
            nn.init.orthogonal_(linear.weight, gain)
            return linear

        def bottleneck(factor: float, activation: nn.Module | None, bias: Tensor | None) -> LowRank:
            rank = max(32, round(factor * math.sqrt(D) / 32) * 32)
            branch = LowRank(D, rank, E, between=activation or nn.Identity(), bias=bias is not None)
            nn.init.zeros_(branch.down.weight)
            nn.init.orthogonal_(branch.up.weight, 0.1)
            if bias is not None:
                branch.up.bias = nn.Parameter(bias)
            return branch

        powers = torch.tensor(BLEND_POWERS).unsqueeze(1) * (1 - depth / layers)
        self.blend = nn.Parameter(1 - (torch.arange(D) / D) ** powers)
        self.r_proj = projection(1.0)
        self.k_proj = projection(0.1)
        self.v_proj = projection(1.0)
        speeds = 6 * ramp ** (1 + (depth / max(layers - 1, 1)) ** 0.3) - 5.5 + 2.5 * zigzag
        if config.timescale is not None:
            speeds = bounded_logits(E, config.timescale, bound=FASTEST_DECAY)
        self.w_lora = bottleneck(2.5 * K / 64, nn.Tanh(), speeds)
        self.a_lora = bottleneck(2.5 * K / 64, None, 0.3 * zigzag + 0.4 * line - 0.19)
        self.v_lora = bottleneck(1.7 * K / 64, None, 0.73 - 0.4 * line) if depth else None
        self.g_lora = bottleneck(5.0, nn.Sigmoid(), None)
        self.k_k = nn.Parameter(0.71 - 0.1 * line)
        self.k_a = nn.Parameter(torch.full((E,), 1.02))
        self.r_k = nn.Parameter(torch.full((E,), -0.04))
        self.g_norm = HeadNorm(H, E, eps=K * 1e-5)
        nn.init.constant_(self.g_norm.weight, ((depth + 1) / layers) ** 0.7)
        self.o_proj = nn.Linear(E, D, bias=False)
        nn.init.zeros_(self.o_proj.weight)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        """Beyond its own channels, x has the first layer's values, and so has the output."""
        config = self.config
        x, v_first = x.tensor_split([config.hidden_size], dim=-1)
        S, last = state or (None, torch.zeros_like(x[:, :1]))
        change = torch.cat([last, x[:, :-1]], dim=1) - x
        xr, xw, xk, xv, xa, xg = (x.addcmul(change, blend) for blend in self.blend)

        r, k, v = self.r_proj(xr), self.k_proj(xk), self.v_proj(xv)
        if self.v_lora is None:
            v_first = v
        else:
            v = v.lerp(v_first.to(v.dtype), self.v_lora(xv).sigmoid())
        decay = (-FASTEST_DECAY * at_least_fp32(self.w_lora(xw)).sigmoid()).exp()
        eta = at_least_fp32(self.a_lora(xa)).sigmoid()
        kappa = k * self.k_k
        k = k * torch.addcmul(1 - self.k_a, eta, self.k_a)

        r, k, v, decay, eta, kappa = (
            each.unflatten(-1, (-1, config.key_size)) for each in (r, k, v, decay, eta, kappa)
        )
        kappa = l2_norm(kappa, eps=1e-24, backend=config.backend)
        erase = kappa * (2 * eta if config.allow_neg_eigval else eta)
        o, S = rwkv7_rule(r, k, v, read=kappa, erase=erase, decay=decay, initial_state=S, backend=config.backend)

        bonus = (r * k * self.r_k.view(r.shape[2:])).sum(-1, keepdim=True) * v
        o = (self.g_norm(o) + bonus.flatten(2)).to(v.dtype)
        return torch.cat([self.o_proj(o * self.g_lora(xg)), v_first], dim=-1), (S, x[:, -1:])


RWKV7Model, RWKV7ForCausalLM = model_classes(RWKV7Config, RWKV7)
