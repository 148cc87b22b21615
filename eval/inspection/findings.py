"""What `statetrack inspect` measures."""

import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts import Automaton
from ...dataset_scripts.encoding import Encoded, Encoder
from ...dataset_scripts.task import AnySettings, PlannedTest, generate_trace, stream_traces, task_of
from ...dataset_scripts.tasks.built_in import DEFAULT_TASK
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import admitted, rewrite_for
from ...errors import InputError
from ...modeling.checks.soundness import require_sound
from ...progress import progress
from ...settings.validation import require_whole
from ...storage.files import require_absent, write_json, write_text
from ..scoring.adding import add_up
from ..scoring.causality import evaluating, require_causal
from ..scoring.greedy import is_recurrent
from ..scoring.lengths import Tested, score_lengths
from ..scoring.scores import answered, trained_on
from .keys import swap_keys
from .page import render_page
from .probes import Head, ablated, delta_steps, heads, residual, state_norms, token_texts
from .programs import data_flow, programs
from .slots import slot_contents

SPLIT = "inspect"
SHOWN_TOKENS = 2000
SAMPLES = 40  # the traces from which a register's program is read off
SAMPLE_LENGTH = 24
LENGTHS = (8, 32, 128, 512, 2048)
ATTENTION_LENGTHS = (8, 32, 128)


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
        model, tokenizer: any causal LM and its tokenizer.
        output_file: the page, whose name ends in .html.
        trace: the one to show; by default, a generated one.
        lengths: of the blind traces for accuracy and state norm.
        ablation_length: of those on which heads are removed.
        traces: how many for each accuracy.
        automaton: the one that the model was trained on, if any.
        overwrite: replace the page and its JSON if they exist.
    """
    page = Path(output_file)
    require_absent(page, ".html", overwrite)
    if (beside := page.with_suffix(".json")).is_file() and not beside.read_bytes().startswith(b'{\n  "inspected":'):
        raise InputError(f"the figures would go in {beside}, which is no inspection; choose another name for the page")
    require_absent(beside, ".json", overwrite)
    require_whole("traces", traces, 1, 10**6)
    require_sound(model)
    require_causal(model)
    inspector = Inspector(model, tokenizer, traces, automaton)
    findings: dict[str, Any] = {"inspected": model.name_or_path, "model_type": model.config.model_type}
    findings |= {"blind": inspector.blind, "trace": None, "ablation": None, "keys": [], "programs": [], "by_length": []}
    findings["notes"] = []
    with evaluating(model):
        if inspector.settings is None:
            if trace is None:
                raise InputError("the model was trained on stored text, which cannot be generated; give it a TRACE")
            findings["trace"] = inspector.shown(trace)
        else:
            lengths = sorted(set(lengths or (LENGTHS if is_recurrent(model) else ATTENTION_LENGTHS)))
            findings["trace"] = inspector.shown(trace or inspector.example())
            findings["ablation"] = inspector.ablation(inspector.of_length(ablation_length))
            findings["keys"] = swap_keys(model, tokenizer, inspector.of_length(1), inspector.ids)
            findings["programs"] = programs(model, tokenizer, inspector.samples())
            findings |= inspector.by_length(lengths)
    html = render_page(findings)
    write_json(beside, findings)
    write_text(page, html)
    return findings


class Inspector:
    """A model, and the task that it was trained on. It measures each accuracy on `count` generated traces."""

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, count: int, automaton: Automaton | None
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.count = count
        self.trained_on = trained_on(model)
        self.encode = Encoder(tokenizer)
        self.settings = self.trained_on.settings(automaton) if self.trained_on else DEFAULT_TASK.Settings()
        # Without reveals, even the exact belief soon falls to chance.
        self.blind = self.settings is None or not task_of(self.settings).probabilistic

    def of_length(self, length: int) -> AnySettings:
        blind = task_of(self.settings).blind(self.settings, length)
        return blind if self.blind else replace(blind, spacing=1)

    def example(self) -> Trace:
        spacing = min(self.settings.spacing or 4, 4)
        return generate_trace(replace(self.settings, length=12, spacing=spacing), split=SPLIT)

    def samples(self) -> Iterator[Encoded]:
        """Yields traces with dense reveals, in which most lines of the task occur."""
        traces = stream_traces(replace(self.of_length(SAMPLE_LENGTH), spacing=1), split=SPLIT)
        return (self.encode(self._as_shown(trace)) for trace in itertools.islice(traces, SAMPLES))

    def ids(self, trace: Trace) -> list[int]:
        return self.encode(self._as_shown(trace)).ids

    def _as_shown(self, trace: Trace) -> Trace:
        return rewrite_for(admitted(trace, self.trained_on), self.trained_on).trace

    def _tested(self, settings: Sequence[AnySettings], quiet: bool = False) -> Tested:
        plan = [PlannedTest(SPLIT, each) for each in settings]
        return score_lengths(self.model, self.tokenizer, plan, self.count, quiet=quiet)

    def shown(self, trace: Trace) -> dict[str, Any]:
        """Describes the trace as the model saw it."""
        (answer,) = answered(self.model, self.tokenizer, [trace])
        assert answer.reply  # a trace beyond the context is refused
        shown = answer.shown.trace
        encoded = self.encode(shown)
        aligned = bool(encoded.labels)  # a word's target stands at the symbol before its span
        ids = encoded.ids[: min(SHOWN_TOKENS, len(encoded.ids) - aligned)]
        cut = replace(encoded, ids=ids)
        return {
            "source": trace.source,
            "notes": add_up([answer]).scores()["notes"],
            "aligned": aligned,
            "tokens": [text + " " * aligned for text in token_texts(self.tokenizer, ids)],
            "tokens_left_out": len(encoded.ids) - aligned - len(ids),
            "reveals": [
                {"start": start - aligned, "end": end - aligned, "expected": value, "right": said is None}
                | {"predicted": value if said is None else said}
                for (start, end), value, said in zip(encoded.spans, shown.values, answer.reply.mistakes, strict=True)
            ],
            "heads": [
                head._asdict() | {"beta": _listed(steps.beta), "write": _listed(steps.write)}
                for head, steps in delta_steps(self.model, ids).items()
            ],
            "data_flow": data_flow(self.model, cut),
            "slots": slot_contents(self.model, self.tokenizer, cut),
        }

    def ablation(self, settings: AnySettings) -> dict[str, Any] | None:
        """Measures accuracy without each head, and with it as the only head of its layer."""
        every = heads(self.model)
        whole = self._tested([settings], quiet=True).tests if every else []
        if not whole:
            return None

        @functools.cache
        def accuracy(*removed: Head) -> float | None:
            with ablated(self.model, removed):
                tests = self._tested([settings], quiet=True).tests if removed else whole
            return tests[0]["reveal_accuracy"] if tests else None

        rows = []
        for head in progress(every, "Ablating", "head"):
            others = [other for other in every if other.layer == head.layer and other != head]
            rows.append(head._asdict() | {"without": accuracy(head), "alone": accuracy(*others)})
        return {**whole[0], "heads": rows}

    def by_length(self, lengths: Sequence[int]) -> dict[str, Any]:
        tests, left_out, notes = self._tested(list(map(self.of_length, lengths)))
        return {"by_length": [{**test, **self._state_at(test["length"])} for test in tests], "notes": notes + left_out}

    def _state_at(self, length: int) -> dict[str, Any]:
        """Measures the state's norms on one trace. A norm that has overflowed is None."""
        ids = self.ids(generate_trace(self.of_length(length), split=SPLIT))
        norms = state_norms(self.model, ids)
        rows = [head._asdict() | {"norm": norm if math.isfinite(norm) else None} for head, norm in norms.items()]
        left = residual(self.model, ids)
        return {"state_norms": rows} if left is None else {"state_norms": rows, "residual": left}


def _listed(values: torch.Tensor | None) -> list[list[float]] | None:
    return None if values is None else values.double().round(decimals=4).tolist()
