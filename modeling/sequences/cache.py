"""Keeps recurrent states in the stock cache of transformers."""

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import CacheLayerMixin, LinearAttentionCacheLayerMixin

State = tuple[Tensor, ...]


def read_state(cache: Cache, layer: int) -> State | None:
    """Returns the layer's state, or None at the start."""
    if layer >= len(cache) or not isinstance(cache.layers[layer], LinearAttentionCacheLayerMixin):
        raise ValueError(
            "this cache has no place for a recurrent state; make it with DynamicCache(config=model.config)"
        )
    if cache.is_recording_past(layer):
        raise ValueError("a recurrent state cannot be rolled back, so assisted and prompt-lookup decoding do not work")
    slots = [cache.get_recurrent_state(layer, slot) for slot in range(cache.layers[layer].number_of_states)]
    parts = [part for part in slots if part is not None]
    if torch.is_grad_enabled():  # the cache is updated in place, and autograd needs the old values
        parts = [part.clone() for part in parts]
    return tuple(parts) or None


def write_state(cache: Cache, layer: int, state: State, x: Tensor) -> None:
    """Stores the state that the layer has after the tokens x [B,T,D]."""
    slots = cache.layers[layer].number_of_states
    if len(state) > slots:
        raise ValueError(f"a mixer's state may have {slots} tensors, not {len(state)}")
    # Only a convolution update counts the tokens, in slot 0, and marks a slot as filled. This one has no channels.
    no_channels = x.new_empty(x.shape[0], 0, x.shape[1])
    for slot, part in enumerate([part.clone() for part in state]):  # a part may be another slot's old tensor
        old = cache.layers[layer].recurrent_states[slot]
        if old is not None and old.shape != part.shape:
            raise ValueError(f"a mixer's state must keep its shape, not go from {[*old.shape]} to {[*part.shape]}")
        if slot == 0 or not cache.layers[layer].has_previous_state[slot]:
            cache.update_conv_state(no_channels, layer, slot, conv_kernel_size=1)
        cache.update_recurrent_state(part, layer, slot)


def detach_cache(cache: Cache) -> Cache:
    """Cuts a cache off from the autograd graph, so that each piece of a long sequence can have its own backward pass.

    Args:
        cache: What a model returned for the last piece. It is changed in place.

    Returns:
        The same cache, for the next piece.
    """
    for layer in cache.layers:  # attention with a convolution has a layer of both kinds
        if isinstance(layer, LinearAttentionCacheLayerMixin):
            for slot, part in layer.recurrent_states.items():
                layer.recurrent_states[slot] = part if part is None else part.detach().clone()
        if isinstance(layer, CacheLayerMixin) and layer.is_initialized:
            layer.keys, layer.values = layer.keys.detach(), layer.values.detach()
    return cache
