"""The delta rule in chunks of matrix multiplies, for any device.

Within a chunk that starts from S, let Γ(i,j) be the product of the decays of steps j+1 to i, and u_i = β_i e_i. Then

    u_i = β_i (v_i − Sᵀ(Γ(i,0) r_i) − Σ_{j<i} ⟨r_i, Γ(i,j) k_j⟩ u_j)      one triangular solve
    o_i = Sᵀ(Γ(i,0) q_i) + Σ_{j≤i} ⟨q_i, Γ(i,j) k_j⟩ u_j

where r is the key that reads the state. Γ is a running product, never a quotient or a logarithm, so decays may
be negative or zero.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def one_step_a_token(q: Tensor, decay: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """Spreads each token over its n steps: the decay goes with the first, and the query with the last."""
    q = F.pad(q.unsqueeze(2), (0, 0, 0, 0, n - 1, 0)).flatten(1, 2)
    decay = F.pad(decay.unsqueeze(2), (0, 0, 0, 0, 0, n - 1), value=1.0).flatten(1, 2)
    return q, decay


def chunked_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor, state: Tensor, read: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """Returns the output and the last state. `decay` is [B,T,H,1] or [B,T,H,K]."""
    steps = k.shape[1]
    n = steps // q.shape[1]
    per_channel = decay.shape[-1] > 1
    size = min(steps, 16 if per_channel else 64)  # Γ holds size² numbers for each channel

    def chunks(x: Tensor, fill: float = 0.0) -> Tensor:  # [B,steps,H,D] -> [chunks,B,H,size,D]
        x = F.pad(x, (0, 0, 0, 0, 0, -steps % size), value=fill)
        return x.unflatten(1, (-1, size)).permute(1, 0, 3, 2, 4)

    q, decay = one_step_a_token(q * scale, decay, n)
    q, k, v, read, beta = map(chunks, (q, k, v, read, beta.unsqueeze(-1)))
    decay = chunks(decay, fill=1.0)

    later = torch.ones(size, size, dtype=torch.bool, device=q.device).tril(-1).unsqueeze(-1)
    between = torch.where(later, decay.unsqueeze(-2), 1.0).cumprod(-3)  # Γ(i,j), as [..., i, j, channel]
    since_start = decay.cumprod(-2)

    def overlaps(x: Tensor) -> Tensor:  # ⟨x_i, Γ(i,j) k_j⟩
        if per_channel:
            return (x.unsqueeze(-2) * between * k.unsqueeze(-3)).sum(-1)
        return x @ k.mT * between.squeeze(-1)

    sides = beta * torch.cat([v, read * since_start], dim=-1)
    solved = torch.linalg.solve_triangular((beta * overlaps(read)).tril(-1), sides, upper=False, unitriangular=True)
    writes, erasures = solved.split([v.shape[-1], k.shape[-1]], dim=-1)

    outputs = []
    to_end = (k * between[..., -1, :, :]).mT
    for write, erasure, query, attention, key, carried in zip(
        writes, erasures, q * since_start, overlaps(q).tril(), to_end, since_start[..., -1, :, None], strict=True
    ):
        u = write - erasure @ state
        outputs.append(query @ state + attention @ u)
        state = carried * state + key @ u
    return torch.cat(outputs, dim=2).transpose(1, 2)[:, n - 1 : steps : n], state
