"""Padding and caching for every recurrent mixer.

A recurrent mixer is a module with `forward(x, state) -> (y, state)`, where x and y are [B,T,D] and the state is a
tuple of tensors with the batch first, or None at the start. A state of zeros must mean the start as well. The mixer
never sees padding in front of a real token, nor any that could reach a state that is kept.
"""

import torch
from torch import Tensor, nn
from transformers import Cache

State = tuple[Tensor, ...]


def run_recurrent(mixer: nn.Module, x: Tensor, real: Tensor | None, cache: Cache | None, layer: int) -> Tensor:
    """`real` [B,T] marks the tokens that are not padding; None means all of them."""
    state = None if cache is None else _read(cache, layer)
    if real is None:
        y, state = mixer(x, state)
    else:
        order = real.logical_not().byte().argsort(dim=1, stable=True).unsqueeze(-1)  # real tokens first
        x = (x * real.unsqueeze(-1)).take_along_dim(order, dim=1)
        y, state = mixer(x, None) if cache is None else _run_ragged(mixer, x, real.sum(1), state)
        y = y.take_along_dim(order.argsort(dim=1), dim=1)
    if cache is not None:
        _write(cache, layer, state, x)
    return y


def _run_ragged(mixer: nn.Module, x: Tensor, lengths: Tensor, state: State | None) -> tuple[Tensor, State]:
    """Runs the rows of each length together, so that every state stops at its row's last real token."""
    groups, outputs, states = [], [], []
    for length in lengths.unique().tolist():
        rows = (lengths == length).nonzero().squeeze(1)
        before = None if state is None else tuple(part[rows] for part in state)
        y, after = mixer(x[rows, : max(length, 1)], before)
        if length == 0:  # run only to learn the shapes
            after = tuple(map(torch.zeros_like, after)) if before is None else before
        groups.append(rows)
        outputs.append(nn.functional.pad(y, (0, 0, 0, x.shape[1] - y.shape[1])))
        states.append(after)
    restore = torch.cat(groups).argsort()
    return torch.cat(outputs)[restore], tuple(torch.cat(parts)[restore] for parts in zip(*states, strict=True))


def _read(cache: Cache, layer: int) -> State | None:
    if layer >= len(cache) or not cache.is_linear[layer]:
        raise ValueError(
            "this cache has no place for a recurrent state; make it with DynamicCache(config=model.config)"
        )
    if cache.is_recording_past(layer):
        raise ValueError("a recurrent state cannot be rolled back, so assisted and prompt-lookup decoding do not work")
    parts = (cache.get_recurrent_state(layer, i) for i in range(cache.layers[layer].number_of_states))
    # The cache is updated in place, and autograd needs the old values.
    return tuple(part.clone() if torch.is_grad_enabled() else part for part in parts if part is not None) or None


def _write(cache: Cache, layer: int, state: State | None, x: Tensor) -> None:
    slots = cache.layers[layer].number_of_states
    if not isinstance(state, tuple) or not 0 < len(state) <= slots:
        raise ValueError(f"a mixer must return its state as a tuple of 1 to {slots} tensors")
    # Only a convolution update counts the tokens and marks a slot as filled, so each gets one of no channels.
    no_channels = x.new_empty(x.shape[0], 0, x.shape[1])
    for i, part in enumerate([part.clone() for part in state]):  # a part may be another slot's old tensor
        cache.update_conv_state(no_channels, layer, i, conv_kernel_size=1)
        cache.update_recurrent_state(part, layer, i)
