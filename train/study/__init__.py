"""Studies: grids of training runs, compared on equal terms."""

from .report import redraw_study
from .runner import run_study

__all__ = ["redraw_study", "run_study"]
