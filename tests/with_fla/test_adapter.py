from functools import partial

import pytest
import torch

from statetrack.modeling.kernels.delta import delta_rule, linear_attention, rwkv7_rule
from statetrack.modeling.kernels.scans import diagonal_scan
from support.operators import assert_matches, delta_inputs, rwkv7_inputs

SIZES = {"B": 1, "T": 70, "H": 1, "K": 16, "V": 32}
HALF = 1e-2  # fp16 in, out and between the kernels


def check(function, inputs, device, tolerance=HALF):
    wide = ("decay", "initial_state", "x", "state")
    inputs = {name: (x if name in wide else x.half()).to(device) for name, x in inputs.items()}
    assert_matches(partial(function, backend="fla"), partial(function, backend="reference"), inputs, tolerance)


@pytest.mark.parametrize(("n", "decay"), [(1, None), (2, None), (1, "scalar"), (2, "scalar"), (1, "channel")])
def test_delta_rule(device, n, decay):
    inputs = delta_inputs(**SIZES, n=n, decay=decay and f"+{decay}")
    if decay:  # signed, but not zero: a logarithm passes no gradient there
        inputs["decay"] *= torch.randn_like(inputs["decay"]).sign()
    check(delta_rule, inputs, device)


@pytest.mark.parametrize("decay", ["+scalar", "+channel"])
def test_linear_attention(device, decay):
    check(linear_attention, delta_inputs(**SIZES, decay=decay), device)


def test_rwkv7_rule(device):
    check(rwkv7_rule, rwkv7_inputs(**SIZES), device)


def test_diagonal_scan(device):
    inputs = {"x": torch.randn(2, 37, 20), "decay": 2 * torch.rand(2, 37, 20) - 1, "state": torch.randn(2, 20)}
    check(diagonal_scan, inputs, device, 1e-5)
