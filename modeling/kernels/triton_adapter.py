"""The recurrences on flash-linear-attention's Triton kernels.

They take half precision and the logarithm of a positive decay. Signs are folded into q and k instead: with P_t the
product of the signs up to token t, the recurrence on (P_t q_t, P_t k_t, |decay_t|) has the same outputs, and its
state is P_t S_t.
"""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from typing import Any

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


def use_fla_scan(backend: str, x: Tensor) -> bool:
    """That kernel takes fp32, and any number of channels."""
    return x.dtype == torch.float32 and use_fla(backend, x[..., :0], x[..., :0].half())


def _kernel(module: str, name: str) -> Callable[..., tuple[Tensor, Tensor]]:
    return getattr(importlib.import_module(f"fla.ops.{module}"), name)


def _chunked(
    name: str, v: Tensor, state: Tensor | None, halves: dict[str, Tensor], module: str = "", **others: object
) -> tuple[Tensor, Tensor]:
    """`halves` take v's dtype. All goes by keyword, since the kernels disagree on the order of g and beta."""
    halves = {key: x.to(v.dtype).contiguous() for key, x in halves.items()}
    state = state if state is None else state.float()
    with torch.autocast(v.device.type, enabled=False):
        return _kernel(module or name, f"chunk_{name}")(
            v=v.contiguous(), initial_state=state, output_final_state=True, **halves, **others
        )


def _log(decay: Tensor) -> Tensor:
    return decay.float().clamp(min=SMALLEST_DECAY).log()


def fla_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, state: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    n = k.shape[1] // q.shape[1]

    def run(name: str, q: Tensor, k: Tensor, **others: Any) -> tuple[Tensor, Tensor]:
        return _chunked(name, v, state, {"q": q, "k": k, "beta": beta}, scale=scale, **others)

    if decay is None:
        return run("delta_rule", q, k) if n == 1 else run("gated_delta_product", q, k, g=None, num_householder=n)

    decay = decay.reshape(*q.shape[:3], -1)
    signs = 1 - 2 * ((decay < 0).cumsum(1) % 2)
    q, k = q * signs, k * signs.repeat_interleave(n, dim=1)
    q, size = one_step_a_token(q, decay.abs(), n)
    if decay.shape[-1] == 1:
        output, final_state = run("gated_delta_rule", q, k, g=_log(size).squeeze(-1))
    else:
        output, final_state = run("kda", q, k, g=_log(size))
    return output[:, n - 1 :: n], final_state * signs[:, -1, :, :, None]


def fla_linear_attention(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor, state: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    name = "gla" if decay.ndim == 4 else "simple_gla"
    return _chunked(name, v, state, {"q": q, "k": k * beta.unsqueeze(-1)}, g=_log(decay), scale=scale)


def fla_rwkv7_rule(
    q: Tensor, k: Tensor, v: Tensor, read: Tensor, erase: Tensor, decay: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    halves = {"q": q, "k": k, "a": -read, "b": erase}
    return _chunked("dplr_delta_rule", v, state, halves, "generalized_delta_rule", gk=_log(decay), scale=1.0)


def fla_diagonal_scan(x: Tensor, decay: Tensor, state: Tensor) -> Tensor:
    return _kernel("hgrn", "fused_recurrent_hgrn")(x.contiguous(), _log(decay), state.contiguous())[0]
