"""What `statetrack inspect` measures."""

import functools
import itertools
import math
import os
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
from ...dataset_scripts.presentation import Form, present, settings_like
from ...dataset_scripts.statements import NAMES, Command, Print
from ...dataset_scripts.traces import Trace, render
from ...errors import InputError, NotFinite
from ...files import require_absent, write_json, write_text
from ..greedy import Greedy, Question
from ..scoring import evaluating, score, tally, trained_on
from .keys import key_geometry
from .page import render_page
from .probes import Head, ablated, delta_steps, heads, mixers, state_norms

SPLIT = "inspect"
SHOWN_TOKENS = 2000
LENGTHS, ATTENTION_LENGTHS = (8, 32, 128, 512, 2048), (8, 32, 128)
FIGURES = ("reveal_accuracy", "interval", "chance", "shortcut_accuracy", "traces")
SWAPS_IN_A_TRACE, KEYS_FOR_EACH_SWAP = 16, 16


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
    require_absent(page.with_suffix(".json"), ".json", overwrite)
    require_whole("traces", traces, 1, 10**6)
    inspector = Inspector(model, tokenizer, traces, automaton)
    recurrent = mixers(model) and "full_attention" not in model.config.layer_types
    tested = [
        inspector.blind(length) for length in sorted(set(lengths or (LENGTHS if recurrent else ATTENTION_LENGTHS)))
    ]
    with evaluating(model):
        findings = {
            "model": model.name_or_path,
            "model_type": model.config.model_type,
            "trace": inspector.shown(trace),
            "ablation": inspector.ablation(inspector.blind(ablation_length)),
            "keys": inspector.keys(),
            "by_length": [row for each in _progress(tested, "Lengths") if (row := inspector.at_length(each))],
        }
    html = render_page(findings)
    write_json(page.with_suffix(".json"), findings)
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
        if self.form and self.form.automaton != (automaton and automaton.in_digits.checksum):
            raise InputError("--automaton must name the automaton that the model was trained on, if any, and no other")
        self.settings = settings_like(self.form, automaton) if self.form else TraceSettings()

    def blind(self, length: int) -> Settings:
        return replace(evenly_spaced(self.settings), length=length, spacing=None)

    def _ids(self, trace: Trace) -> list[int]:
        return self.encode(present(trace, self.form).trace).ids

    def _scores(self, settings: Settings) -> dict[str, Any] | None:
        """None beyond the model's context."""
        traces = itertools.islice(stream_traces(settings, split=SPLIT), self.count)
        total = tally(self.model, self.tokenizer, traces, skip_too_long=True)
        return {name: total.scores()[name] for name in FIGURES} if total.totals["reveals"] else None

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
        form = self.form or Form(TraceSettings.variables, swaps=True, permutations=False, digits=1)
        if form.problem or form.automaton or not delta_steps(self.model, [0]):
            return []
        pairs = list(itertools.permutations(NAMES[: form.variables], 2))
        swaps, lines, parts, before = [], [], [], 0
        for index in range(math.ceil(KEYS_FOR_EACH_SWAP * len(pairs) / 2 / SWAPS_IN_A_TRACE)):
            uniform = uniform_for(0, SPLIT, index)
            drawn = [pick(pairs, uniform) for _ in range(SWAPS_IN_A_TRACE)]
            statements = generate_trace(self.blind(0), split=SPLIT, index=index).statements[: form.variables]
            ids = self._ids(render([*statements, *(Command(pair, pair[::-1]) for pair in drawn), Print(NAMES[0])]))
            texts = _token_texts(self.tokenizer, ids)
            ends = [before + at + 1 for at, text in enumerate(texts) if text.endswith("\n")][-3 - len(drawn) : -2]
            lines += itertools.starmap(range, itertools.pairwise(ends))
            swaps += ["".join(sorted(pair)) for pair in drawn]
            parts.append(delta_steps(self.model, ids))
            before += len(ids)
        if len(lines) != len(swaps) or len(set(map(len, lines))) > 1:  # another tokenizer's lines may not line up
            return []
        joined = {head: each._replace(**_concatenated(parts, head)) for head, each in parts[0].items()}
        return [head._asdict() | key_geometry(each, swaps, torch.tensor(lines)) for head, each in joined.items()]

    def at_length(self, settings: Settings) -> dict[str, Any] | None:
        """The norms are those of one trace. A norm that has overflowed is None."""
        try:
            scores = self._scores(settings)
        except NotFinite as error:
            raise NotFinite(f"at length {settings.length}, {error}; choose shorter --lengths") from None
        norms = state_norms(self.model, self._ids(generate_trace(settings, split=SPLIT))) if scores else {}
        rows = [head._asdict() | {"norm": norm if math.isfinite(norm) else None} for head, norm in norms.items()]
        return scores and {"length": settings.length, "state_norms": rows} | scores


def _concatenated(parts: list[dict[Head, Any]], head: Head) -> dict[str, torch.Tensor]:
    return {name: torch.cat([getattr(part[head], name) for part in parts]) for name in ("beta", "keys")}


def _token_texts(tokenizer: PreTrainedTokenizerBase, ids: list[int]) -> list[str]:
    return [tokenizer.decode([token], clean_up_tokenization_spaces=False) for token in ids]


def _listed(values: torch.Tensor | None) -> list[list[float]] | None:
    return None if values is None else values.double().round(decimals=4).tolist()
