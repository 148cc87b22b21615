"""The delta rule on flash-linear-attention's Triton kernels.

They take half precision and the logarithm of a positive decay. Signs are folded into q and k instead: with P_t the
product of the signs up to token t, the recurrence on (P_t q_t, P_t k_t, |decay_t|) has the same outputs, and its
state is P_t S_t.
"""

import functools
import importlib
import importlib.util
import os

import torch
from torch import Tensor

from .chunked import one_step_a_token

SMALLEST_DECAY = 1e-12  # has a finite logarithm; anything smaller gets no gradient


@functools.cache
def _installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("fla", "triton"))


def _obstacle(q: Tensor, v: Tensor) -> str | None:
    if not q.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        return f"needs CUDA tensors, not {q.device}"
    if v.dtype not in (torch.float16, torch.bfloat16):
        return f"needs v in float16 or bfloat16, not {v.dtype}"
    if q.shape[-1] > 256:
        return f"takes keys of at most 256 channels, not {q.shape[-1]}"
    return None if _installed() else "needs the `gpu` extra of statetrack"


def use_fla(backend: str, q: Tensor, v: Tensor) -> bool:
    if backend == "fla" and (obstacle := _obstacle(q, v)):
        raise ValueError(f"the fla back end {obstacle}")
    return backend == "fla" or (backend == "auto" and q.is_cuda and not _obstacle(q, v))


def fla_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, state: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    n = k.shape[1] // q.shape[1]

    def run(module: str, q: Tensor, k: Tensor, **extra: object) -> tuple[Tensor, Tensor]:
        kernel = getattr(importlib.import_module(f"fla.ops.{module}"), f"chunk_{module}")
        # By keyword, since the kernels disagree on the order of g and beta.
        return kernel(
            q=q.to(v.dtype), k=k.to(v.dtype), v=v, beta=beta.to(v.dtype), scale=scale,
            initial_state=state if state is None else state.float(), output_final_state=True, **extra,
        )  # fmt: skip

    if decay is None:
        return run("delta_rule", q, k) if n == 1 else run("gated_delta_product", q, k, g=None, num_householder=n)

    decay = decay.reshape(*q.shape[:3], -1).float()
    signs = 1 - 2 * ((decay < 0).cumsum(1) % 2)
    q, k = q * signs, k * signs.repeat_interleave(n, dim=1)
    q, size = one_step_a_token(q, decay.abs().clamp(min=SMALLEST_DECAY), n)
    if decay.shape[-1] == 1:
        output, final_state = run("gated_delta_rule", q, k, g=size.log().squeeze(-1))
    else:
        output, final_state = run("kda", q, k, g=size.log())
    return output[:, n - 1 :: n], final_state * signs[:, -1, :, :, None]
