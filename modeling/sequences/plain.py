"""Runs a plain mixer, which maps a whole sequence to its outputs and has no state that the cache could hold.

The cache keeps its inputs instead, where attention would keep its keys, and each call runs the sequence from its start.
"""

import functools
import inspect

from torch import Tensor, nn
from transformers import Cache

from ..kernels.backends import is_traced
from .recurrence import without_padding


def forward_parameters(kind: type[nn.Module]) -> list[inspect.Parameter]:
    """Returns the positional parameters of a class's `forward`, from x on."""
    _, *parameters = inspect.signature(kind.forward).parameters.values()
    return [each for each in parameters if each.kind <= inspect.Parameter.VAR_POSITIONAL]


def needs_state(kind: type[nn.Module]) -> bool:
    """Returns whether `forward` must be given a second argument, which is None at the start."""
    return any(each.default is each.empty and each.kind != each.VAR_POSITIONAL for each in forward_parameters(kind)[1:])


def run_plain(mixer: nn.Module, x: Tensor, mask: Tensor | None, cache: Cache | None, layer: int) -> Tensor:
    """Returns the mixer's output. `mask` [B, cached + T] marks the tokens that are not padding; None means all."""
    new = x.shape[1]
    if cache is not None:
        length = int(cache.get_seq_length(layer)) + new  # a static cache has slots beyond these
        kept, _ = cache.update(x.unsqueeze(1), x[:, None, :, :1], layer)
        x = kept[:, 0, :length].clone()  # the mixer may change its input in place
    if mask is not None and not is_traced() and mask.shape[1] != x.shape[1]:
        raise ValueError(f"attention_mask covers {mask.shape[1]} tokens, not the {x.shape[1]} that are cached or new")
    return without_padding(functools.partial(_output, mixer), x, mask)[:, -new:]


def _output(mixer: nn.Module, x: Tensor) -> Tensor:
    """Returns the first of whatever the mixer returns."""
    output = mixer(x, None) if needs_state(type(mixer)) else mixer(x)
    if isinstance(output, dict):
        return next(iter(output.values()))
    return output if isinstance(output, Tensor) else output[0]
