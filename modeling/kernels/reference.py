"""The delta rule as a plain loop: the specification that every other back end is tested against."""

import torch
from torch import Tensor


def reference_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor, state: Tensor, read: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """Returns the output and the last state. `decay` is [B,T,H,1] or [B,T,H,K], and `read` is usually k."""
    n = k.shape[1] // q.shape[1]
    outputs = []
    for t in range(q.shape[1]):
        state = decay[:, t, :, :, None] * state
        for step in range(t * n, (t + 1) * n):
            error = v[:, step] - torch.einsum("bhk,bhkv->bhv", read[:, step], state)
            state = state + torch.einsum("bh,bhk,bhv->bhkv", beta[:, step], k[:, step], error)
        outputs.append(scale * torch.einsum("bhk,bhkv->bhv", q[:, t], state))
    return torch.stack(outputs, dim=1), state
