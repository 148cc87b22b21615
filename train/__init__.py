"""Training, on Accelerate."""

from .first_run import quickstart
from .recipe import Recipe, load_recipe
from .run_clm import train
from .study import redraw_study, run_study

__all__ = ["Recipe", "load_recipe", "quickstart", "redraw_study", "run_study", "train"]
