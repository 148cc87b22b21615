"""Gives a model to the search that suits it."""

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.language import Language
from ...modeling.mixers.register import RegisterForCausalLM
from . import interpreter_proof, register_proof
from .machine import Outcome, require_finite_machine


def prove(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, language: Language) -> Outcome:
    """Raises NoProof if the model cannot be searched, or the search does not close."""
    require_finite_machine(model)
    search = register_proof if isinstance(model, RegisterForCausalLM) else interpreter_proof
    return search.prove(model, Encoder(tokenizer), language)
