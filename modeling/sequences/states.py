"""Reads a model's recurrent states at every token, and sets those that it starts from. Both pass gradients on."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache

from ..backbone import Backbone, CausalLM
from ..kernels.guards import expect_shape
from .cache import State, read_state, write_state
from .layout import read_layout


def recurrent_states(
    model: nn.Module,
    input_ids: Tensor | None = None,
    attention_mask: Tensor | None = None,
    *,
    inputs_embeds: Tensor | None = None,
    cache: Cache | None = None,
) -> dict[int, State]:
    """Returns the state of each recurrent layer after every token. The model runs one token at a time.

    Args:
        model: A language model or a backbone, of a built-in architecture or with a user's mixer.
        input_ids: The tokens, [B,T].
        attention_mask: [B, cached + T], with 0 for padding, at which the state stays as it was.
        inputs_embeds: [B,T,hidden_size], in place of `input_ids`.
        cache: Where to start: what `start_cache` or the model returned. It is updated in place.

    Returns:
        For the index of each layer that is recurrent, the tensors of its mixer's state, each as [B,T,…].
    """
    backbone = _recurrent_backbone(model)
    x = backbone.embed(input_ids, inputs_embeds)
    if read_layout(x, attention_mask, None, {}).starts is not None:
        raise ValueError("attention_mask marks packed sequences; give each sequence a row of its own")

    cache = DynamicCache(config=backbone.config) if cache is None else cache
    steps: dict[int, list[State]] = {block.index: [] for block in backbone.blocks() if block.recurrent}
    for t, token in enumerate(x.split(1, dim=1)):
        later = x.shape[1] - 1 - t
        mask = None if attention_mask is None else attention_mask[:, : attention_mask.shape[1] - later]
        backbone(inputs_embeds=token, attention_mask=mask, cache=cache)
        for layer, states in steps.items():
            states.append(tuple(part.clone() for part in read_state(cache, layer) or ()))
    return {
        layer: tuple(torch.stack(parts, dim=1) for parts in zip(*states, strict=True))
        for layer, states in steps.items()
    }


def start_cache(model: nn.Module, states: Mapping[int, Sequence[Tensor]]) -> Cache:
    """Returns a cache that has seen no token, and holds these states. Make a new one for each forward pass.

    Args:
        model: As for `recurrent_states`.
        states: By a layer's index, the tensors of its state, each as [B,…]. A layer that is left out starts as usual,
            and tensors that are left out at the end of a state are zero.
    """
    backbone = _recurrent_backbone(model)
    examples = _example_states(backbone)
    if not isinstance(states, Mapping):
        raise TypeError(f"states must be a dict from a layer's index to its state, not a {type(states).__name__}")
    cache = DynamicCache(config=backbone.config)
    rows = None
    for layer, given in states.items():
        if layer not in examples:
            raise ValueError(f"states has the key {layer!r}, but the recurrent layers are {list(examples)}")
        if not isinstance(given, tuple | list) or not all(isinstance(part, Tensor) and part.ndim for part in given):
            raise TypeError(f"states[{layer}] must be a tuple of tensors, each with the batch first")
        if not 1 <= len(given) <= len(examples[layer]):
            raise ValueError(f"states[{layer}] has {len(given)} tensors, expected 1 to {len(examples[layer])}")
        rows = len(given[0]) if rows is None else rows
        state = [example.new_zeros(rows, *example.shape[2:]) for example in examples[layer]]
        for index, part in enumerate(given):
            name = f"states[{layer}][{index}]"
            zeros = state[index]
            expect_shape(name, part, zeros.shape)
            if not torch.can_cast(part.dtype, zeros.dtype):
                raise TypeError(f"{name} is {part.dtype}, expected {zeros.dtype}")
            state[index] = part.to(zeros)  # the cache would round every later state to the precision of the first
        write_state(cache, layer, tuple(state), state[0].new_empty(rows, 0, 0))
    return cache


def _recurrent_backbone(model: nn.Module) -> Backbone:
    backbone = model.model if isinstance(model, CausalLM) else model
    if not isinstance(backbone, Backbone):
        advice = "take it out of any wrapper, as PEFT's get_base_model() does"
        raise TypeError(f"model is a {type(model).__name__}, but must be one of statetrack's; {advice}")
    if not any(block.recurrent for block in backbone.blocks()):
        raise ValueError("this model has only attention or plain mixers, which have no recurrent state")
    return backbone


@torch.no_grad()
def _example_states(backbone: Backbone) -> dict[int, State]:
    """Returns the states after one token, for their shapes. Eval mode leaves dropout and running statistics alone."""
    modes = {module: module.training for module in backbone.modules()}
    try:
        return recurrent_states(backbone.eval(), torch.zeros(1, 1, dtype=torch.long, device=backbone.device))
    finally:
        for module, training in modes.items():
            module.training = training
