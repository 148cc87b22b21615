"""A study without training: how each tracker's mass and error develop, at each precision."""

import dataclasses
import itertools
import math
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

from tqdm.auto import tqdm

from ...dataset_scripts.automata import load_automaton
from ...dataset_scripts.draws import require_whole
from ...dataset_scripts.filters import Distribution
from ...dataset_scripts.generator import stream_traces
from ...dataset_scripts.pfsa import SWAP_FIELDS, PfsaSettings
from ...dataset_scripts.traces import Trace
from ...dataset_scripts.trackers import PRECISIONS, TRACKERS, Reading, best_gains, track
from ...errors import InputError, check_names

FITTED_ON = 64  # traces: enough that every symbol of an adversarial stream occurs, and gets a gain
DECIDES = {
    "automaton": set(SWAP_FIELDS),
    "adversarial": {"spacing", "random_spacing"},
}
STREAM_FIELDS = [each.name for each in dataclasses.fields(PfsaSettings) if each.name not in ("length", "full_spacing")]


@dataclass(frozen=True)
class DecayStudy:
    """docs/studies.md describes each field."""

    streams: dict[str, dict[str, Any]] = field(default_factory=dict)
    length: int = 2048
    traces: int = 8
    full_spacings: list[int] = field(default_factory=list)
    with_full_reveals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_whole("length", self.length, 1, 10**6)
        require_whole("traces", self.traces, 1, 10**6)
        if not (
            isinstance(self.streams, dict) and self.streams and all(type(x) is dict for x in self.streams.values())
        ):
            raise InputError("streams must give a mapping of settings for each of at least one name")
        if not (isinstance(self.full_spacings, list) and isinstance(self.with_full_reveals, list)):
            raise InputError("full_spacings and with_full_reveals must be lists")
        check_names(self.with_full_reveals, list(self.streams), "one of the streams")
        self.settings()

    def settings(self) -> list[tuple[str, PfsaSettings]]:
        each = []
        for name, fields in self.streams.items():
            check_names(fields, STREAM_FIELDS, "a setting of a stream")
            for decisive, others in DECIDES.items():
                if fields.get(decisive, False) is not False and (idle := sorted(fields.keys() & others)):
                    raise InputError(f"{idle[0]} would have no effect in {name}, since {decisive} decides it")
            automaton: dict[str, Any] = (
                {"automaton": load_automaton(fields["automaton"])} if "automaton" in fields else {}
            )
            stream = PfsaSettings(length=self.length, **fields | automaton)
            spacings = [None, *(self.full_spacings if name in self.with_full_reveals else [])]
            each += [(str(name), replace(stream, full_spacing=spacing)) for spacing in spacings]
        return each


def automata_of(study: DecayStudy) -> dict[str, str]:
    """Their checksums by stream, since a file may change under the same name."""
    return {name: settings.automaton.checksum for name, settings in study.settings() if settings.automaton}


def measure_decay(study: DecayStudy) -> dict[str, Any]:
    """Gains are fitted on other traces of the same stream. Errors are against the exact filter in fp64."""
    steps = sorted({round(2 ** (i / 2)) for i in range(int(2 * math.log2(study.length)) + 1)} | {study.length})
    rows = []
    for name, settings in tqdm(study.settings(), desc="Study", unit="stream", disable=None):
        traces, gains = _distinct(settings, "test", study.traces), best_gains(_distinct(settings, "train", FITTED_ON))
        for tracker, precision in itertools.product(TRACKERS, PRECISIONS):
            if not (settings.automaton and tracker.startswith("marginal")):
                readings = [track(trace, tracker, precision, gains) for trace in traces]
                row = {
                    "stream": name,
                    "full_spacing": settings.full_spacing,
                    "tracker": tracker,
                    "precision": precision,
                }
                rows.append(row | _summary(traces, readings, [] if settings.full_spacing else steps))
    return {"steps": steps, "rows": rows}


def _distinct(settings: PfsaSettings, split: str, count: int) -> list[Trace]:
    """An adversarial stream has few different traces."""
    return list({each.text: each for each in itertools.islice(stream_traces(settings, split=split), count)}.values())


def error(reading: Reading, exact: Distribution) -> float:
    """The total variation distance. Having no prediction counts as 1."""
    if reading.probabilities is None:
        return 1.0
    return sum(max(p - reading.probabilities.get(value, 0), 0) for value, p in exact.items())


def _summary(traces: list[Trace], readings: list[list[Reading]], steps: list[int]) -> dict[str, Any]:
    """At each of the steps: the mean error since the one before, and the median over traces of the last mass."""
    runs = [
        [
            (reveal.commands, error(reading, exact), reading)
            for reveal, exact, reading in zip(trace.reveals, trace.probabilities, each, strict=True)
        ]
        for trace, each in zip(traces, readings, strict=True)
    ]
    errors, masses = [], []
    for after, step in itertools.pairwise([-1, *steps]):
        parts = [part for run in runs if (part := [each for each in run if after < each[0] <= step])]
        errors.append(_rounded(statistics.fmean(each[1] for part in parts for each in part)) if parts else None)
        last = [_log2(part[-1][2].mass) for part in parts]
        masses.append(_rounded(statistics.median_low(last)) if parts else None)
    return {
        "error": _rounded(statistics.fmean(each[1] for run in runs for each in run)),
        "lost_at": [next((at for at, _, reading in run if reading.probabilities is None), None) for run in runs],
        "errors": errors,
        "log2_masses": masses,
    }


def _log2(mass: float) -> float:
    return math.log2(mass) if mass > 0 else -math.inf


def _rounded(number: float) -> float | None:
    return float(f"{number:.4g}") if math.isfinite(number) else None
