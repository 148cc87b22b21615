"""Training, on Accelerate."""

from .first_run import quickstart
from .recipe import Recipe, load_recipe
from .run_clm import train

__all__ = ["Recipe", "load_recipe", "quickstart", "train"]
