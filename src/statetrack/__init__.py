"""Find out whether a sequence model can track state. Importing this registers the models with transformers."""

from importlib.metadata import version

from . import modeling

__all__ = ["__version__", "modeling"]
__version__ = version("statetrack")
