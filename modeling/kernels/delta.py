"""The delta rule, and the choice of its back end."""

import torch
from torch import Tensor

from .backends import BACKENDS, native, use_native
from .chunked import chunked_delta_rule
from .reference import reference_delta_rule
from .shapes import check_delta_rule
from .triton_adapter import fla_delta_rule, use_fla


def delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    beta: Tensor,
    decay: Tensor | None = None,
    initial_state: Tensor | None = None,
    scale: float | None = None,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """For each token: S ← Diag(decay) S; then n steps of S ← (I − β k kᵀ) S + β k vᵀ; then o = scale · Sᵀq.

    Args:
        q: [B,T,H,K].
        k: [B,T·n,H,K], for n Householder steps a token. It is not normalised here.
        v: [B,T·n,H,V].
        beta: [B,T·n,H].
        decay: [B,T,H] or [B,T,H,K]. A signed factor, not a logarithm.
        initial_state: [B,H,K,V]; zero by default.
        scale: K^-0.5 by default.
        backend: `auto`, `native`, `fla`, `torch` or `reference`.

    Returns:
        The output [B,T,H,V] in v's dtype, and the final state [B,H,K,V] in fp32 (fp64 if any input is).
    """
    if backend not in BACKENDS:
        raise ValueError(f"backend is {backend!r}, expected one of {', '.join(BACKENDS)}")
    check_delta_rule(q, k, v, beta, decay, initial_state)
    scale = q.shape[-1] ** -0.5 if scale is None else float(scale)
    double = any(x is not None and x.dtype == torch.float64 for x in (q, k, v, beta, decay, initial_state))
    dtype = torch.float64 if double else torch.float32

    with torch.autocast(q.device.type, enabled=False):
        if use_native(backend, q.device, dtype):
            output, state = native.delta_rule(q, k, v, beta, decay, initial_state, scale)
        elif use_fla(backend, q, v):
            output, state = fla_delta_rule(q, k, v, beta, decay, initial_state, scale)
        else:
            B, T, H, K = q.shape
            decay = q.new_ones(B, T, H, 1) if decay is None else decay.reshape(B, T, H, -1)
            state = q.new_zeros(B, H, K, v.shape[-1]) if initial_state is None else initial_state
            run = reference_delta_rule if backend == "reference" else chunked_delta_rule
            output, state = run(*(x.to(dtype) for x in (q, k, v, beta, decay, state)), scale=scale)
    return output.to(v.dtype), state
