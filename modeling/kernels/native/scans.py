"""The native recurrences outside the delta rule. ../scans.py and ../pd.py have their definitions.

A weight that tasks share is expanded to one copy for each task. That costs no memory, and autograd adds up the copies.
"""

from torch import Tensor

from ..shapes import expect_shape
from .operators import Shape, expect_axes, operator

GROUP = 128  # the channels in one task of selective_scan.cpp


def _diagonal_shapes(x: Tensor, decay: Tensor, state: Tensor) -> list[Shape]:
    expect_axes("x", x, 3)
    expect_shape("decay", decay, x.shape)
    expect_shape("state", state, (x.shape[0], x.shape[2]))
    return [x.shape]


def _selective_shapes(x: Tensor, dt: Tensor, A: Tensor, write: Tensor, read: Tensor, state: Tensor) -> list[Shape]:
    expect_axes("x", x, 3)
    expect_axes("A", A, 3)
    (B, T, C), N = x.shape, A.shape[1]
    expect_shape("dt", dt, x.shape)
    expect_shape("A", A, (B, N, C))
    expect_shape("write", write, (B, T, -(-C // GROUP), N))
    expect_shape("read", read, write.shape)
    expect_shape("state", state, A.shape)
    return [x.shape, state.shape]


def _matrix_shapes(q: Tensor, k: Tensor, v: Tensor, forget: Tensor, W: Tensor, state: Tensor) -> list[Shape]:
    expect_axes("q", q, 4)
    expect_axes("v", v, 4)
    (B, T, H, K), V = q.shape, v.shape[3]
    expect_shape("k", k, q.shape)
    expect_shape("v", v, (B, T, H, V))
    expect_shape("forget", forget, (B, T, H, 1))
    expect_shape("W", W, (B, H, V, V))
    expect_shape("state", state, (B, H, K, V))
    return [v.shape, state.shape]


def _belief_shapes(M: Tensor, state: Tensor) -> list[Shape]:
    expect_axes("M", M, 4)
    expect_axes("state", state, 3)
    (B, T, H, _), N = M.shape, state.shape[2]
    expect_shape("M", M, (B, T, H, N * N))
    expect_shape("state", state, (B, H, N))
    return [(B, T, H, N)]


def _pd_shapes(x: Tensor, decay: Tensor, scores: Tensor, state: Tensor) -> list[Shape]:
    expect_axes("scores", scores, 4)
    B, T, N, _ = scores.shape
    expect_shape("scores", scores, (B, T, N, N))
    expect_shape("x", x, (B, T, 2 * N))
    expect_shape("decay", decay, x.shape)
    expect_shape("state", state, (B, 2 * N))
    return [x.shape]


def _register_shapes(P: Tensor, v: Tensor, read: Tensor, state: Tensor) -> list[Shape]:
    expect_axes("v", v, 3)
    expect_axes("read", read, 4)
    (B, T, V), (H, N) = v.shape, read.shape[2:]
    expect_shape("P", P, (B, T, N, N + 1))
    expect_shape("read", read, (B, T, H, N))
    expect_shape("state", state, (B, N, V))
    return [(B, T, H, V), state.shape]


_belief = operator("belief_scan", "Tensor M, Tensor state, float faint", _belief_shapes)
_diagonal = operator("diagonal_scan", "Tensor x, Tensor decay, Tensor state, float unused", _diagonal_shapes)
_pd = operator("pd_scan", "Tensor x, Tensor decay, Tensor scores, Tensor state, float unused", _pd_shapes)
_register = operator(
    "register_scan", "Tensor P, Tensor v, Tensor read, Tensor state, float unused", _register_shapes, outputs=2
)
_selective = operator(
    "selective_scan",
    "Tensor x, Tensor dt, Tensor A, Tensor write, Tensor read, Tensor state, bool negative",
    _selective_shapes,
    outputs=2,
)
_matrix = operator(
    "matrix_rnn",
    "Tensor q, Tensor k, Tensor v, Tensor forget, Tensor W, Tensor state, float clip",
    _matrix_shapes,
    outputs=2,
)


def diagonal_scan(x: Tensor, decay: Tensor, state: Tensor) -> Tensor:
    return _diagonal(x, decay, state, 0.0)


def selective_scan(
    x: Tensor, dt: Tensor, A: Tensor, write: Tensor, read: Tensor, state: Tensor, negative: bool
) -> tuple[Tensor, Tensor]:
    write, read = (each.unsqueeze(2).expand(-1, -1, -(-x.shape[2] // GROUP), -1) for each in (write, read))
    return _selective(x, dt, A.contiguous().expand(x.shape[0], -1, -1), write, read, state, negative)


def matrix_rnn(
    q: Tensor, k: Tensor, v: Tensor, forget: Tensor, W: Tensor, state: Tensor, clip: float | None
) -> tuple[Tensor, Tensor]:
    return _matrix(q, k, v, forget.unsqueeze(-1), W.expand(q.shape[0], -1, -1, -1), state, clip or 0.0)


def belief_scan(M: Tensor, state: Tensor, fade_below: float | None) -> Tensor:
    return _belief(M.flatten(-2), state, fade_below or 0.0)


def pd_scan(x: Tensor, decay: Tensor, scores: Tensor, state: Tensor) -> Tensor:
    return _pd(x.flatten(2), decay.flatten(2), scores, state.flatten(1), 0.0).unflatten(2, (2, -1))


def register_scan(P: Tensor, v: Tensor, read: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    return _register(P, v, read, state, 0.0)
