"""The native recurrences outside the delta rule. ../scans.py has their definitions.

A weight that tasks share is expanded to one copy for each task. That costs no memory, and autograd adds up the copies.
"""
# ruff: noqa: SIM300  (a capital letter is a size, and no constant)

from torch import Tensor

from .operators import Signature, operator

GROUP = 128  # the channels in one task of selective_scan.cpp


def _is_gru_or_lstm(G: int, N: int, P: int, **_: int) -> bool:
    return (P, G) in ((1, 3 * N), (2, 4 * N))


def _is_an_interpreter(T: int, K: int, N: int, H: int, V: int, **sizes: int) -> bool:
    derived = {"J": K + 1, "L": T + K - 1, "I": (H + 1) * V, "Z": V + K + 1, "S": N + 1}
    return derived.items() <= sizes.items()


BELIEF = Signature({"M": "BTHS", "state": "BHN"}, ["BTHN"], lambda S, N, **_: S == N * N)
CELL = Signature({"from_x": "BTG", "U": "GN", "bias": "G", "state": "BPN"}, ["BTN", "BPN"], _is_gru_or_lstm)
DIAGONAL = Signature({"x": "BTC", "decay": "BTC", "state": "BC"}, ["BTC"])
INTERPRETER = Signature(
    {
        "M": "BTKJ",
        "names": "BLN",
        "picks": "BTHK",
        "u": "BTG",
        "bias": "BTZ",
        "W_in": "BIG",
        "W_out": "BGZ",
        "state": "BSV",
    },
    ["BTG", "BSV"],
    _is_an_interpreter,
)
MATRIX = Signature(
    {"q": "BTHK", "k": "BTHK", "v": "BTHV", "forget": "BTH1", "W": "BHVV", "state": "BHKV"}, ["BTHV", "BHKV"]
)
PD = Signature({"x": "BTC", "decay": "BTC", "scores": "BTNN", "state": "BC"}, ["BTC"], lambda C, N, **_: C == 2 * N)
REGISTER = Signature(
    {"P": "BTNM", "v": "BTV", "read": "BTHN", "state": "BNV"}, ["BTHV", "BNV"], lambda M, N, **_: M == N + 1
)
SELECTIVE = Signature(
    {"x": "BTC", "dt": "BTC", "A": "BNC", "write": "BTGN", "read": "BTGN", "state": "BNC"},
    ["BTC", "BNC"],
    lambda G, C, **_: G == _groups(C),
)

cell_scan = operator("cell_scan", CELL)
diagonal_scan = operator("diagonal_scan", DIAGONAL)
interpreter_scan = operator("interpreter_scan", INTERPRETER, "bool hard")
register_scan = operator("register_scan", REGISTER)
_belief = operator("belief_scan", BELIEF, "float faint")
_matrix = operator("matrix_rnn", MATRIX, "float clip")
_pd = operator("pd_scan", PD)
_selective = operator("selective_scan", SELECTIVE, "bool negative")


def _groups(channels: int) -> int:
    return -(-channels // GROUP)


def selective_scan(
    x: Tensor, dt: Tensor, A: Tensor, write: Tensor, read: Tensor, state: Tensor, negative: bool
) -> tuple[Tensor, Tensor]:
    write, read = (each.unsqueeze(2).expand(-1, -1, _groups(x.shape[2]), -1) for each in (write, read))
    return _selective(x, dt, A.contiguous().expand(x.shape[0], -1, -1), write, read, state, scalar=negative)


def matrix_rnn(
    q: Tensor, k: Tensor, v: Tensor, forget: Tensor, W: Tensor, state: Tensor, clip: float | None
) -> tuple[Tensor, Tensor]:
    return _matrix(q, k, v, forget.unsqueeze(-1), W.expand(q.shape[0], -1, -1, -1), state, scalar=clip or 0.0)


def belief_scan(M: Tensor, state: Tensor, fade_below: float | None) -> Tensor:
    return _belief(M.flatten(-2), state, scalar=fade_below or 0.0)


def pd_scan(x: Tensor, decay: Tensor, scores: Tensor, state: Tensor) -> Tensor:
    return _pd(x.flatten(2), decay.flatten(2), scores, state.flatten(1)).unflatten(2, (2, -1))
