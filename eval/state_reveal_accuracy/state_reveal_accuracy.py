"""State reveal accuracy. `evaluate.load` copies this file, so it imports nothing from statetrack."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

Z = 1.959964  # for 95%

DESCRIPTION = "How often a model predicts the values that a REPL trace reveals. Nothing else in the trace counts."
INPUTS = """
Args:
    predictions: for each trace, the predicted value at each reveal, as text.
    references: for each trace, the true value at each reveal, as text.
Returns:
    reveal_accuracy: right reveals over all reveals, pooled.
    interval: its 95% interval, with the trace as the unit.
    final_accuracy: the accuracy of each trace's last reveal.
    trace_accuracy: the share of traces with every reveal right.
    reveals, traces: how many were scored.
"""


def count(right: Sequence[bool]) -> Counter[str]:
    """One trace's share of the figures. These are whole numbers, so they add up exactly in any order."""
    hits, reveals = sum(right), len(right)
    return Counter(
        traces=1,
        reveals=reveals,
        hits=hits,
        final_hits=int(right[-1]),
        perfect=int(hits == reveals),
        hits_squared=hits * hits,
        hits_by_reveals=hits * reveals,
        reveals_squared=reveals * reveals,
    )


def figures(total: Counter[str]) -> dict[str, Any]:
    return {
        "reveal_accuracy": total["hits"] / total["reveals"],
        "interval": _interval(total),
        "final_accuracy": total["final_hits"] / total["traces"],
        "trace_accuracy": total["perfect"] / total["traces"],
        "reveals": total["reveals"],
        "traces": total["traces"],
    }


def _interval(total: Counter[str]) -> list[float]:
    """Wilson's interval, for as many independent reveals as would give the variance seen between traces.

    Where no variance can be seen, each trace's reveals are taken to be all right or all wrong together.
    """
    hits, reveals, traces = total["hits"], total["reveals"], total["traces"]
    p = hits / reveals
    spread = (  # Σ (a trace's hits − p · its reveals)², times reveals²
        total["hits_squared"] * reveals**2
        - 2 * total["hits_by_reveals"] * hits * reveals
        + total["reveals_squared"] * hits**2
    )
    n = reveals**2 / total["reveals_squared"]
    if spread:
        variance = spread / reveals**4 * traces / (traces - 1)
        n = max(n, min(p * (1 - p) / variance, reveals))
    centre, half = p + Z**2 / (2 * n), Z * math.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    low, high = ((centre + sign * half) / (1 + Z**2 / n) for sign in (-1, 1))
    return [0.0 if hits == 0 else low, 1.0 if hits == reveals else high]


class StateRevealAccuracy(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        values = datasets.Sequence(datasets.Value("string"))
        return evaluate.MetricInfo(
            description=DESCRIPTION,
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features(predictions=values, references=values),
        )

    def _compute(self, predictions: list[list[str]], references: list[list[str]]) -> dict[str, Any]:
        if not references:
            raise ValueError("there are no traces to score")
        total: Counter[str] = Counter()
        for index, (predicted, true) in enumerate(zip(predictions, references, strict=True)):
            if not true or None in true or len(predicted or ()) != len(true):
                raise ValueError(f"trace {index} needs at least one reveal, and one prediction for each")
            total.update(count([a == b for a, b in zip(predicted, true, strict=True)]))
        return figures(total)
