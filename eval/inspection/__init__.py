"""Shows how a trained model tracks state."""

from .findings import inspect_model

__all__ = ["inspect_model"]
