"""Checkpoints to and from flash-linear-attention, and to stock transformers."""

from .conversion import convert

__all__ = ["convert"]
