"""The model and tokenizer that a recipe starts from."""

import torch
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...errors import InputError, check_names
from ...eval.loading import load_model
from ...eval.scoring.causality import require_causal
from ...modeling.architectures import ARCHITECTURES
from ...modeling.config import PREFIX
from ..recipe import Recipe
from ..stock.models import stock_architecture
from ..stock.sources import with_stock_config
from .memory import require_room_to_build

SMALL_SIZE, SMALL_COUNT = 64, 4  # a model with no larger setting is built without being counted first


def starting_model(recipe: Recipe, trust_remote_code: bool = False) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if recipe.model_name_or_path:
        model, tokenizer = load_model(recipe.model_name_or_path, trust_remote_code=trust_remote_code)
        if not isinstance(model, PreTrainedModel):
            raise InputError(f"{recipe.model_name_or_path} is a learnt prompt, which can be scored but not trained on")
        require_causal(model)
        return model, tokenizer
    tokenizer = new_tokenizer(recipe)
    if not _is_small("model", recipe.model):
        require_room_to_build(count_parameters(recipe, tokenizer, trust_remote_code), trains=recipe.max_train_steps > 0)
    return _new_model(recipe, tokenizer, trust_remote_code), tokenizer


def _is_small(name: str, setting: object) -> bool:
    if isinstance(setting, dict):
        return all(_is_small(str(key), value) for key, value in setting.items())
    if isinstance(setting, list | tuple):
        return len(setting) <= SMALL_COUNT and all(_is_small(name, each) for each in setting)
    limit = SMALL_SIZE if name.endswith(("_size", "_dim")) else SMALL_COUNT
    return not isinstance(setting, int | float) or setting <= limit


def count_parameters(recipe: Recipe, tokenizer: PreTrainedTokenizerBase, trust_remote_code: bool = False) -> int:
    """Counts those of a new model, without allocating any."""
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        return _new_model(recipe, tokenizer, trust_remote_code).num_parameters()


def new_tokenizer(recipe: Recipe) -> PreTrainedTokenizerBase:
    return recipe.find_task().tokenizer(recipe.stage_settings(0)[0], recipe.tokenizer)


def _new_model(recipe: Recipe, tokenizer: PreTrainedTokenizerBase, trust_remote_code: bool) -> PreTrainedModel:
    vocabulary = {key: getattr(tokenizer, key) for key in ("pad_token_id", "bos_token_id", "eos_token_id")}
    vocabulary["vocab_size"] = len(tokenizer)
    if stock := with_stock_config(recipe, trust_remote_code).stock_config:
        return stock_architecture(stock, trust_remote_code).build(recipe.model, vocabulary)
    name = recipe.model_type.removeprefix(PREFIX)
    check_names([name], ARCHITECTURES, "a model_type of ours or of transformers")
    kind = ARCHITECTURES[name].config_class
    # transformers would keep a misspelt setting without a word, and train the default.
    check_names(recipe.model, [key for key in kind.settings() if key not in vocabulary], f"a setting of {name}")
    try:
        return ARCHITECTURES[name](kind(**vocabulary, **recipe.model))
    except ValueError as error:
        raise InputError(f"the model's {error}") from None


def switch_off_dropout(model: nn.Module) -> None:
    """transformers keeps a probability either in a Dropout module or in an attribute such as `attention_dropout`."""
    for module in model.modules():
        names = [name for name, value in vars(module).items() if name.endswith("dropout") and isinstance(value, float)]
        for name in ["p"] if isinstance(module, nn.Dropout) else names:
            setattr(module, name, 0.0)
