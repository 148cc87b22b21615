"""Operators, each with a plain reference and faster back ends."""

from .delta import delta_rule

__all__ = ["delta_rule"]
