"""State reveal accuracy. `evaluate.load` copies this file, so it imports nothing from statetrack."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import datasets
import evaluate

from .formulas import count, excess, figures, filter_hit

DESCRIPTION = "How often a model predicts the values that a REPL trace reveals. Nothing else in the trace counts."
INPUTS = """
Args:
    predictions: for each trace, the predicted value at each reveal, as text.
    references: for each trace, the true value at each reveal, as text.
    exact_probabilities: optional. For each trace and reveal, a mapping from values to their exact probabilities.
    predicted_probabilities: the same from the model, over its whole vocabulary and not renormalised.
Returns:
    reveal_accuracy: right reveals over all reveals, pooled.
    interval: its 95% interval, with the trace as the unit.
    final_accuracy: the accuracy of each trace's last reveal.
    trace_accuracy: the share of traces with every reveal right.
    reveals, traces: how many were scored.
    filter_accuracy: given exact_probabilities, the accuracy of the exact filter's likeliest value.
    excess_log_loss: given both, the mean KL divergence from the exact distribution to the model's, in nats.
"""
Distributions = Sequence[Sequence[Mapping[str, float]]]


class StateRevealAccuracy(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        values = datasets.Sequence(datasets.Value("string"))
        return evaluate.MetricInfo(
            description=DESCRIPTION,
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features(predictions=values, references=values),
        )

    def _compute(
        self,
        predictions: list[list[str]],
        references: list[list[str]],
        exact_probabilities: Distributions | None = None,
        predicted_probabilities: Distributions | None = None,
    ) -> dict[str, Any]:
        if not references:
            raise ValueError("there are no traces to score")
        total: Counter[str] = Counter()
        for index, (predicted, true) in enumerate(zip(predictions, references, strict=True)):
            if not true or None in true or len(predicted or ()) != len(true):
                raise ValueError(f"trace {index} needs at least one reveal, and one prediction for each")
            total.update(count([a == b for a, b in zip(predicted, true, strict=True)]))
        scores = figures(total)
        if exact_probabilities is not None or predicted_probabilities is not None:
            exact = _flat("exact_probabilities", exact_probabilities, references)
            if any(abs(sum(each.values()) - 1) > 1e-5 for each in exact):
                raise ValueError("exact_probabilities must sum to 1 at each reveal")
            shown = (value for values in references for value in values)
            scores["filter_accuracy"] = statistics.fmean(map(filter_hit, exact, shown))
            if predicted_probabilities is not None:
                model = _flat("predicted_probabilities", predicted_probabilities, references)
                scores["excess_log_loss"] = statistics.fmean(map(excess, exact, map(_log_loss, exact, model)))
        return scores


def _flat(name: str, given: Distributions | None, references: list[list[str]]) -> list[Mapping[str, float]]:
    if given is None or list(map(len, given)) != list(map(len, references)):
        raise ValueError(f"{name} needs one mapping for each reveal of each trace")
    flat = [each for trace in given for each in trace]
    for each in flat:
        if not all(isinstance(value, str) and p >= 0 for value, p in each.items()) or sum(each.values()) > 1 + 1e-5:
            raise ValueError(f"{name} must map values, as text, to probabilities that sum to at most 1, not {each}")
    return flat


def _log_loss(exact: Mapping[str, float], model: Mapping[str, float]) -> float:
    return sum(-p * math.log(model[value]) if model.get(value) else math.inf for value, p in exact.items() if p)
