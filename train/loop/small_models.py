"""Which runs are small enough to gain from the native multiply, and from threads that step aside for other programs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from accelerate import Accelerator
from transformers import PreTrainedModel

from ...eval.scoring.greedy import is_recurrent
from ...modeling.backbone import CausalLM
from ...modeling.fast_paths.small_matrices import native_multiplies
from ...modeling.fast_paths.whole_layers import whole_layers
from ...modeling.kernels.backends import native
from ..recipe import Recipe

MOST_ACTIVATIONS = 2**19  # tokens in a pass × hidden_size, up to which torch's own operators gain little from threads


@contextmanager
def tuned_if_small(model: PreTrainedModel, recipe: Recipe, accelerator: Accelerator) -> Iterator[None]:
    """Applies each where it helps, and undoes it afterwards. No timing decides that, so a resumed run is the same."""
    with ExitStack() as stack:
        plain = accelerator.num_processes == 1 and accelerator.mixed_precision == "no"
        if plain and stack.enter_context(native_multiplies(model)):
            if not recipe.gradient_checkpointing:  # which could not free what they keep
                stack.enter_context(whole_layers(cast(CausalLM, model)))
            tokens = recipe.tokens_per_step // recipe.gradient_accumulation_steps
            if is_recurrent(model) and tokens * model.config.hidden_size <= MOST_ACTIVATIONS:
                stack.enter_context(native.own_threads())
        yield
