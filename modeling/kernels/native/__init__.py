"""The C++ kernels of ../csrc as torch operators. Importing this raises ImportError if they were not built."""

from .delta import delta_rule
from .fused import rms_norm, short_conv, swiglu
from .library import instruction_set, instruction_sets

__all__ = ["delta_rule", "instruction_set", "instruction_sets", "rms_norm", "short_conv", "swiglu"]
