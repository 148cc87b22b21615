"""Operators, each with a plain reference and faster back ends."""

from .delta import delta_rule
from .scans import diagonal_scan

__all__ = ["delta_rule", "diagonal_scan"]
