"""Which runs are small enough to gain from the native multiply, from replays, and from threads that step aside."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from accelerate import Accelerator
from transformers import PreTrainedModel

from ...eval.scoring.greedy import is_recurrent
from ...modeling.fast_paths.replay import Replayer
from ...modeling.fast_paths.switch import fast_paths, is_as_built
from ...modeling.kernels.backends import native
from ..recipe import Recipe
from .models import count_parameters, new_tokenizer

MOST_ACTIVATIONS = 2**19  # tokens in a pass × hidden_size, up to which torch's own operators gain little from threads
# Parameters × tokens in a step. An estimate of where a CPU takes as long as a GPU needs to launch its kernels.
MOST_WORK_FOR_CPU = 2**29
MOST_RECORDED = 2**17  # those activations × layers, up to which a replay gains, though it frees no memory
SCORED_AT_ONCE = 2048  # tokens, roughly


def is_faster_on_cpu(parameters: int, tokens: int = SCORED_AT_ONCE) -> bool:
    """Judges a model of statetrack's own. Off the CPU it has no native kernels, and some mixers loop in Python."""
    return native is not None and parameters * tokens <= MOST_WORK_FOR_CPU


def default_device(recipes: Iterable[Recipe], mixed_precision: str | None) -> str | None:
    """Returns cpu if there is a GPU, but every run is too small for it. Otherwise `choose_device` is to decide."""
    launched = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if launched or mixed_precision not in (None, "no") or not torch.cuda.is_available():
        return None
    return "cpu" if all(map(_is_small, recipes)) else None


def _is_small(recipe: Recipe) -> bool:
    if recipe.model_name_or_path or recipe.stock_config:
        return False
    return is_faster_on_cpu(count_parameters(recipe, new_tokenizer(recipe)), recipe.tokens_per_step)


@contextmanager
def tuned_if_small(model: PreTrainedModel, recipe: Recipe, accelerator: Accelerator) -> Iterator[Replayer | None]:
    """Applies each where it helps, and undoes it afterwards. No timing decides that, so a resumed run is the same.

    A user's mixer is never replayed, since its Python may do what no recording sees.
    """
    replayer = None
    with ExitStack() as stack:
        plain = accelerator.num_processes == 1 and accelerator.mixed_precision == "no"
        if plain and stack.enter_context(fast_paths(model)):
            tokens = recipe.tokens_per_step // recipe.gradient_accumulation_steps
            activations = tokens * model.config.hidden_size
            if is_recurrent(model) and activations <= MOST_ACTIVATIONS:
                stack.enter_context(native.own_threads())
            fits = activations * model.config.num_hidden_layers <= MOST_RECORDED
            if fits and is_as_built(model) and not recipe.gradient_checkpointing:
                replayer = Replayer(model)
        yield replayer
