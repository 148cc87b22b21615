"""Mamba-3's recurrence, which is linear attention after two changes of variable.

Rotations commute with each other and with a scalar decay. So q and k can be turned back by the sum of the angles so
far, in place of turning the state forward. And each token's k vᵀ is written twice, at its own step and at the next.
So the scan keeps the state without its newest write, and makes both writes at once, a step late.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import widen
from .delta import linear_attention

TrapezoidState = tuple[Tensor, Tensor, Tensor]  # S [B,H,K,V], and the last token's k [B,H,K] and v [B,H,V]


def trapezoid_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    decay: Tensor,
    angles: Tensor,
    early: Tensor,
    late: Tensor,
    state: tuple[Tensor, ...] | None = None,
    backend: str = "auto",
) -> tuple[Tensor, TrapezoidState]:
    """Runs S_t = decay_t R_t (S_{t-1} + early_t k_{t-1} v_{t-1}ᵀ) + late_t k_t v_tᵀ and o_t = S_tᵀ q_t.

    Args:
        q: [B,T,H,K].
        k: [B,T,H,K].
        v: [B,T,H,V].
        decay: [B,T,H], positive.
        angles: [B,T,H,A]. R_t turns the first A pairs of neighbouring rows of S clockwise by these.
        early: [B,T,H], the weight of the previous token's write.
        late: [B,T,H], the weight of this token's.
        state: What the call for the tokens before these returned; zero by default.
        backend: As for `delta_rule`.

    Returns:
        The output [B,T,H,V] in at least fp32, and the state.
    """
    B, T, H, K = q.shape
    S, k_last, v_last = state or (q.new_zeros(B, H, K, v.shape[-1]), q.new_zeros(B, H, K), torch.zeros_like(v[:, 0]))
    q, k, decay, angles, early, late, S, k_last = widen(q, k, decay, angles, early, late, S, k_last)
    v_before = torch.cat([v_last.to(v.dtype).unsqueeze(1), v[:, :-1]], dim=1)

    if backend == "reference":
        outputs = []
        for t in range(T):
            S = S + _outer(early[:, t], k[:, t - 1] if t else k_last, v_before[:, t])
            S = decay[:, t, :, None, None] * _rotate_rows(S, -angles[:, t]) + _outer(late[:, t], k[:, t], v[:, t])
            outputs.append((q[:, t].unsqueeze(-1) * S).sum(-2))
        return torch.stack(outputs, dim=1), (S, k[:, -1], v[:, -1])

    # In fp32, the sum of a few thousand half turns would be off by a thousandth of a radian. MPS has no fp64.
    total = (angles.cpu() if angles.is_mps else angles).double().cumsum(1)
    total = (total - math.tau * (total.detach() / math.tau).round()).to(angles.dtype).to(angles.device)
    q_turned, k_turned = _rotate(torch.stack([q, k]), total)
    k_before = torch.cat([k_last.unsqueeze(1), k_turned[:, :-1]], dim=1)
    both_writes = decay * (early + F.pad(late[:, :-1], (0, 0, 1, 0)))
    o, S = linear_attention(
        q_turned, k_before, v_before, beta=both_writes, decay=decay, initial_state=S, scale=1.0, backend=backend
    )
    o = o + (late * (q * k).sum(-1)).unsqueeze(-1) * v
    S = _rotate_rows(S, -total[:, -1]) + _outer(late[:, -1], k[:, -1], v[:, -1])
    return o, (S, k[:, -1], v[:, -1])


def _outer(weight: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (weight.unsqueeze(-1) * k).unsqueeze(-1) * v.unsqueeze(-2)


def _rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turns the first pairs of neighbouring channels anticlockwise, one pair for each angle."""
    pairs, rest = x.tensor_split([2 * angles.shape[-1]], dim=-1)
    first, second = pairs.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = angles.cos(), angles.sin()
    pairs = torch.stack([cos * first - sin * second, sin * first + cos * second], dim=-1)
    return torch.cat([pairs.flatten(-2), rest], dim=-1)


def _rotate_rows(S: Tensor, angles: Tensor) -> Tensor:
    return _rotate(S.mT, angles.unsqueeze(-2)).mT
