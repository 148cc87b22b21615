"""Iterates a causal map over a whole sequence towards its fixed point, and stays causal while it does.

The Fixed-Point RNN's paper stops on a residual over the whole batch, through which a token's output would depend on
later tokens and on other rows. Here a token settles by itself: once its own residual is below the tolerance, and all
tokens before it have settled. Its value then stays, until the last few sweeps, which alone have a gradient.

The state holds what the last token had in every sweep, so a later piece repeats the sweeps of the whole sequence.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .kernels.backends import is_traced
from .sequences.cache import State

# From each token's value, that of the token before it and a scan's state, to the new values and the scan's new state.
Sweep = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


class Solution(NamedTuple):
    y: Tensor  # [B,T,E]
    before: Tensor  # y of the token before
    old: Tensor  # y of the sweep before
    state: State

    @property
    def residual(self) -> Tensor:
        """[B,T]: how far the last sweep moved y, as a share of its largest entry."""
        return _residual(self.y.detach(), self.old.detach())


class Solver(nn.Module):
    """Runs the sweeps. It has no weights, and is a module so that a hook can read its residual."""

    def __init__(self, sweeps: int, with_gradient: int, tolerance: float | None) -> None:
        super().__init__()
        self.sweeps = sweeps
        self.tolerance = tolerance
        self.first_with_gradient = max(sweeps - with_gradient, 0)

    def forward(
        self, sweep: Sweep, y: Tensor, scan_shape: Sequence[int], state: State | None, early: Tensor | None = None
    ) -> Solution:
        """`y` is where the sweeps start, and `scan_shape` that of the scan's state for one sequence.

        `early` is y after the sweeps without a gradient, if a fast path has run those. Then no state is kept.
        """
        if early is not None:
            return self._finish(sweep, early, scan_shape)
        B, T, E = y.shape
        S = self.sweeps
        scans, edges, moving = state or (y.new_zeros(B, S, *scan_shape), y.new_zeros(B, S + 1, E), y.new_zeros(B, S))
        settled = torch.zeros(B, T, dtype=torch.bool, device=y.device)
        kept: list[State] = []  # for each sweep, the parts of the next state
        while (number := len(kept)) < S:
            is_late = number >= self.first_with_gradient
            with torch.set_grad_enabled(torch.is_grad_enabled() and is_late):
                old = y
                y, scan = sweep(y, _shifted(y, edges[:, number]), scans[:, number])
                if self.tolerance and not is_late:
                    still = settled | (_residual(y, old) < self.tolerance) & (moving[:, number, None] == 0)
                    settled = still.cumprod(1).bool()
                    y = torch.where(settled.unsqueeze(-1), old, y)
                kept.append((scan.clone(), old[:, -1].clone(), (~settled[:, -1]).to(y.dtype)))
            if self.tolerance and not is_late and not is_traced() and settled.all():  # the next would all be the same
                kept += kept[-1:] * (self.first_with_gradient - len(kept))
        new_scans, new_edges, now_moving = (torch.stack(parts, dim=1) for parts in zip(*kept, strict=True))
        after = new_scans, torch.cat([new_edges, y[:, -1:]], dim=1), now_moving
        return Solution(y, _shifted(y, edges[:, S]), old, after)

    def _finish(self, sweep: Sweep, y: Tensor, scan_shape: Sequence[int]) -> Solution:
        edge = torch.zeros_like(y[:, 0])
        for _ in range(self.first_with_gradient, self.sweeps):
            old = y
            y = sweep(y, _shifted(y, edge), y.new_zeros(len(y), *scan_shape))[0]
        return Solution(y, _shifted(y, edge), old, ())


def _shifted(y: Tensor, edge: Tensor) -> Tensor:
    return torch.cat([edge.unsqueeze(1), y[:, :-1]], dim=1)


def _residual(new: Tensor, old: Tensor) -> Tensor:
    return (new - old).abs().amax(-1) / new.abs().amax(-1).clamp(min=torch.finfo(new.dtype).tiny)
