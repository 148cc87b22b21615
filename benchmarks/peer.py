"""The strongest PyTorch path on a CPU, `torch_chunk_gated_delta_rule` of transformers, with our arguments."""

import inspect

import torch
from torch import Tensor
from transformers.models.qwen3_next import modeling_qwen3_next

from statetrack.modeling.kernels.chunked import one_step_a_token

CHUNK_SIZES = (16, 32, 64, 128)
# Unwrapped, so that it cannot hand over to another library's kernel.
chunk_gated_delta_rule = inspect.unwrap(modeling_qwen3_next.torch_chunk_gated_delta_rule)


def delta_product(
    q: Tensor, k: Tensor, v: Tensor, *, beta: Tensor, chunk_size: int, **unused: object
) -> tuple[Tensor, Tensor]:
    """Ungated, from a zero state."""
    n = k.shape[1] // q.shape[1]
    q, _ = one_step_a_token(q, q[..., :1], n)
    output, state = chunk_gated_delta_rule(q, k, v, torch.zeros_like(beta), beta, chunk_size, output_final_state=True)
    return output[:, n - 1 :: n], state
