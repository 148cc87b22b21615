"""A study without training: how each tracker's mass and error develop, at each precision."""

import itertools
import math
import statistics
from dataclasses import field, replace
from typing import Annotated, Any

import torch
from pydantic import Field

from ....dataset_scripts import PfsaSettings, load_automaton, stream_traces
from ....dataset_scripts.tasks.pfsa.generator import SWAP_FIELDS
from ....dataset_scripts.tasks.pfsa.trackers import PRECISIONS, TRACKERS, Reading, best_gains, track
from ....dataset_scripts.tasks.transcripts.session import Transcript
from ....dataset_scripts.trace import Distribution
from ....errors import InputError, check_names
from ....progress import progress
from ....settings.validation import checked, field_names
from ...loop.memory import require_memory

FITTED_ON = 64  # traces: enough that every symbol of an adversarial stream occurs, and gets a gain
COMMAND_BYTES = 20  # the least that a trace holds for each command
DECIDES = {
    "automaton": set(SWAP_FIELDS),
    "adversarial": {"spacing", "random_spacing"},
}
STREAM_FIELDS = [name for name in field_names(PfsaSettings) if name not in ("length", "full_spacing")]
Size = Annotated[int, Field(ge=1, le=10**6)]


@checked()
class DecayStudy:
    """The file of a study whose `kind` is decay."""

    streams: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    """By name, the fields of PfsaSettings."""
    length: Size = 2048
    traces: Size = 8
    full_spacings: list[int] = field(default_factory=list)
    """These spacings of full reveals are also tried, on the streams in `with_full_reveals`."""
    with_full_reveals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_names(self.with_full_reveals, list(self.streams), "one of the streams")
        self.settings()
        commands = self.length * self.traces
        require_memory(f"a stream of {commands:,} commands", commands * COMMAND_BYTES, torch.device("cpu"))

    def settings(self) -> list[tuple[str, PfsaSettings]]:
        each = []
        for name, fields in self.streams.items():
            check_names(fields, STREAM_FIELDS, "a setting of a stream")
            for decisive, others in DECIDES.items():
                if fields.get(decisive, False) is not False and (idle := sorted(fields.keys() & others)):
                    raise InputError(f"{idle[0]} would have no effect in {name}, since {decisive} decides it")
            if "automaton" in fields:
                fields = fields | {"automaton": load_automaton(fields["automaton"])}
            stream = PfsaSettings(length=self.length, **fields)
            spacings = [None, *(self.full_spacings if name in self.with_full_reveals else [])]
            each += [(str(name), replace(stream, full_spacing=spacing)) for spacing in spacings]
        return each


def automata_of(study: DecayStudy) -> dict[str, str]:
    """Returns their checksums by stream, since a file may change under the same name."""
    return {name: settings.automaton.checksum for name, settings in study.settings() if settings.automaton}


def measure_decay(study: DecayStudy) -> dict[str, Any]:
    """Gains are fitted on other traces of the same stream. Errors are against the exact filter in fp64."""
    steps = sorted({round(2 ** (i / 2)) for i in range(int(2 * math.log2(study.length)) + 1)} | {study.length})
    rows = []
    for name, settings in progress(study.settings(), "Study", "stream"):
        traces = _distinct(settings, "test", study.traces)
        gains = best_gains(_distinct(settings, "train", FITTED_ON))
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


def _distinct(settings: PfsaSettings, split: str, count: int) -> list[Transcript]:
    """An adversarial stream has few different traces."""
    traces: Any = itertools.islice(stream_traces(settings, split=split), count)
    return list({each.text: each for each in traces}.values())


def error(reading: Reading, exact: Distribution) -> float:
    """Returns the total variation distance. Having no prediction counts as 1."""
    if reading.probabilities is None:
        return 1.0
    return sum(max(p - reading.probabilities.get(value, 0), 0) for value, p in exact.items())


def _summary(traces: list[Transcript], readings: list[list[Reading]], steps: list[int]) -> dict[str, Any]:
    """Gives, at each step, the mean error since the one before, and the median over traces of the last mass."""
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
