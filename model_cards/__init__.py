"""Model and dataset cards, and publishing."""

from .publishing import push

__all__ = ["push"]
