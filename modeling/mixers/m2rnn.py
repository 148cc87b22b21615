"""M²RNN (arXiv 2603.14360): a non-linear RNN whose state is a matrix.

    S_t = f_t S_{t-1} + (1 − f_t) tanh(S_{t-1} W + k_t v_tᵀ)        o_t = S_tᵀ q_t + w_r ⊙ v_t

Each head has its own W, forget gate f and values. All heads share one query and one key.
"""

import torch
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import MatrixStateConfig
from ..gates import decay_gate, log_rate, step_bias
from ..kernels.fused import swiglu
from ..kernels.scans import matrix_rnn
from ..layers import RMSNorm, ShortConv
from ..sequences.cache import State


class M2RNNConfig(MatrixStateConfig):
    """The settings of M²RNN, beside those of `MatrixStateConfig`.

    Args:
        conv_size: The width of the short convolution.
        state_gradient_clip: The bound on the gradient that reaches each state, or None for no bound.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_m2rnn"

    conv_size: int = 4
    state_gradient_clip: float | int | None = 1.0
    timescale: float | int | None = None


class M2RNN(nn.Module):
    no_weight_decay = ("W",)

    def __init__(self, config: M2RNNConfig) -> None:
        super().__init__()
        self.config = config
        D, H, K, V = config.hidden_size, config.num_heads, config.key_size, config.value_size
        self.sizes = [K, K, H * V]
        self.qkv_proj = nn.Linear(D, sum(self.sizes), bias=False)
        self.conv1d = ShortConv(sum(self.sizes), config.conv_size, config)
        self.a_proj = nn.Linear(D, H, bias=False)
        self.A_log = log_rate(H, timescale=config.timescale)
        self.dt_bias = step_bias(H, config.timescale)
        self.W = nn.Parameter(torch.eye(V).repeat(H, 1, 1))
        self.w_r = nn.Parameter(torch.ones(H * V))
        self.g_proj = nn.Linear(D, H * V, bias=False)
        self.o_norm = RMSNorm(H * V, config)
        self.o_proj = nn.Linear(H * V, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        H = self.config.num_heads
        backend = self.config.backend
        S, window = state or (None, None)
        qkv, window = self.conv1d(self.qkv_proj(x), window)
        if qkv.dtype == torch.float16 and qkv.requires_grad and self.config.state_gradient_clip:
            raise ValueError("state_gradient_clip would act on the scaled gradients of float16; use bfloat16")
        q, k, v = qkv.split(self.sizes, dim=-1)
        q, k = (each.unsqueeze(2).expand(-1, -1, H, -1) for each in (q, k))
        o, S = matrix_rnn(
            q,
            k,
            v.unflatten(-1, (H, -1)),
            forget=decay_gate(self.a_proj(x), A_log=self.A_log, bias=self.dt_bias),
            W=self.W,
            state=S,
            clip=self.config.state_gradient_clip,
            backend=backend,
        )
        o = (o.flatten(2) + self.w_r * v).to(v.dtype)
        return self.o_proj(self.o_norm(swiglu(o, gate=self.g_proj(x), backend=backend))), (S, window)


M2RNNModel, M2RNNForCausalLM = model_classes(M2RNNConfig, M2RNN)
