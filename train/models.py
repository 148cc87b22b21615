"""The model and tokenizer that a recipe starts from."""

from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.tokenizer import build_tokenizer, word_tokenizer
from ..dataset_scripts.words import load_problem
from ..errors import InputError, check_names
from ..eval.loading import load_model
from ..modeling.architectures import ARCHITECTURES
from ..modeling.config import PREFIX
from .recipe import Recipe


def starting_model(recipe: Recipe, trust_remote_code: bool = False) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if recipe.model_name_or_path:
        return load_model(recipe.model_name_or_path, trust_remote_code=trust_remote_code)
    name, words = recipe.model_type.removeprefix(PREFIX), recipe.task == "word_problem"
    tokenizer = word_tokenizer(load_problem(recipe.problem).symbols) if words else build_tokenizer(recipe.tokenizer)
    check_names([name], ARCHITECTURES, "a model_type")
    lm = ARCHITECTURES[name]
    vocabulary = {key: getattr(tokenizer, key) for key in ("pad_token_id", "bos_token_id", "eos_token_id")}
    vocabulary["vocab_size"] = len(tokenizer)
    # transformers would keep a misspelt setting without a word, and train the default.
    known = [key for key in lm.config_class.settings() if key not in vocabulary]
    check_names(recipe.model, known, f"a setting of {name}")
    try:
        return lm(lm.config_class(**vocabulary, **recipe.model)), tokenizer
    except ValueError as error:
        raise InputError(f"the model's {error}") from None


def switch_off_dropout(model: nn.Module) -> None:
    """transformers keeps a rate either in a Dropout module or in an attribute such as `attention_dropout`."""
    for module in model.modules():
        rates = [name for name, value in vars(module).items() if name.endswith("dropout") and isinstance(value, float)]
        for name in ["p"] if isinstance(module, nn.Dropout) else rates:
            setattr(module, name, 0.0)
