"""The recurrences that run on the delta rule's kernels."""

from functools import partial

import pytest
import torch

from statetrack.modeling.kernels.delta import linear_attention, rwkv7_rule
from support.operators import assert_matches, delta_inputs, fla_naive, rwkv7_inputs


def fla_linear(q, k, v, beta, decay, initial_state):
    name = "gla" if decay.ndim == 4 else "simple_gla"
    naive = fla_naive(name, f"naive_recurrent_{name}")
    return naive(
        q, k * beta.unsqueeze(-1), v, decay.log(), initial_state=initial_state.float(), output_final_state=True
    )


def fla_dplr(q, k, v, read, erase, decay, initial_state):
    heads_first = (x.float().transpose(1, 2) for x in (q * q.shape[-1] ** 0.5, k, v, -read, erase, decay.log()))
    output, state = fla_naive("generalized_delta_rule/dplr", "dplr_recurrence")(*heads_first, initial_state.float())
    return output.transpose(1, 2), state


@pytest.mark.parametrize("backend", ["native", "torch", "reference"])
@pytest.mark.parametrize("decay", ["+scalar", "+channel"])
def test_linear_attention_matches_flash_linear_attention(instruction_set, backend, decay):
    assert_matches(partial(linear_attention, backend=backend), fla_linear, delta_inputs(decay=decay))


@pytest.mark.parametrize("backend", ["native", "torch", "reference"])
def test_rwkv7_matches_flash_linear_attention(instruction_set, backend):
    assert_matches(partial(rwkv7_rule, backend=backend), fla_dplr, rwkv7_inputs())


def test_opcheck_with_a_key_for_reading():
    inputs = delta_inputs(T=5, decay="channel")
    tensors = [x.reshape(*x.shape[:3], -1).requires_grad_() for x in (*inputs.values(), torch.randn_like(inputs["k"]))]
    torch.library.opcheck(torch.ops.statetrack.delta_rule.default, (*tensors, 0.3))
    with pytest.raises(ValueError, match="read has shape"):
        torch.ops.statetrack.delta_rule(*tensors[:-1], tensors[-1][:1], 0.3)
