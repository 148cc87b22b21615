"""Tests against the real kernels of flash-linear-attention: on a GPU if there is one, or in Triton's interpreter.

They run apart from the suite, since importing that library takes over some model types of transformers.
"""

import os

import pytest
import torch


class Index(int):
    """The interpreter's loop variables are plain ints, and the kernels cast them."""

    def to(self, dtype):
        return int(self)


def adapt_the_interpreter():
    """Closes the gaps between the interpreter and the compiler. The kernels stay as they are."""
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language as tl
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder, TensorHandle

    tune, define, load = Autotuner.__init__, InterpretedFunction.__init__, InterpreterBuilder.create_masked_load

    def tune_nothing(self, function, names, configs, *others, **options):
        tune(self, function, names, configs[:1], *others, **options)

    def define_with_substitutes(self, function, *others, **options):
        function.__globals__["range"] = lambda *bounds: map(Index, range(*bounds))
        if function.__globals__.get("gather") is tl.gather:  # bound before the interpreter could replace it
            function.__globals__["gather"] = lambda *arguments, **options: tl.gather(*arguments, **options)
        define(self, function, *others, **options)

    def load_with_any_mask(self, pointers, mask, *others):
        return load(self, pointers, TensorHandle(mask.data.astype(bool), tl.int1), *others)

    Autotuner.__init__, InterpretedFunction.__init__ = tune_nothing, define_with_substitutes
    InterpreterBuilder.create_masked_load = load_with_any_mask


if not torch.cuda.is_available():
    adapt_the_interpreter()


@pytest.fixture
def device():
    return "cuda" if torch.cuda.is_available() else "cpu"
