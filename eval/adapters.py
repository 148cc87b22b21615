"""Puts a PEFT adapter on its base model, so that the model predicts what it does as PEFT runs it."""

from typing import Any

import torch
from peft import PeftModel, get_peft_model_state_dict
from safetensors import safe_open
from torch import nn
from transformers import PreTrainedModel
from transformers.utils import cached_file

from ..errors import InputError

WEIGHTS = "adapter_model.safetensors"
MERGE_TOLERANCE = 1e-3  # of the largest logit


def adapted(model: PreTrainedModel, name: str) -> PreTrainedModel:
    """Returns the model with the adapter merged in. A learnt prompt cannot be merged, so it stays around the model."""
    if not (file := cached_file(name, WEIGHTS, _raise_exceptions_for_missing_entries=False)):
        raise InputError("the adapter has no weights in safetensors, and no other kind is read")
    with safe_open(file, "pt") as weights:
        shapes = {key: weights.get_slice(key).get_shape() for key in weights.keys()}  # noqa: SIM118
    _resize_as_saved(model, shapes)
    wrapped = PeftModel.from_pretrained(model, name).eval()
    if missing := sorted(get_peft_model_state_dict(wrapped, save_embedding_layers=False).keys() - shapes):
        raise InputError(f"the adapter lacks weights, such as {missing[0]}, which would be left as they start")
    if wrapped.active_peft_config.is_prompt_learning:
        wrapped.register_forward_hook(_drop_prompts_logits, with_kwargs=True)
        return wrapped
    return _merged(wrapped).requires_grad_()


def _resize_as_saved(model: PreTrainedModel, shapes: dict[str, list[int]]) -> None:
    """An adapter that added tokens carries the whole embedding."""
    embedding = model.get_input_embeddings()
    path = next(path for path, module in model.named_modules() if module is embedding)
    for key, shape in shapes.items():
        if f".{path}." in key and key.endswith(".weight") and shape[0] != embedding.num_embeddings:
            model.resize_token_embeddings(shape[0], mean_resizing=False)
            return


def _drop_prompts_logits(_: nn.Module, arguments: tuple[Any, ...], options: dict[str, Any], output: Any) -> None:
    ids = arguments[0] if arguments else options["input_ids"]
    output.logits = output.logits[:, -ids.shape[1] :]


@torch.no_grad()
def _merged(wrapped: PeftModel) -> PreTrainedModel:
    """A change to an embedding must not reach an output layer that shares its weights, nor the other way round."""
    ids = torch.arange(8)[None]
    expected = wrapped(ids, use_cache=False).logits
    for part in wrapped.get_output_embeddings().modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, nn.Parameter(weight.clone()))
    model = wrapped.merge_and_unload()
    if getattr(model.config.get_text_config(), "tie_word_embeddings", False):
        still_tied = torch.equal(model.get_input_embeddings().weight, model.get_output_embeddings().weight)
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = still_tied
        model.tie_weights()
    if (model(ids, use_cache=False).logits - expected).abs().max() > MERGE_TOLERANCE * expected.abs().max():
        raise InputError("merging this kind of adapter changes the model's predictions")
    return model
