"""The C++ kernels of ../csrc as torch operators. Importing this raises ImportError if they were not built."""

from .decoding import delta_token
from .delta import delta_rule
from .fused import attention, cross_entropy, linear, rms_norm, short_conv, swiglu
from .library import instruction_set, instruction_sets, own_threads, thread_count
from .scans import belief_scan, diagonal_scan, matrix_rnn, pd_scan, register_scan, selective_scan
from .whole_layers import whole_layer

__all__ = [
    "attention",
    "belief_scan",
    "cross_entropy",
    "delta_rule",
    "delta_token",
    "diagonal_scan",
    "instruction_set",
    "instruction_sets",
    "linear",
    "matrix_rnn",
    "own_threads",
    "pd_scan",
    "register_scan",
    "rms_norm",
    "selective_scan",
    "short_conv",
    "swiglu",
    "thread_count",
    "whole_layer",
]
