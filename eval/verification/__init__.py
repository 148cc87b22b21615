"""Proves a model right on every trace of its task, or finds a short trace that it gets wrong."""

from .verdict import verify_model

__all__ = ["verify_model"]
