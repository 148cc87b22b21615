"""What `statetrack inspect` measures."""

import functools
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.automata import Automaton
from ...dataset_scripts.draws import pick, require_whole, uniform_for
from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.generator import Settings, TraceSettings, evenly_spaced, generate_trace, stream_traces
from ...dataset_scripts.pfsa import PfsaSettings
from ...dataset_scripts.presentation import automaton_key, present, settings_like
from ...dataset_scripts.statements import NAMES, Command, Print
from ...dataset_scripts.traces import Trace, render
from ...errors import InputError, NotFinite
from ...files import require_absent, write_json, write_text
from ..greedy import Greedy, Question, is_recurrent
from ..scoring import evaluating, score, tally, trained_on
from ..tallies import BELIEF_FIGURES
from .keys import SwapLine, key_geometry
from .page import render_page
from .probes import Head, ablated, delta_steps, heads, state_norms

SPLIT = "inspect"
SHOWN_TOKENS = 2000
LENGTHS, ATTENTION_LENGTHS = (8, 32, 128, 512, 2048), (8, 32, 128)
FIGURES = ("reveal_accuracy", "interval", "chance", "shortcut_accuracy", "traces", *BELIEF_FIGURES)
SWAPS_IN_A_TRACE, KEYS_FOR_EACH_PAIR = 16, 8


def inspect_model(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    output_file: str | os.PathLike,
    trace: Trace | None = None,
    *,
    lengths: Sequence[int] = (),
    ablation_length: int = 32,
    traces: int = 100,
    automaton: Automaton | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes one HTML page, and its figures beside it as JSON. Returns those. A part that does not apply is empty.

    Args:
        trace: the one to show; by default, a generated one.
        lengths: of the blind traces for accuracy and state norm.
        ablation_length: of those on which heads are removed.
        traces: how many for each accuracy.
        automaton: the one that the model was trained on, if any.
    """
    page = Path(output_file)
    require_absent(page, ".html", overwrite)
    if (beside := page.with_suffix(".json")).is_file() and not beside.read_bytes().startswith(b'{\n  "inspected":'):
        raise InputError(f"the figures would go in {beside}, which is no inspection; choose another name for the page")
    require_absent(beside, ".json", overwrite)
    require_whole("traces", traces, 1, 10**6)
    inspector = Inspector(model, tokenizer, traces, automaton)
    recurrent = is_recurrent(model)
    tested = [
        inspector.of_length(length) for length in sorted(set(lengths or (LENGTHS if recurrent else ATTENTION_LENGTHS)))
    ]
    with evaluating(model):
        findings = {
            "inspected": model.name_or_path,
            "model_type": model.config.model_type,
            "blind": not isinstance(inspector.settings, PfsaSettings),
            "trace": inspector.shown(trace),
            "ablation": inspector.ablation(inspector.of_length(ablation_length)),
            "keys": inspector.keys(),
            "by_length": [row for each in _progress(tested, "Lengths") if (row := inspector.at_length(each))],
        }
    html = render_page(findings)
    write_json(beside, findings)
    write_text(page, html)
    return findings


def _progress(items: Sequence[Any], title: str) -> Iterable[Any]:
    return tqdm(items, desc=title, delay=2, leave=False, disable=None)


class Inspector:
    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, count: int, automaton: Automaton | None
    ) -> None:
        self.model, self.tokenizer, self.count = model, tokenizer, count
        self.form, self.encode = trained_on(model), Encoder(tokenizer)
        if self.form and self.form.automaton != automaton_key(automaton):
            raise InputError("--automaton must name the automaton that the model was trained on, if any, and no other")
        self.settings = settings_like(self.form, automaton) if self.form else TraceSettings()

    def of_length(self, length: int) -> Settings:
        """Blind, unless the traces are probabilistic: without reveals, even the exact belief soon falls to chance."""
        spacing = 1 if isinstance(self.settings, PfsaSettings) else None
        return replace(evenly_spaced(self.settings), length=length, spacing=spacing)

    def _ids(self, trace: Trace) -> list[int]:
        return self.encode(present(trace, self.form).trace).ids

    def _scores(self, settings: Settings) -> dict[str, Any] | None:
        """None beyond the model's context."""
        traces = itertools.islice(stream_traces(settings, split=SPLIT), self.count)
        total = tally(self.model, self.tokenizer, traces, skip_too_long=True)
        return {name: x for name, x in total.scores().items() if name in FIGURES} if total.totals["reveals"] else None

    def shown(self, trace: Trace | None) -> dict[str, Any]:
        """As the model saw it."""
        spacing = 4 if isinstance(self.settings, TraceSettings) else 1
        trace = trace or generate_trace(replace(self.settings, length=12, spacing=spacing), split=SPLIT)
        notes = score(self.model, self.tokenizer, [trace])["notes"]
        shown = present(trace, self.form).trace
        encoded = self.encode(shown)
        scored = replace(encoded, ids=encoded.ids[: encoded.spans[-1][1]])
        ((mistakes, _),) = Greedy(self.model, self.tokenizer).answers([Question(scored, shown.values, None)])
        aligned = bool(encoded.labels)  # a word's target stands at the symbol before its span
        ids = encoded.ids[: min(SHOWN_TOKENS, len(encoded.ids) - aligned)]
        return {
            "source": trace.source,
            "notes": notes,
            "tokens": [text + " " * aligned for text in _token_texts(self.tokenizer, ids)],
            "tokens_left_out": len(encoded.ids) - aligned - len(ids),
            "reveals": [
                {"start": start - aligned, "end": end - aligned, "expected": value, "right": said is None}
                | {"predicted": value if said is None else said}
                for (start, end), value, said in zip(encoded.spans, shown.values, mistakes, strict=True)
            ],
            "heads": [
                head._asdict() | {"beta": _listed(steps.beta), "write": _listed(steps.write)}
                for head, steps in delta_steps(self.model, ids).items()
            ],
        }

    def ablation(self, settings: Settings) -> dict[str, Any] | None:
        """Accuracy without each head, and with it as the only head of its layer."""
        every = heads(self.model)
        if not every or not (whole := self._scores(settings)):
            return None

        @functools.cache
        def accuracy(*removed: Head) -> float:
            with ablated(self.model, removed):
                return ((self._scores(settings) if removed else None) or whole)["reveal_accuracy"]

        rows = []
        for head in _progress(every, "Ablating"):
            others = [other for other in every if other.layer == head.layer and other != head]
            rows.append(head._asdict() | {"without": accuracy(head), "alone": accuracy(*others)})
        return {"length": settings.length, "heads": rows} | whole

    def keys(self) -> list[dict[str, Any]]:
        """From many short traces, since a deep layer's keys may drift in a long one."""
        if self.form and (self.form.problem or self.form.automaton):
            return []
        variables = self.form.variables if self.form else TraceSettings.variables
        pairs, lines = list(itertools.permutations(NAMES[:variables], 2)), defaultdict(list)
        for index in range(KEYS_FOR_EACH_PAIR * len(pairs) // SWAPS_IN_A_TRACE):
            uniform = uniform_for(0, SPLIT, index)
            drawn = [pick(pairs, uniform) for _ in range(SWAPS_IN_A_TRACE)]
            set_up = generate_trace(self.of_length(0), split=SPLIT, index=index).statements[:variables]
            ids = self._ids(render([*set_up, *(Command(pair, pair[::-1]) for pair in drawn), Print(NAMES[0])]))
            ends = [at for at, text in enumerate(_token_texts(self.tokenizer, ids), start=1) if text.endswith("\n")]
            spans = list(itertools.pairwise(ends))[-2 - len(drawn) : -2]  # the reveal takes two lines
            if len(spans) < len(drawn) or len({end - start for start, end in spans}) > 1:
                return []  # this tokenizer's lines do not line up
            for head, steps in delta_steps(self.model, ids).items():
                for pair, (start, end) in zip(drawn, spans, strict=True):
                    lines[head].append(SwapLine("".join(sorted(pair)), steps.beta[start:end], steps.keys[start:end]))
        acting = {head: each for head, each in lines.items() if any(line.beta.any() for line in each)}
        return [head._asdict() | key_geometry(each) for head, each in acting.items()]

    def at_length(self, settings: Settings) -> dict[str, Any] | None:
        """The norms are those of one trace. A norm that has overflowed is None."""
        try:
            scores = self._scores(settings)
        except NotFinite as error:
            raise NotFinite(f"at length {settings.length}, {error}; choose shorter --lengths") from None
        norms = state_norms(self.model, self._ids(generate_trace(settings, split=SPLIT))) if scores else {}
        rows = [head._asdict() | {"norm": norm if math.isfinite(norm) else None} for head, norm in norms.items()]
        return scores and {"length": settings.length, "state_norms": rows} | scores


def _token_texts(tokenizer: PreTrainedTokenizerBase, ids: list[int]) -> list[str]:
    return [tokenizer.decode([token], clean_up_tokenization_spaces=False) for token in ids]


def _listed(values: torch.Tensor | None) -> list[list[float]] | None:
    return None if values is None else values.double().round(decimals=4).tolist()
