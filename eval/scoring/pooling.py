"""Scoring that the processes of one run share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import nn

from ...errors import NotFinite
from .tallies import Tally


def pooled_tally(accelerator: Accelerator, model: nn.Module, count: int, tally_of: Callable[[range], Tally]) -> Tally:
    """Has each process tally its share of so many traces, given by index, in fp32. Each returns the sum.

    If any process meets logits that are not finite, all raise NotFinite.
    """
    try:
        with without_mixed_precision(model):
            own = tally_of(range(accelerator.process_index, count, accelerator.num_processes))
    except NotFinite:
        own = None
    if None in (tallies := gather_object([own])):
        raise NotFinite("the model's logits are not finite")
    return sum(tallies, Tally())


@contextmanager
def without_mixed_precision(model: nn.Module) -> Iterator[None]:
    """Accelerate wraps `forward` in autocast, and can only take the wrapper off for good."""
    wrapped = vars(model).pop("forward") if "_original_forward" in vars(model) else None
    try:
        yield
    finally:
        if wrapped:
            vars(model)["forward"] = wrapped
