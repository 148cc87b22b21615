"""The functions of transformers' recurrent layers, on the native kernels.

Each takes the stock function's arguments by name, in the same layouts, and returns what that would. It returns None
for a call that it cannot serve. All tensors are fp32, and on the CPU.
"""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor
from transformers.activations import ACT2FN

from ..kernels.delta import delta_rule, linear_attention
from ..kernels.fused import l2_norm, short_conv, swiglu
from ..kernels.scans import selective_scan


def gated_delta_rule(
    query: Tensor, key: Tensor, value: Tensor, g: Tensor, beta: Tensor,
    initial_state: Tensor | None, output_final_state: bool, use_qk_l2norm_in_kernel: bool,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """g is the decay's logarithm: [B,T,H], or for KDA [B,T,H,K]."""
    if use_qk_l2norm_in_kernel:
        query, key = l2_norm(query), l2_norm(key)
    query, key = (_for_each_head(each, value.shape[2]) for each in (query, key))
    state = None if initial_state is None else initial_state.clone()  # the cache overwrites it before the backward pass
    output, state = delta_rule(query, key, value, beta=beta, decay=g.exp(), initial_state=state)
    return output, state if output_final_state else None


def mamba_scan(
    hidden_states: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, z: Tensor | None,
    delta_bias: Tensor | None, delta_softplus: bool, return_last_state: bool,
) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
    """Time is the last axis here, and the state is [B,C,N]."""
    x = hidden_states.mT
    dt = _step_size(dt.mT.contiguous(), delta_bias, delta_softplus)
    y, state = selective_scan(x, dt=dt, A=A.T, write=B.mT, read=C.mT)
    if D is not None:
        y = y + D * x
    if z is not None:
        y = swiglu(y, gate=z.mT)
    return (y.mT, state.mT) if return_last_state else y.mT


def mamba2_scan(
    hidden_states: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, dt_bias: Tensor | None,
    initial_states: Tensor | None, dt_softplus: bool, dt_limit: tuple[float, float], return_final_states: bool,
) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
    """The state is [B,H,V,K], the transpose of ours."""
    x = hidden_states
    dt = _step_size(dt, dt_bias, dt_softplus).clamp(*dt_limit)
    B, C = (_for_each_head(each, x.shape[2]) for each in (B, C))
    state = None if initial_states is None else initial_states.mT.clone()
    y, state = linear_attention(C, B, x, beta=dt, decay=(A * dt).exp(), initial_state=state, scale=1.0)
    if D is not None:
        y = y + D.unsqueeze(-1) * x
    return (y, state.mT) if return_final_states else y


def causal_convolution(
    hidden_states: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None, dilation: int
) -> Tensor | None:
    """Time is the last axis here."""
    if dilation != 1:
        return None
    if bias is None and activation == "silu":
        return short_conv(hidden_states.mT, weight, activate=True).mT
    y = short_conv(hidden_states.mT, weight, activate=False)
    if bias is not None:
        y = y + bias
    if activation is not None:
        y = ACT2FN[activation](y)
    return y.mT


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """Repeats each group of x [B,T,G,K] for the heads that share it."""
    return x.unsqueeze(3).expand(-1, -1, -1, heads // x.shape[2], -1).flatten(2, 3)


def _step_size(dt: Tensor, bias: Tensor | None, softplus: bool) -> Tensor:
    if bias is not None:
        dt = dt + bias
    return F.softplus(dt) if softplus else dt


# By the names that transformers gives their kernels. A Mamba's step for one token has no loop to save, and stays.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "chunk_gated_delta_rule": gated_delta_rule,
    "fused_recurrent_gated_delta_rule": gated_delta_rule,
    "chunk_kda": gated_delta_rule,
    "fused_recurrent_kda": gated_delta_rule,
    "selective_scan_fn": mamba_scan,
    "mamba_chunk_scan_combined": mamba2_scan,
    "causal_conv1d_fn": causal_convolution,
}
