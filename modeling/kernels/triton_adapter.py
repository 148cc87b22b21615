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

from .backends import is_transformed, warn_once
from .chunked import one_step_a_token
from .guards import require_plain_backward

SMALLEST_DECAY = 1e-12  # has a finite logarithm; anything smaller gets no gradient
TILE = 16  # the shortest side of a matrix product in Triton


@functools.cache
def _installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("fla", "triton"))


def _obstacle(device: torch.device) -> str | None:
    """Returns why none of the kernels can run here, if so."""
    if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        return f"needs CUDA tensors, not {device}"
    return None if _installed() else "needs the `gpu` extra of statetrack"


def _chunk_obstacle(backend: str, q: Tensor, v: Tensor) -> str | None:
    """Returns why the chunked kernels cannot take these heads, if so."""
    K, V = q.shape[-1], v.shape[-1]
    if v.dtype not in (torch.float16, torch.bfloat16):
        return f"needs v in float16 or bfloat16, not {v.dtype}"
    if K > 256:
        return f"takes keys of at most 256 channels, not {K}"
    # At some other sizes the forward pass runs, and then the backward pass does not compile.
    if backend == "auto" and (K % TILE or V % TILE):
        return f"is only sure to compile for keys and values of a multiple of {TILE} channels, not {K} and {V}"
    return None


def _choose(backend: str, device: torch.device, obstacle: Callable[[], str | None]) -> bool:
    """Returns whether a call goes to Triton. Only `auto` falls back, and it says so once for each reason."""
    wanted = backend == "fla" or (backend == "auto" and device.type == "cuda")
    if not wanted or is_transformed(backend):
        return False
    reason = _obstacle(device) or obstacle()
    if reason and backend == "fla":
        raise ValueError(f"the fla back end {reason}")
    if reason:
        warn_once(f"The fla back end {reason}, so slower PyTorch code runs.")
    return reason is None


def use_fla(backend: str, q: Tensor, v: Tensor) -> bool:
    """Returns whether a delta rule, or one of its relatives, goes to the chunked kernels."""
    return _choose(backend, q.device, lambda: _chunk_obstacle(backend, q, v))


def use_fla_scan(backend: str, x: Tensor) -> bool:
    """Returns whether a diagonal scan goes to its kernel, which takes fp32 and any number of channels."""
    return x.dtype == torch.float32 and _choose(backend, x.device, lambda: None)


def _first_order(output: Tensor) -> Tensor:
    """Returns a kernel's output, set to refuse the derivatives that the kernel would silently get wrong."""
    if output.requires_grad and not torch.compiler.is_compiling():
        output.register_hook(require_plain_backward)
    return output


def _kernel(module: str, name: str) -> Callable[..., tuple[Tensor, Tensor]]:
    return getattr(importlib.import_module(f"fla.ops.{module}"), name)


def _chunked(
    name: str, v: Tensor, state: Tensor | None, halves: dict[str, Tensor], module: str = "", **others: object
) -> tuple[Tensor, Tensor]:
    """Calls a kernel with `halves` in v's dtype. All goes by keyword: the kernels disagree on the arguments' order."""
    halves = {key: x.to(v.dtype).contiguous() for key, x in halves.items()}
    state = state if state is None else state.float()
    with torch.autocast(v.device.type, enabled=False):
        output, final_state = _kernel(module or name, f"chunk_{name}")(
            v=v.contiguous(), initial_state=state, output_final_state=True, **halves, **others
        )
    return _first_order(output), _first_order(final_state)


def _log(decay: Tensor) -> Tensor:
    return decay.float().clamp(min=SMALLEST_DECAY).log()


def _signs(decay: Tensor) -> Tensor:
    """Returns P_t, the product of the signs up to each token."""
    return 1 - 2 * ((decay < 0).cumsum(1) % 2)


def fla_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, state: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    n = k.shape[1] // q.shape[1]

    def run(name: str, q: Tensor, k: Tensor, **others: Any) -> tuple[Tensor, Tensor]:
        return _chunked(name, v, state, {"q": q, "k": k, "beta": beta}, scale=scale, **others)

    if decay is None:
        return run("delta_rule", q, k) if n == 1 else run("gated_delta_product", q, k, g=None, num_householder=n)

    decay = decay.reshape(*q.shape[:3], -1)
    signs = _signs(decay)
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
    signs = _signs(decay)
    scan = _kernel("hgrn", "fused_recurrent_hgrn")
    states, _ = scan((x * signs).contiguous(), _log(decay.abs()).contiguous(), state.contiguous())
    return _first_order(states) * signs
