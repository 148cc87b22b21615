"""Refuses a model that sees the tokens that it is asked to predict, as an encoder such as BERT does."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel

from ...errors import InputError
from .greedy import context_length, is_recurrent

LENGTH, SHARED = 16, 7  # of two rows of tokens, and of their common start
TOLERANCE = 1e-4  # of the largest logit


@contextmanager
def evaluating(model: PreTrainedModel) -> Iterator[None]:
    training = model.training
    try:
        model.eval()
        yield
    finally:
        model.train(training)


def require_causal(model: PreTrainedModel) -> None:
    """Gives the model two rows that start alike. Its logits for that start must be alike too."""
    if is_recurrent(model):  # the built-in mixers are tested, and a user's has checks of its own
        return
    length = min(LENGTH, context_length(model) or LENGTH)
    vocabulary = model.get_input_embeddings().num_embeddings
    ids = torch.randint(vocabulary, (2, length), generator=torch.Generator().manual_seed(0))
    ids[1, :SHARED] = ids[0, :SHARED]
    with evaluating(model), torch.no_grad(), torch.autocast(model.device.type, enabled=False):
        logits = model(ids.to(model.device), use_cache=False).logits
    first, second = logits[:, :SHARED].float().nan_to_num(0, 0, 0)
    tolerance = max(TOLERANCE, 8 * torch.finfo(model.dtype).eps)
    if (first - second).abs().max() > tolerance * first.abs().max():
        raise InputError(
            f"this {model.config.model_type} model is not causal: its predictions depend on later tokens, "
            "so it would see the answers"
        )
