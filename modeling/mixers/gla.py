"""Gated Linear Attention (arXiv 2312.06635).

S_t = Diag(α_t) S_{t-1} + k_t v_tᵀ        o_t = S_tᵀ q_t / √K        α = σ(W↑ W↓ x + b)^(1/16)
"""

import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import MatrixStateConfig
from ..fast_paths.delta import whole_gla
from ..gates import forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.delta import linear_attention
from ..layers import LowRank, RMSNorm, trains_whole
from ..sequences.cache import State


class GLAConfig(MatrixStateConfig):
    """The settings of Gated Linear Attention, beside those of `MatrixStateConfig`.

    Args:
        gate_low_rank_dim: The width of the forget gate's bottleneck.
        gate_logit_normalizer: The number that log α is divided by.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_gla"
    key_share = 0.5

    expand_v: float | int = 2.0
    gate_low_rank_dim: int = 16
    gate_logit_normalizer: float | int = 16.0
    timescale: float | int | None = None


class GLA(nn.Module):
    runs_whole = False

    def __init__(self, config: GLAConfig) -> None:
        super().__init__()
        self.config = config
        D, H = config.hidden_size, config.num_heads
        keys, values = H * config.key_size, H * config.value_size
        self.q_proj = nn.Linear(D, keys, bias=False)
        self.k_proj = nn.Linear(D, keys, bias=False)
        self.v_proj = nn.Linear(D, values, bias=False)
        self.g_proj = nn.Linear(D, values, bias=False)
        self.gk_proj = LowRank(D, config.gate_low_rank_dim, keys, bias=True)
        if config.timescale is not None:
            self.gk_proj.up.bias = nn.Parameter(forget_logits(keys, config.timescale / config.gate_logit_normalizer))
        self.o_norm = RMSNorm(config.value_size, config)
        self.o_proj = nn.Linear(values, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        heads = (self.config.num_heads, -1)
        z = self.gk_proj(x).unflatten(-1, heads)
        decay = (F.logsigmoid(at_least_fp32(z)) / self.config.gate_logit_normalizer).exp()
        if not state and trains_whole(self):
            return whole_gla(self, x, decay), ()
        (S,) = state or (None,)
        q, k, v, gate = (proj(x).unflatten(-1, heads) for proj in (self.q_proj, self.k_proj, self.v_proj, self.g_proj))
        o, S = linear_attention(q, k, v, decay=decay, initial_state=S, backend=self.config.backend)
        return self.o_proj(self.o_norm(o, gate).flatten(2)), (S,)


GLAModel, GLAForCausalLM = model_classes(GLAConfig, GLA)
