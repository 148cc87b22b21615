"""Keeps packed sequences apart in any mixer, by giving each a row of its own.

Rows as long as the longest sequence could take far more memory than the input. So sequences are grouped by the power
of two that their length rounds up to. That at most doubles the tokens, in at most 1 + log₂ T calls of the mixer,
however many sequences there are. Padding follows a sequence's last token, where a causal mixer cannot see it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Packing(NamedTuple):
    """Where each token goes and comes back from. In both, index 0 is a token of zeros, and the others count from 1."""

    groups: list[Tensor]  # each [sequences, longest]: indices into the input's B·T tokens
    restore: Tensor  # [B·T]: indices into the groups' outputs, laid end to end


@torch.compiler.disable
def plan_packing(starts: Tensor, real: Tensor | None) -> Packing:
    """Returns the groups for a `Layout`'s `starts` and `real`. One plan serves every layer."""
    real = torch.ones_like(starts) if real is None else real
    tokens = real.flatten().nonzero().squeeze(1)
    first_in_row = real.cumsum(1) == 1
    offsets = (starts | first_in_row).flatten()[tokens].nonzero().squeeze(1)
    lengths = offsets.diff(append=offsets.new_tensor([len(tokens)]))
    powers = torch.bucketize(lengths, 2 ** torch.arange(real.shape[1].bit_length(), device=real.device))

    groups = []
    for power in powers.unique():
        chosen = powers == power
        columns = torch.arange(int(lengths[chosen].max()), device=real.device)
        places = (offsets[chosen, None] + columns).clamp(max=len(tokens) - 1)
        groups.append((tokens[places] + 1).where(columns < lengths[chosen, None], 0))

    sources = torch.cat([group.flatten() for group in groups])
    filled = sources.nonzero().squeeze(1)
    return Packing(groups, sources.new_zeros(real.numel()).index_copy(0, sources[filled] - 1, filled + 1))


def run_packed(mix: Callable[[Tensor], Tensor], x: Tensor, packing: Packing) -> Tensor:
    """Returns what `mix` gives for each sequence of x [B,T,D] alone, in that sequence's place."""
    sources = torch.cat([group.flatten() for group in packing.groups])
    inputs = _select(x.flatten(0, 1), sources).split([group.numel() for group in packing.groups])
    outputs = [mix(rows.unflatten(0, group.shape)) for rows, group in zip(inputs, packing.groups, strict=True)]
    return _select(torch.cat([y.flatten(0, 1) for y in outputs]), packing.restore).unflatten(0, x.shape[:2])


def _select(tokens: Tensor, indices: Tensor) -> Tensor:
    return F.pad(tokens, (0, 0, 1, 0)).index_select(0, indices)
