"""Sinkhorn scaling: rescales a non-negative matrix's rows and columns until each sums to 1."""

import numpy as np

from ..transcripts.joint import orders

TOLERANCE = 1e-7
MAX_SWEEPS = 2000


def sinkhorn(matrices: np.ndarray) -> np.ndarray:
    """Scales each matrix in [count, n, n]. One whose zeros allow no permutation comes back as NaN."""
    result = np.array([matrix * _in_a_permutation(matrix > 0) for matrix in matrices], dtype=float)
    unsettled = np.arange(len(result))
    for _ in range(MAX_SWEEPS):
        H = result[unsettled]
        H /= H.sum(1, keepdims=True)
        rows = H.sum(2, keepdims=True)
        result[unsettled] = H / rows
        unsettled = unsettled[abs(rows - 1).max((1, 2)) > TOLERANCE]
        if not len(unsettled):
            break
    return result


def _in_a_permutation(positive: np.ndarray) -> np.ndarray:
    """Scaling sends every other entry to zero, but only as 1 / sweeps."""
    rows = np.arange(len(positive))
    columns = orders(len(positive))
    kept = np.zeros_like(positive)
    kept[rows, columns[positive[rows, columns].all(1)]] = True
    return kept
