"""Which runs are small enough to gain from the native multiply, and from threads that step aside for other programs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from accelerate import Accelerator
from transformers import PreTrainedModel

from ...eval.scoring.greedy import is_recurrent
from ...modeling.fast_paths.switch import fast_paths
from ...modeling.kernels.backends import native
from ..recipe import Recipe

MOST_ACTIVATIONS = 2**19  # tokens in a pass × hidden_size, up to which torch's own operators gain little from threads


@contextmanager
def tuned_if_small(model: PreTrainedModel, recipe: Recipe, accelerator: Accelerator) -> Iterator[None]:
    """Applies each where it helps, and undoes it afterwards. No timing decides that, so a resumed run is the same."""
    with ExitStack() as stack:
        plain = accelerator.num_processes == 1 and accelerator.mixed_precision == "no"
        if plain and stack.enter_context(fast_paths(model)):
            tokens = recipe.tokens_per_step // recipe.gradient_accumulation_steps
            if is_recurrent(model) and tokens * model.config.hidden_size <= MOST_ACTIVATIONS:
                stack.enter_context(native.own_threads())
        yield
