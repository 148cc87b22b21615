"""Refuses a model that sees the tokens that it is asked to predict, as an encoder such as BERT does."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel

from ...errors import InputError
from ...modeling.checks.properties import ModelProbe, causality
from ...modeling.fast_paths.stock import native_kernels
from .greedy import context_length, is_recurrent

LENGTH = 16  # of the rows that it is tested on
TOLERANCE = 1e-4  # of the largest logit


@contextmanager
def evaluating(model: PreTrainedModel) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        yield
    finally:
        for module, training in modes.items():  # each after the one that holds it
            module.train(training)


def require_causal(model: PreTrainedModel) -> None:
    if is_recurrent(model):  # the built-in mixers are tested, and a user's has checks of its own
        return
    length = min(LENGTH, context_length(model) or LENGTH)
    probe = ModelProbe(model, [length], relative=max(TOLERANCE, 8 * torch.finfo(model.dtype).eps))
    with evaluating(model), native_kernels(model), torch.autocast(model.device.type, enabled=False):
        fault = causality(probe)
    if fault:
        raise InputError(f"this {model.config.model_type} model {fault}, so it would see the answers")
