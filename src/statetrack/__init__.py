"""Find out whether a sequence model can track state. Importing this registers the models with transformers."""

from importlib.metadata import version

from . import modeling
from .modeling.architectures import register_mixer
from .modeling.conformance import check_conformance

__all__ = ["__version__", "check_conformance", "modeling", "register_mixer"]
__version__ = version("statetrack")
