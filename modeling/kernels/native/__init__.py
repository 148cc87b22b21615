"""The C++ kernels of ../csrc as torch operators. Importing this raises ImportError if they were not built."""
# ruff: noqa: F401

from .delta import delta_rule, delta_token
from .fused import attention, cross_entropy, linear, margin_cost, mixed_input, reflections, rms_norm, short_conv, swiglu
from .library import instruction_set, instruction_sets, listing_calls, multiplies_fast, own_threads, thread_count
from .optimizer import clip_gradients, muon_step
from .scans import (
    belief_scan,
    cell_scan,
    diagonal_scan,
    interpreter_scan,
    matrix_rnn,
    pd_scan,
    register_scan,
    selective_scan,
)
from .sweeps import early_sweeps
from .whole_layers import whole_layer
