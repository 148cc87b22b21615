"""The metric, and scoring any causal LM with it."""

from pathlib import Path

from .loading import load_model
from .scoring import score

METRIC_PATH = str(Path(__file__).parent / "state_reveal_accuracy")  # for evaluate.load

__all__ = ["METRIC_PATH", "load_model", "score"]
