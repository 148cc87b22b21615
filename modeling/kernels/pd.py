"""PD-SSM's scan, whose transition is a complex diagonal matrix and then a matrix with a single 1 in each column.

A complex vector is stored as [2,N]: its real parts, and then its imaginary parts.
"""

import torch
from torch import Tensor

from .backends import native, use_native, widen


def pd_scan(x: Tensor, *, decay: Tensor, scores: Tensor, state: Tensor | None = None, backend: str = "auto") -> Tensor:
    """Returns every h_t = P_t (decay_t ⊙ h_{t-1}) + x_t, where P_t has a 1 at the largest score of each column.

    The gradient is straight-through: the scores get the one that a softmax of each column would pass on.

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
    (a_re, a_im), (b_re, b_im) = a.unbind(-2), b.unbind(-2)
    return torch.stack([a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re], dim=-2)
