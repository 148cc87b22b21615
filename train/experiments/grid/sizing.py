"""Gives models of any architecture the same number of parameters."""

import bisect
import functools

from ....errors import InputError
from ...loop.memory import require_room_to_build
from ...loop.models import count_parameters, new_tokenizer
from ...recipe import Recipe
from ...recipe_files import override

WIDTHS = {"hidden_size", "intermediate_size"}
WIDTH_STEP = 8


def sized(recipe: Recipe, parameters: int, trust_remote_code: bool) -> Recipe:
    """Finds the widest model that fits with an MLP of at least its own width. The MLP then takes up the rest."""
    require_room_to_build(parameters, trains=recipe.max_train_steps > 0)
    tokenizer = new_tokenizer(recipe)

    def with_sizes(width: int, inner: int) -> Recipe:
        return override(recipe, {"model": {"hidden_size": width, "intermediate_size": inner}})

    @functools.cache
    def count(width: int, inner: int) -> int:
        return count_parameters(with_sizes(width, inner), tokenizer, trust_remote_code)

    too_wide = WIDTH_STEP
    while count(too_wide, too_wide) <= parameters:
        too_wide *= 2
    if too_wide == WIDTH_STEP:
        raise InputError(f"even a width of {WIDTH_STEP} has more than {parameters:,} parameters")
    widths = range(too_wide // 2, too_wide, WIDTH_STEP)
    width = widths[bisect.bisect_right(widths, parameters, key=lambda width: count(width, width)) - 1]
    least = count(width, width)
    per_unit = (count(width, width + WIDTH_STEP) - least) / WIDTH_STEP  # 0 for a stock Mamba, which has no MLP
    return with_sizes(width, width + round((parameters - least) / per_unit) if per_unit else width)
