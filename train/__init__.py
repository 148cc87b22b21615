"""Training, on Accelerate."""

from typing import TYPE_CHECKING

from ..imports import lazy_names
from .quickstart import quickstart
from .recipe import Recipe, Stage
from .recipe_files import load_recipe

if TYPE_CHECKING:
    from .probe.runner import run_probe
    from .run_clm import train
    from .study.report import redraw_study
    from .study.runner import run_study

__all__ = ["Recipe", "Stage", "load_recipe", "quickstart", "redraw_study", "run_probe", "run_study", "train"]
__getattr__ = lazy_names(
    __name__, redraw_study=".study.report", run_probe=".probe.runner", run_study=".study.runner", train=".run_clm"
)
