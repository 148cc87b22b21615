"""Training, on Accelerate."""

from typing import TYPE_CHECKING

from ..imports import lazy_names
from .quickstart import quickstart
from .recipe import Recipe, Stage
from .recipe_files import load_recipe

if TYPE_CHECKING:
    from .callback import BlindAccuracyCallback
    from .experiments.grid.report import redraw_study
    from .experiments.grid.runner import run_study
    from .experiments.ladder.runner import run_probe
    from .rewards import answer_reward, task_prompts
    from .run_clm import train

__all__ = [
    "BlindAccuracyCallback",
    "Recipe",
    "Stage",
    "answer_reward",
    "load_recipe",
    "quickstart",
    "redraw_study",
    "run_probe",
    "run_study",
    "task_prompts",
    "train",
]
__getattr__ = lazy_names(
    __name__,
    BlindAccuracyCallback=".callback",
    answer_reward=".rewards",
    task_prompts=".rewards",
    redraw_study=".experiments.grid.report",
    run_probe=".experiments.ladder.runner",
    run_study=".experiments.grid.runner",
    train=".run_clm",
)
