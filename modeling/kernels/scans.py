"""The recurrences that are not a delta rule: diagonal scans, non-linear ones, and some that route entries.

All compute in fp32, or in fp64 if an input is. A state of None is zero.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import check_backend, native, use_native, widen
from .guards import expect_floats, expect_shape
from .triton_adapter import fla_diagonal_scan, use_fla_scan

# Evidence for a state whose belief has underflowed to 0 multiplies its gradient at every step, and ∞ × 0 is NaN.
LARGEST_GRADIENT = 1e30
FADE = 0.1  # the share of itself that the faintest belief loses at each step


def diagonal_scan(x: Tensor, *, decay: Tensor, state: Tensor | None = None, backend: str = "auto") -> Tensor:
    """Returns every h_t = decay_t ⊙ h_{t-1} + x_t, with gradients.

    Args:
        x: [B,T,C], or with more axes after T. All tensors are real.
        decay: Of x's shape, or with 1 for any of its sizes. A signed factor, not a logarithm.
        state: The h before the first token, of x's shape without T; zero by default.
        backend: `auto`, `native`, `fla`, `torch` or `reference`.

    Returns:
        h, of x's shape and in fp32 (fp64 if any input is). `h[:, -1]` is the state for the next call.
    """
    check_backend(backend)
    expect_floats(x=x, decay=decay, **({} if state is None else {"state": state}))
    if x.ndim < 3 or x.numel() == 0:
        raise ValueError(f"x has shape {list(x.shape)}, expected at least three axes [B,T,C], none of them empty")
    if decay.ndim != x.ndim or any(size not in (1, whole) for size, whole in zip(decay.shape, x.shape, strict=True)):
        raise ValueError(f"decay has shape {list(decay.shape)}, expected {list(x.shape)}, or 1 for any of these sizes")
    expect_shape("state", state, (x.shape[0], *x.shape[2:]))
    x, decay, h = widen(x, decay, torch.zeros_like(x[:, 0]) if state is None else state)
    return _flat_scan(x.flatten(2), decay.expand_as(x).flatten(2), h.flatten(1), backend).reshape(x.shape)


def _flat_scan(x: Tensor, decay: Tensor, h: Tensor, backend: str) -> Tensor:
    if use_native(backend, x.device, x.dtype):
        return native.diagonal_scan(x, decay, h)
    if use_fla_scan(backend, x):
        return fla_diagonal_scan(x, decay, h)
    if backend == "reference":
        states = []
        for t in range(x.shape[1]):
            h = decay[:, t] * h + x[:, t]
            states.append(h)
        return torch.stack(states, dim=1)
    # By doubling: after each round, x and decay stand for twice as many steps.
    for shift in (2**i for i in range((x.shape[1] - 1).bit_length())):
        x = torch.cat([x[:, :shift], x[:, shift:] + decay[:, shift:] * x[:, :-shift]], dim=1)
        decay = torch.cat([decay[:, :shift], decay[:, shift:] * decay[:, :-shift]], dim=1)
    return x + decay * h.unsqueeze(1)


def selective_scan(
    x: Tensor,
    *,
    dt: Tensor,
    A: Tensor,
    write: Tensor,
    read: Tensor,
    state: Tensor | None = None,
    negative: bool = False,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Runs Mamba's h ← λ ⊙ h + write (dt ⊙ x)ᵀ and y = hᵀ read, with λ = exp(dt ⊙ A), or 2λ − 1 if `negative`.

    x and dt are [B,T,C], A is [N,C], write and read are [B,T,N], and the state is [B,N,C]. Returns y and the state.
    """
    state = x.new_zeros(x.shape[0], *A.shape) if state is None else state
    x, dt, A, write, read, state = widen(x, dt, A, write, read, state)
    if use_native(backend, x.device, x.dtype):
        return native.selective_scan(x, dt, A, write, read, state, negative)
    decay = (dt.unsqueeze(2) * A).exp()
    if negative:
        decay = 2 * decay - 1
    written = write.unsqueeze(3) * (dt * x).unsqueeze(2)
    backend = "reference" if backend == "reference" else "torch"
    h = diagonal_scan(written, decay=decay, state=state, backend=backend)
    return (h * read.unsqueeze(3)).sum(2), h[:, -1]


def matrix_rnn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    forget: Tensor,
    W: Tensor,
    state: Tensor | None = None,
    clip: float | None = None,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Runs S ← f S + (1 − f) tanh(S W + k vᵀ) and o = Sᵀq. The gradient that reaches each S is held within ±clip.

    q and k are [B,T,H,K], v is [B,T,H,V], forget is [B,T,H], W is [H,V,V], and the state is [B,H,K,V].
    """
    state = q.new_zeros(q.shape[0], *q.shape[2:], v.shape[3]) if state is None else state
    q, k, v, forget, W, S = widen(q, k, v, forget, W, state)
    if use_native(backend, q.device, q.dtype):
        return native.matrix_rnn(q, k, v, forget, W, S, clip)
    outputs = []
    with torch.autocast(q.device.type, enabled=False):
        columns = (x.unsqueeze(-1) for x in (q, k, v, forget.unsqueeze(-1)))
        for q_t, k_t, v_t, f in zip(*(x.unbind(1) for x in columns), strict=True):
            S = f * S + (1 - f) * torch.tanh(S @ W + k_t * v_t.mT)
            _hold_gradient(S, clip)
            outputs.append((q_t * S).sum(2))
    return torch.stack(outputs, dim=1), S


def belief_scan(
    M: Tensor, *, state: Tensor | None = None, fade_below: float | None = None, backend: str = "auto"
) -> Tensor:
    """Returns every b_t = M_tᵀ b_{t-1} / ‖M_tᵀ b_{t-1}‖₁, for M [B,T,H,N,N] and a state [B,H,N].

    M must not be negative, and none of its rows may be all zero. A state of zero stands for the uniform belief.
    Before each step, an entry b below `fade_below` loses the share `FADE` · (1 − b / `fade_below`) of itself.
    """
    M, b = widen(M, torch.zeros_like(M[:, 0, :, 0]) if state is None else state)
    b = b + (b.sum(-1, keepdim=True) == 0)
    if use_native(backend, M.device, M.dtype):
        return native.belief_scan(M, b, fade_below)
    beliefs = []
    for M_t in M.unbind(1):
        if fade_below:
            b = b * (1 - FADE * (1 - b / fade_below).relu())
        u = (b.unsqueeze(-1) * M_t).sum(-2)
        _hold_gradient(u, LARGEST_GRADIENT)
        b = u / u.sum(-1, keepdim=True)
        beliefs.append(b)
    return torch.stack(beliefs, dim=1)


def register_scan(
    P: Tensor, *, v: Tensor, read: Tensor, state: Tensor | None = None, backend: str = "auto"
) -> tuple[Tensor, Tensor]:
    """Runs S ← P [S; vᵀ] and o = read S. Where P and `read` are one-hot, finite numbers are only moved.

    P is [B,T,N,N+1], v is [B,T,V], read is [B,T,H,N], and the state is [B,N,V]. Returns o [B,T,H,V] and the state.
    """
    state = v.new_zeros(v.shape[0], P.shape[2], v.shape[2]) if state is None else state
    P, v, read, S = widen(P, v, read, state)
    if use_native(backend, P.device, P.dtype):
        return native.register_scan(P, v, read, S)
    outputs = []
    for P_t, v_t, read_t in zip(P.unbind(1), v.unbind(1), read.unbind(1), strict=True):
        S = _blend(P_t, torch.cat([S, v_t.unsqueeze(1)], dim=1))
        outputs.append(_blend(read_t, S))
    return torch.stack(outputs, dim=1), S


def interpreter_scan(
    M: Tensor,
    *,
    names: Tensor,
    picks: Tensor,
    u: Tensor,
    bias: Tensor,
    W_in: Tensor,
    W_out: Tensor,
    state: Tensor | None = None,
    hard: bool = False,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Runs a machine that loads the slots which the last K tokens name, computes, and stores to those slots in turn.

    The operands are H picks from the loads, and the flag. From them come g = SiLU(u + operands W_in) and the scores
    z = bias + g W_out. The tanh of the first V scores is a new value v. The sigmoids of the others are the gates of the
    K stores, and one through which the flag takes v.

    Args:
        M: [B,T,K,K+1], what each store takes: its weights on the loads and on v.
        names: [B,T+K-1,N], each token's weights on the slots.
        picks: [B,T,H,K], each operand's weights on the loads.
        u: [B,T,G].
        bias: [B,T,V+K+1].
        W_in: [(H+1)V,G].
        W_out: [G,V+K+1].
        state: [B,N+1,V], the slots and then the flag; zero by default.
        hard: v is ±1 and a gate is 0 or 1, by the sign of its score. The gradients are still the soft ones.
        backend: `native`, or `auto` on the CPU, takes the kernel. All else takes the loop below.

    Returns:
        g [B,T,G] and the state.
    """
    B, T, K, _ = M.shape
    state = M.new_zeros(B, names.shape[2] + 1, bias.shape[2] - K - 1) if state is None else state
    M, names, picks, u, bias, W_in, W_out, state = widen(M, names, picks, u, bias, W_in, W_out, state)
    if use_native(backend, M.device, M.dtype):
        weights = (W.contiguous().expand(B, -1, -1) for W in (W_in, W_out))
        return native.interpreter_scan(M, names, picks, u, bias, *weights, state, scalar=hard)
    S, flag = state.tensor_split([-1], dim=1)
    hidden = []
    with torch.autocast(M.device.type, enabled=False):
        for t in range(T):
            window = names[:, t : t + K]
            loads = _blend(window, S)
            operands = torch.cat([_blend(picks[:, t], loads), flag], dim=1)
            g = F.silu(u[:, t] + operands.flatten(1) @ W_in)
            z = bias[:, t] + g @ W_out
            z_value, z_gates = z.unsqueeze(1).tensor_split([-K - 1], dim=2)
            v = z_value.tanh()
            gates = z_gates.sigmoid()
            if hard:
                v = 2 * (z_value > 0) - 1 + (v - v.detach())
                gates = (z_gates > 0) + (gates - gates.detach())
            stored = _blend(M[:, t], torch.cat([loads, v], dim=1))
            for k in range(K):
                weight = window[:, k, :, None] * gates[..., k, None]
                S = (1 - weight) * S + weight * stored[:, k, None]
            flag = (1 - gates[..., K:]) * flag + gates[..., K:] * v
            hidden.append(g)
    return torch.stack(hidden, dim=1), torch.cat([S, flag], dim=1)


def _blend(weights: Tensor, rows: Tensor) -> Tensor:
    """Returns weights @ rows. A GPU's matrix multiply may round its inputs, and so would not copy them exactly."""
    return (weights.unsqueeze(-1) * rows.unsqueeze(1)).sum(2)


def pd_scan(x: Tensor, *, decay: Tensor, scores: Tensor, state: Tensor | None = None, backend: str = "auto") -> Tensor:
    """Returns every h_t = P_t (decay_t ⊙ h_{t-1}) + x_t, where P_t has a 1 at the largest score of each column.

    The gradient is straight-through: the scores get the one that a softmax of each column would pass on.
    A complex vector is stored as [2,N]: its real parts, and then its imaginary parts.

    Args:
        x: [B,T,2,N].
        decay: [B,T,2,N].
        scores: [B,T,N,N]. Of equal scores, the first wins.
        state: [B,2,N]; zero by default.
        backend: `native`, or `auto` on the CPU, takes the kernel. All else takes the loop below.
    """
    x, decay, scores, h = widen(x, decay, scores, torch.zeros_like(x[:, 0]) if state is None else state)
    if use_native(backend, x.device, x.dtype):
        return native.pd_scan(x, decay, scores, h)
    states = []
    with torch.autocast(x.device.type, enabled=False):
        rows = torch.arange(x.shape[-1], device=x.device).unsqueeze(1)
        soft = scores.softmax(-2)
        P = (rows == scores.argmax(-2, keepdim=True)) + (soft - soft.detach())
        for x_t, decay_t, P_t in zip(x.unbind(1), decay.unbind(1), P.unbind(1), strict=True):
            h = _times(decay_t, h) @ P_t.mT + x_t
            states.append(h)
    return torch.stack(states, dim=1)


def _times(a: Tensor, b: Tensor) -> Tensor:
    a_re, a_im = a.unbind(-2)
    b_re, b_im = b.unbind(-2)
    return torch.stack([a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re], dim=-2)


def _hold_gradient(x: Tensor, limit: float | None) -> None:
    if limit and x.requires_grad:
        x.register_hook(lambda gradient: gradient.clamp(-limit, limit))
