"""Which token predicts which label, so that padding and packing leave the loss as it is for separate rows."""

from typing import Any

import torch
from torch import Tensor

from .layout import Layout, previous_tokens

IGNORED = -100


def loss_arguments(labels: Tensor, layout: Layout, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns `kwargs` for the loss function of transformers, with `shift_labels` and `num_items_in_batch` put right.

    A label is predicted by the last real token before it in its own sequence, and is left out if there is none.
    """
    if layout.real is None and layout.starts is None:
        return kwargs
    ignored = kwargs.get("ignore_index", IGNORED)
    given = kwargs.get("shift_labels")
    if given is None:
        given = labels[:, 1:]
        targets = _targets(labels, layout, ignored)
    else:
        targets = given if layout.real is None else given.where(layout.real.to(given.device), ignored)
    kwargs = kwargs | {"shift_labels": targets.contiguous()}

    if kwargs.get("num_items_in_batch") is not None:
        # Trainer's count covers every batch of the step, and includes the labels left out here. It is cut by the
        # share that this batch lost. A count below this batch's own must have left them out already.
        total = torch.as_tensor(kwargs["num_items_in_batch"], device=targets.device)
        counted, kept = (given != ignored).sum(), (targets != ignored).sum()
        kwargs["num_items_in_batch"] = torch.where((total >= counted) & (kept > 0), total / counted * kept, total)
    return kwargs


def _targets(labels: Tensor, layout: Layout, ignored: int) -> Tensor:
    """Returns the label that each token predicts."""
    real, starts = (part if part is None else part.to(labels.device) for part in (layout.real, layout.starts))
    previous, predicted = previous_tokens(labels, real)
    if starts is not None:
        predicted = predicted & ~starts
    # The last token predicts nothing, so its column takes the labels that are left out.
    columns = previous.where(predicted, labels.shape[1] - 1)
    return torch.full_like(labels, ignored).scatter(1, columns, labels.where(predicted, ignored))
