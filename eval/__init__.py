"""The metric, scoring any causal LM with it, looking inside one, and verifying it."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..imports import lazy_names

if TYPE_CHECKING:
    from .comparison import compare_predictions
    from .generation.server import Server
    from .inspection import inspect_model
    from .loading import load_model
    from .scoring.scores import score
    from .sweep import sweep_lengths
    from .theory.explanation import explain_automaton
    from .verification import verify_model

METRIC_PATH = str(Path(__file__).parent / "state_reveal_accuracy")  # for evaluate.load
HARNESS_PATH = str(Path(__file__).parent / "harness")  # for the include_path of lm-evaluation-harness

__all__ = [
    "HARNESS_PATH",
    "METRIC_PATH",
    "Server",
    "compare_predictions",
    "explain_automaton",
    "inspect_model",
    "load_model",
    "score",
    "sweep_lengths",
    "verify_model",
]
__getattr__ = lazy_names(
    __name__,
    Server=".generation.server",
    compare_predictions=".comparison",
    explain_automaton=".theory.explanation",
    inspect_model=".inspection",
    load_model=".loading",
    score=".scoring.scores",
    sweep_lengths=".sweep",
    verify_model=".verification",
)
