"""Recurrences that approximate the exact filter, with their state held at a chosen precision.

    exact                  b ← T Z b / ‖T Z b‖₁
    joint                  h ← T Z h, normalised only when read. A full reveal is instead the affine step h ← e_s.
    joint_gain             h ← g T Z h, with a fixed gain g for each symbol that a reveal can show
    marginal               H ← P H,  or  H ← (I − e_i e_iᵀ) H (I − e_j e_jᵀ) + e_i e_jᵀ;  read through Sinkhorn scaling
    marginal_renormalised  the same, with Sinkhorn scaling at every step

Each step is computed in fp64 and then rounded once, which is the kindest reading of a precision.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ....errors import InputError, check_names
from ...trace import Distribution, Trace
from ..transcripts.joint import start_joint
from ..transcripts.session import Transcript
from ..transcripts.statements import Assign, Command, Print, UnobservedSwap, start_and_rest
from .sinkhorn import sinkhorn

TRACKERS = ("exact", "joint", "joint_gain", "marginal", "marginal_renormalised")
PRECISIONS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
Gains = dict[tuple[str, str], float]  # by name and value
Store = Callable[[np.ndarray], np.ndarray]


class Reading(NamedTuple):
    """A tracker at one reveal."""

    probabilities: Distribution | None  # before it; None if the state has underflowed or overflowed
    mass: float  # after it: ‖h‖₁, or the smallest row sum of H


def beliefs(trace: Trace, *, tracker: str = "exact", precision: str = "fp64") -> list[dict[str, Any]]:
    """Returns, for each reveal, its `line`, `variable` and `value`, and the `probabilities` of its values beforehand.

    With the defaults these are exact. Any other tracker or precision also gives its `mass`, and has None for the
    probabilities once its state has underflowed or overflowed. `joint_gain` takes the gains that suit this very trace.

    Args:
        trace: a transcript, as `read_traces` or `generate_trace` gives it.
        tracker: exact, joint, joint_gain, marginal or marginal_renormalised.
        precision: of the tracker's state: fp16, bf16, fp32 or fp64.
    """
    if not isinstance(trace, Transcript):
        kind = "a word problem" if trace.aligned else "marked text"
        raise InputError(f"{trace.where} is {kind}, which has no uncertainty")
    entries: list[dict[str, Any]] = [
        {"line": trace.line_of(index), "variable": reveal.name, "value": reveal.value, "probabilities": probabilities}
        for index, (reveal, probabilities) in enumerate(zip(trace.reveals, trace.probabilities, strict=True))
    ]
    if (tracker, precision) != ("exact", "fp64"):
        for entry, (probabilities, mass) in zip(entries, track(trace, tracker, precision), strict=True):
            entry |= {"probabilities": probabilities, "mass": mass if math.isfinite(mass) else None}
    return entries


def track(trace: Transcript, tracker: str, precision: str, gains: Gains | None = None) -> list[Reading]:
    check_names([tracker], TRACKERS, "a tracker")
    check_names([precision], PRECISIONS, "a precision")

    import torch  # NumPy has no bf16

    dtype = getattr(torch, PRECISIONS[precision])

    def store(state: np.ndarray) -> np.ndarray:
        return state if precision == "fp64" else torch.from_numpy(state).to(dtype).double().numpy()

    with np.errstate(all="ignore"):
        if tracker.startswith("marginal"):
            return list(_marginal(trace, store, renormalise=tracker != "marginal"))
        gains = (gains or best_gains([trace])) if tracker == "joint_gain" else {}
        return list(_joint(trace, store, gains, renormalise=tracker == "exact"))


def best_gains(traces: Iterable[Trace]) -> Gains:
    """Returns one over the geometric mean of each symbol's probability, so that log ‖h‖₁ does not drift."""
    surprises = defaultdict(list)
    for trace in traces:
        for reveal, probabilities in zip(trace.reveals, trace.probabilities, strict=True):
            surprises[reveal.name, reveal.value].append(-math.log2(probabilities.get(reveal.value, 2.0**-1023)))
    return {symbol: 2 ** statistics.fmean(each) for symbol, each in surprises.items()}


def _read(values: list[str], weights: np.ndarray) -> Distribution | None:
    total = weights.sum()
    if not 0 < total < math.inf:
        return None
    return {value: p for value, p in zip(values, (weights / total).tolist(), strict=True) if p}


def _joint(trace: Transcript, store: Store, gains: Gains, renormalise: bool) -> Iterator[Reading]:
    joint, rest = start_joint(trace.statements, trace.automaton)
    joint.h = store(joint.h)
    reveals = iter(trace.reveals)
    shown: dict[str, np.ndarray] = {}  # the mask of each reveal since the last command
    for statement in rest:
        if not isinstance(statement, Print):
            joint.run(statement)
            joint.h = store(joint.h)
            shown.clear()
            continue
        value = next(reveals).value
        (values, masks) = joint.masks(statement.name)
        probabilities = _read(values, masks @ joint.h)
        shown[statement.name] = masks[values.index(value)] if value in values else np.zeros_like(joint.h)
        h = joint.h * shown[statement.name] * gains.get((statement.name, value), 1.0)
        if len(shown) == len(joint.names) and (state := np.prod([*shown.values()], axis=0)).sum() == 1:
            h = state
        joint.h = store(h / h.sum() if renormalise else h)
        yield Reading(probabilities, float(joint.h.sum()))


def _marginal(trace: Transcript, store: Store, renormalise: bool) -> Iterator[Reading]:
    start, rest = start_and_rest(trace.statements)
    names = list(start)
    values = list(map(str, start.values()))
    if trace.automaton or len(set(values)) < len(values) or any(isinstance(each, Assign) for each in rest):
        raise InputError(f"{trace.where}: a marginal tracker needs variables with distinct values, and no reset")

    H = np.eye(len(names))  # H[i, j]: variable i holds value j
    masses = []
    before: list[np.ndarray] = []
    for statement in rest:
        if isinstance(statement, Print):
            i, j = names.index(statement.name), values.index(trace.reveals[len(before)].value)
            before.append(H.copy())
            H[i] = H[:, j] = 0
            H[i, j] = 1
            H = store(sinkhorn(H[None])[0] if renormalise else H)
            masses.append(float(H.sum(1).min()))
        else:
            assert isinstance(statement, Command | UnobservedSwap)
            p = 1.0 if isinstance(statement, Command) else statement.probability
            command = statement if isinstance(statement, Command) else statement.command
            targets, sources = ([names.index(name) for name in side] for side in (command.targets, command.sources))
            H[targets] = (1 - p) * H[targets] + p * H[sources]  # P is doubly stochastic, so a scaled H stays scaled
            H = store(H)
    scaled = before if renormalise else sinkhorn(np.array(before))
    for reveal, H, mass in zip(trace.reveals, scaled, masses, strict=True):
        yield Reading(_read(values, H[names.index(reveal.name)]), mass)
