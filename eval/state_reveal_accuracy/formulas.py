"""The metric's figures. `evaluate.load` copies this file too, so it imports nothing from statetrack."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

Z = 1.959964  # for 95%


def count(right: Sequence[bool]) -> Counter[Any]:
    """Returns one trace's share of the figures, as whole numbers that add up exactly in any order."""
    hits = sum(right)
    reveals = len(right)
    counts: Counter[Any] = Counter(
        traces=1,
        reveals=reveals,
        hits=hits,
        final_hits=int(right[-1]),
        perfect=int(hits == reveals),
        hits_squared=hits * hits,
        hits_by_reveals=hits * reveals,
        reveals_squared=reveals * reveals,
    )
    counts[reveals] = 1  # a number as a key counts the traces with so many reveals
    return counts


def filter_hit(exact: Mapping[str, float], value: str) -> float:
    """Whether the likeliest value is the one shown. Values that tie share the credit."""
    best = [each for each, p in exact.items() if math.isclose(p, max(exact.values()), rel_tol=1e-9)]
    return (value in best) / len(best)


def excess(exact: Mapping[str, float], log_loss: float) -> float:
    """Returns the KL divergence: the expected log-loss less the entropy, which only rounding takes below zero."""
    return max(log_loss + sum(p * math.log(p) for p in exact.values() if p), 0.0)


def figures(total: Counter[Any]) -> dict[str, Any]:
    return {
        "reveal_accuracy": total["hits"] / total["reveals"],
        "interval": _interval(total),
        "final_accuracy": total["final_hits"] / total["traces"],
        "trace_accuracy": total["perfect"] / total["traces"],
        "reveals": total["reveals"],
        "traces": total["traces"],
    }


def _interval(total: Counter[Any]) -> list[float]:
    """Returns Wilson's interval, for as many independent reveals as would give the variance seen between traces.

    Where no variance can be seen, each trace's reveals are taken to be all right or all wrong together. A rare kind
    of trace may be missing from the sample, and so from that variance. The interval therefore also allows for the
    largest share of traces, all wrong or all right, that one sample in twenty would miss. Such
    traces may well be long ones, so the sample counts as no more traces than its longest would make up.
    """
    hits = total["hits"]
    reveals = total["reveals"]
    traces = total["traces"]
    p = hits / reveals
    spread = (  # Σ (a trace's hits − p · its reveals)², times reveals²
        total["hits_squared"] * reveals**2
        - 2 * total["hits_by_reveals"] * hits * reveals
        + total["reveals_squared"] * hits**2
    )
    fewest = reveals / max(size for size in total if isinstance(size, int))
    low, high = widest = _wilson(p, fewest)
    if spread:
        variance = spread / reveals**4 * traces / (traces - 1)
        low, high = _wilson(p, max(fewest, min(p * (1 - p) / variance, reveals)))
        unseen = 1 - 0.05 ** (1 / fewest)
        low = max(min(low, p * (1 - unseen)), widest[0])
        high = min(max(high, p + (1 - p) * unseen), widest[1])
    return [0.0 if hits == 0 else low, 1.0 if hits == reveals else high]


def _wilson(p: float, n: float) -> tuple[float, float]:
    centre = p + Z**2 / (2 * n)
    half = Z * math.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    return (centre - half) / (1 + Z**2 / n), (centre + half) / (1 + Z**2 / n)
