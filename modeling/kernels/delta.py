"""The delta rule, the two other recurrences that run on its kernels, and the choice of their back end."""

import torch
from torch import Tensor

from .backends import check_backend, native, use_native, widen, working_dtype
from .chunked import chunked_delta_rule
from .guards import check_delta_rule
from .reference import reference_delta_rule
from .triton_adapter import fla_delta_rule, fla_linear_attention, fla_rwkv7_rule, use_fla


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
    """Runs the delta rule.

    For each token: S ← Diag(decay) S; then n steps of S ← (I − β k kᵀ) S + β k vᵀ; then o = scale · Sᵀq.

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
    check_backend(backend)
    check_delta_rule(q, k, v, beta, decay, initial_state)
    scale = q.shape[-1] ** -0.5 if scale is None else float(scale)
    if use_fla(backend, q, v):
        return fla_delta_rule(q, k, v, beta, decay, initial_state, scale)
    return _general_rule(q, k, v, beta, decay, initial_state, None, scale, backend)


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    decay: Tensor,
    beta: Tensor | None = None,
    initial_state: Tensor | None = None,
    scale: float | None = None,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Runs S ← Diag(decay) S + β k vᵀ, a delta rule that erases nothing. The decay is positive, and β 1 by default."""
    beta = q.new_ones(q.shape[:3]) if beta is None else beta
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    if use_fla(backend, q, v):
        return fla_linear_attention(q, k, v, beta, decay, initial_state, scale)
    nothing = k.new_zeros(k.shape[-1]).expand_as(k)
    return _general_rule(q, k, v, beta, decay, initial_state, nothing, scale, backend)


def rwkv7_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    read: Tensor,
    erase: Tensor,
    decay: Tensor,
    initial_state: Tensor | None = None,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Runs S ← (Diag(decay) − erase readᵀ) S + k vᵀ and o = Sᵀq, for a decay [B,T,H,K] that stays well above 0."""
    if use_fla(backend, q, v):
        return fla_rwkv7_rule(q, k, v, read, erase, decay, initial_state)

    def steps(erasing: Tensor, writing: Tensor) -> Tensor:
        return torch.stack([erasing, writing], dim=2).flatten(1, 2)

    # Two steps a token. The first reads the state as it was before the decay.
    read = steps(read / decay, torch.zeros_like(read))
    k, v = steps(erase, k), steps(torch.zeros_like(v), v)
    return _general_rule(q, k, v, q.new_ones(k.shape[:3]), decay, initial_state, read, 1.0, backend)


def _general_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, state: Tensor | None, read: Tensor | None,
    scale: float, backend: str,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Runs steps of S ← S + β k (v − Sᵀ read)ᵀ. Without `read`, k reads."""
    dtype = working_dtype(q, k, v, beta, decay, state, read)
    with torch.autocast(q.device.type, enabled=False):
        if use_native(backend, q.device, dtype):
            output, state = native.delta_rule(q, k, v, beta, decay, state, read, scale=scale)
        else:
            B, T, H, K = q.shape
            decay = q.new_ones(B, T, H, 1) if decay is None else decay.reshape(B, T, H, -1)
            state = q.new_zeros(B, H, K, v.shape[-1]) if state is None else state
            run = reference_delta_rule if backend == "reference" else chunked_delta_rule
            read = k if read is None else read
            q, k, wide_v, beta, decay, state, read = widen(q, k, v, beta, decay, state, read)
            output, state = run(q, k, wide_v, beta, decay, state, read, scale)
    return output.to(v.dtype), state
