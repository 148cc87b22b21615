from functools import partial

import pytest
import torch

from statetrack.modeling.kernels.delta import delta_rule, linear_attention, rwkv7_rule
from statetrack.modeling.kernels.scans import diagonal_scan
from support.operators import assert_matches, delta_inputs, rwkv7_inputs

SIZES = {"B": 1, "T": 70, "H": 1, "K": 16, "V": 32}
# The halves go in, out and between the kernels. bf16 has three bits fewer than fp16.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 1e-2, torch.bfloat16: 8e-2}


@pytest.fixture(params=[torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
def half(request, device):
    if request.param is torch.bfloat16 and device == "cpu":
        pytest.skip("the interpreter has no bf16")
    return request.param


def check(function, inputs, device, dtype):
    wide = ("decay", "initial_state")
    inputs = {name: x.to(device, x.dtype if name in wide else dtype) for name, x in inputs.items()}
    assert_matches(partial(function, backend="fla"), partial(function, backend="reference"), inputs, TOLERANCES[dtype])


@pytest.mark.parametrize(("n", "decay"), [(1, None), (2, None), (1, "scalar"), (2, "scalar"), (1, "channel")])
def test_delta_rule(device, half, n, decay):
    inputs = delta_inputs(**SIZES, n=n, decay=decay and f"+{decay}")
    if decay:  # signed, but not zero: a logarithm passes no gradient there
        inputs["decay"] *= torch.randn_like(inputs["decay"]).sign()
    check(delta_rule, inputs, device, half)


@pytest.mark.parametrize("decay", ["+scalar", "+channel"])
def test_linear_attention(device, half, decay):
    check(linear_attention, delta_inputs(**SIZES, decay=decay), device, half)


def test_rwkv7_rule(device, half):
    check(rwkv7_rule, rwkv7_inputs(**SIZES), device, half)


def test_diagonal_scan(device):
    inputs = {"x": torch.randn(2, 37, 20), "decay": 2 * torch.rand(2, 37, 20) - 1, "state": torch.randn(2, 20)}
    check(diagonal_scan, inputs, device, torch.float32)
