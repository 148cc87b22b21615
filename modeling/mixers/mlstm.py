"""The mLSTM of xLSTM 7B (arXiv 2503.13427), with f = σ(f̃) and i = exp(ĩ) for each head.

    S_t = f_t S_{t-1} + i_t k_t v_tᵀ        n_t = f_t n_{t-1} + i_t k_t        o_t = S_tᵀ q_t / max(|n_tᵀ q_t|, √K)

The paper also divides S and n by a running maximum, which cancels in o. The gates are capped at ±15, so fp32 has the
range to do without it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import MatrixStateConfig
from ..gates import forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.delta import linear_attention
from ..kernels.scans import diagonal_scan
from ..sequences.cache import State

CAP = 15.0


class MLSTMConfig(MatrixStateConfig):
    """The settings of the mLSTM, beside those of `MatrixStateConfig`.

    Args:
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_mlstm"
    key_share = 0.5

    expand_v: float | int = 2.0
    timescale: float | int | None = None


class MLSTM(nn.Module):
    def __init__(self, config: MLSTMConfig) -> None:
        super().__init__()
        self.config = config
        D, H = config.hidden_size, config.num_heads
        keys, values = H * config.key_size, H * config.value_size
        self.q_proj = nn.Linear(D, keys, bias=False)
        self.k_proj = nn.Linear(D, keys, bias=False)
        self.v_proj = nn.Linear(D, values, bias=False)
        self.g_proj = nn.Linear(D, values, bias=False)
        self.i_proj, self.f_proj = nn.Linear(D, H), nn.Linear(D, H)
        nn.init.zeros_(self.i_proj.weight)
        nn.init.zeros_(self.f_proj.weight)
        self.i_proj.bias = nn.Parameter(torch.full((H,), -10.0))
        forget_bias = torch.linspace(3, 6, H) if config.timescale is None else forget_logits(H, config.timescale)
        self.f_proj.bias = nn.Parameter(forget_bias)
        self.norm_weight = nn.Parameter(torch.ones(values))
        self.o_proj = nn.Linear(values, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        S, n = state or (None, None)
        H = self.config.num_heads
        backend = self.config.backend
        q, k, v = (proj(x).unflatten(-1, (H, -1)) for proj in (self.q_proj, self.k_proj, self.v_proj))
        if v.dtype == torch.float16:
            raise ValueError("mLSTM's input gate overflows float16; use bfloat16 or float32")
        i, f = (CAP * (at_least_fp32(proj(x)) / CAP).tanh() for proj in (self.i_proj, self.f_proj))
        i, f = i.exp(), f.sigmoid()

        o, S = linear_attention(q, k, v, beta=i, decay=f, initial_state=S, backend=backend)
        decay = f.unsqueeze(-1).expand_as(k).flatten(2)
        n = diagonal_scan((i.unsqueeze(-1) * k).flatten(2), decay=decay, state=n, backend=backend)
        overlap = (n.view(q.shape) * q).sum(-1, keepdim=True) * q.shape[-1] ** -0.5  # scaled as o is
        o = o / overlap.abs().clamp(min=1)

        o = F.layer_norm(o, o.shape[-1:], eps=self.config.norm_eps).flatten(2).to(v.dtype)
        return self.o_proj(o * self.norm_weight * self.g_proj(x).sigmoid()), (S, n[:, -1])


MLSTMModel, MLSTMForCausalLM = model_classes(MLSTMConfig, MLSTM)
