"""Runs any recurrent mixer on padded rows, and from a cache.

A recurrent mixer is a module with `forward(x, state) -> (y, state)`, where x and y are [B,T,D] and the state is a
tuple of tensors with the batch first, or None at the start. A state of zeros must mean the start as well. The mixer
never sees padding in front of a real token, nor any that could reach a state that is kept.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import Cache

from ..kernels.backends import is_traced
from .cache import State, read_state, write_state

Mixer = Callable[[Tensor, State | None], tuple[Tensor, State]]


def run_recurrent(mixer: Mixer, x: Tensor, real: Tensor | None, cache: Cache | None, layer: int) -> Tensor:
    """Returns the mixer's output. `real` [B,T] marks the tokens that are not padding; None means all of them."""

    def mix(x: Tensor) -> Tensor:
        if cache is None:
            return mixer(x, None)[0]
        state = read_state(cache, layer)
        if state is not None and state[0].shape[0] != x.shape[0]:  # torch's LSTM would write out of bounds
            raise ValueError(f"the cache has a batch size of {state[0].shape[0]}, but the input has {x.shape[0]}")
        if real is None:
            y, state = _step(mixer, x, state)
        else:
            run = _run_in_binary if is_traced() else _run_by_length
            y, state = run(mixer, x, real.sum(1), state)
        write_state(cache, layer, state, x)
        return y

    return without_padding(mix, x, real)


def without_padding(mix: Callable[[Tensor], Tensor], x: Tensor, real: Tensor | None) -> Tensor:
    """Calls `mix` with each row's real tokens first and zeros after them, and returns its outputs in their places."""
    if real is None:
        return mix(x)
    order = real.logical_not().byte().argsort(dim=1, stable=True)
    return _columns(mix(_columns(x * real.unsqueeze(-1), order)), order.argsort(dim=1))


def _columns(x: Tensor, columns: Tensor) -> Tensor:
    """Returns the tokens of x [B,T,D] that `columns` [B,N] names for each row."""
    return x.gather(1, columns.unsqueeze(-1).expand(-1, -1, x.shape[-1]))


def _step(mixer: Mixer, x: Tensor, state: State | None) -> tuple[Tensor, State]:
    """Calls the mixer. One without memory is given an empty tensor for a state, so that the cache counts its tokens."""
    y, state = mixer(x, state)
    if state is not None and not (isinstance(state, tuple) and all(isinstance(part, Tensor) for part in state)):
        raise ValueError("a mixer must return its state as a tuple of tensors")
    return y, state or (x.new_empty(x.shape[0], 0),)


def _run_by_length(mixer: Mixer, x: Tensor, lengths: Tensor, state: State | None) -> tuple[Tensor, State]:
    """Runs the rows of each length together, so that every state stops at its row's last real token."""
    groups, outputs, states = [], [], []
    for length in lengths.unique().tolist():
        rows = (lengths == length).nonzero().squeeze(1)
        before = None if state is None else tuple(part[rows] for part in state)
        y, after = _step(mixer, x[rows, : max(length, 1)], before)
        if length == 0:  # run only to learn the shapes
            after = tuple(map(torch.zeros_like, after)) if before is None else before
        groups.append(rows)
        outputs.append(F.pad(y, (0, 0, 0, x.shape[1] - y.shape[1])))
        states.append(after)
    restore = torch.cat(groups).argsort()
    return torch.cat(outputs)[restore], tuple(torch.cat(parts)[restore] for parts in zip(*states, strict=True))


def _run_in_binary(mixer: Mixer, x: Tensor, lengths: Tensor, state: State | None) -> tuple[Tensor, State]:
    """Does the same for a tracer, in shapes that do not depend on the lengths, and with up to twice the work.

    A row of 11 tokens is 1 + 2 + 8. All rows run a piece of each power of two, and keep it if their length has it.
    """
    T = x.shape[1]
    size = 1
    columns = torch.arange(T, device=x.device)
    y = x.new_zeros(())
    while size <= T:
        has_bit = lengths // size % 2 == 1
        done = (lengths % size).unsqueeze(1)
        piece, after = _step(mixer, _columns(x, (done + columns[:size]).clamp(max=T - 1)), state)
        in_place = _columns(piece, (columns - done).clamp(0, size - 1))
        y = torch.where((has_bit.unsqueeze(1) & (columns >= done)).unsqueeze(-1), in_place, y)
        before = state or tuple(torch.zeros_like(part) for part in after)
        state = tuple(_rows_where(has_bit, new, old) for new, old in zip(after, before, strict=True))
        size *= 2
    return y, state or ()


def _rows_where(chosen: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return torch.where(chosen.view(-1, *[1] * (new.ndim - 1)), new, old)
