"""Reads from a forward pass's arguments which tokens are padding, and where packed sequences start."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..kernels.backends import is_traced

BOUNDS = ("cu_seqlens", "cu_seq_lens_q")  # as flash-linear-attention and transformers name them


class Layout(NamedTuple):
    """Each part is None where it would say nothing, so that the usual input takes the shortest path."""

    mask: Tensor | None = None  # [B, cached + T]: the tokens that are not padding
    real: Tensor | None = None  # [B,T]: the same, for the new tokens alone
    starts: Tensor | None = None  # [B,T]: the tokens that begin a sequence, after another in the same row


def read_layout(x: Tensor, mask: Tensor | None, position_ids: Tensor | None, kwargs: Mapping[str, Any]) -> Layout:
    """Returns the layout of x [B,T,…].

    A sequence starts wherever any argument says so: `position_ids` fails to rise, the number in `mask` or in `seq_idx`
    changes, or `cu_seqlens` has a bound.
    """
    B, T = x.shape[:2]
    stated = [_numbers_from_bounds(name, kwargs[name], x) for name in BOUNDS if kwargs.get(name) is not None]
    if kwargs.get("seq_idx") is not None:
        stated.append(_for_each_token("seq_idx", kwargs["seq_idx"], x))

    layout = Layout()
    numberings = list(stated)
    if mask is not None:
        if not isinstance(mask, Tensor) or mask.ndim != 2 or mask.shape[0] != B or mask.shape[1] < T:
            raise ValueError(f"attention_mask must have shape [{B}, cached tokens + {T}]")
        if _may_hold(mask == 0):
            real = mask[:, -T:] != 0
            layout = Layout(mask != 0, real if _may_hold(~real) else None)
        if _may_hold(mask > 1):
            numberings.append(mask[:, -T:])
    if T == 1 or (position_ids is None and not numberings):
        return layout

    previous, follows = previous_tokens(x, layout.real)
    starts = torch.zeros_like(follows)
    for numbers in numberings:
        starts = starts | (numbers != numbers.gather(1, previous))
    if position_ids is not None:
        positions = _for_each_token("position_ids", position_ids, x)
        starts = starts | (positions <= positions.gather(1, previous))
    starts = starts & follows

    if torch.compiler.is_compiling() and not stated:
        # Keeping sequences apart breaks the graph, which a mere mask or position_ids must not do.
        torch._assert_async(~starts.any(), "a compiled model needs seq_idx or cu_seqlens with packed sequences")
        return layout
    return layout._replace(starts=starts) if _holds(starts) else layout


def previous_tokens(x: Tensor, real: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns the column of the last real token before each token, and which tokens are real and have one."""
    columns = torch.arange(x.shape[1], device=x.device).expand(x.shape[:2])
    if real is None:
        return (columns - 1).clamp(min=0), columns > 0
    previous = F.pad(columns.where(real, -1).cummax(1).values[:, :-1], (1, 0), value=-1)
    return previous.clamp(min=0), real & (previous >= 0)


@torch.compiler.disable
def _holds(flags: Tensor) -> bool:
    """Returns whether any flag is set; under torch.vmap, for any of the inputs."""
    return bool(torch.func.debug_unwrap(flags).any())


def _may_hold(flags: Tensor) -> bool:
    return is_traced() or bool(flags.any())


def _for_each_token(name: str, values: Tensor, x: Tensor) -> Tensor:
    B, T = x.shape[:2]
    if not isinstance(values, Tensor) or not any(values.shape == shape for shape in ((B, T), (1, T), (T,))):
        raise ValueError(f"{name} must be a tensor of shape [{B}, {T}]")
    return values.to(x.device).expand(B, T)


def _numbers_from_bounds(name: str, bounds: Tensor, x: Tensor) -> Tensor:
    """Returns the number of each token's sequence. The bounds count tokens through all the rows."""
    B, T = x.shape[:2]
    bounds = torch.as_tensor(bounds, device=x.device).flatten().long()
    row_bounds = torch.arange(B + 1, device=x.device) * T
    if not torch.isin(row_bounds, bounds).all() or bounds[0] != 0 or bounds[-1] != B * T or (bounds.diff() < 0).any():
        raise ValueError(f"{name} must rise from 0 to {B * T}, the number of tokens, and mark the end of every row")
    return torch.bucketize(torch.arange(B * T, device=x.device), bounds, right=True).view(B, T)
