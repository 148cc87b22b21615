"""Scores any causal LM on traces."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.encoding import Encoded, Encoder
from ..dataset_scripts.presentation import Form, Presented, present
from ..dataset_scripts.traces import Trace
from ..errors import InputError
from .greedy import Greedy, context_length
from .state_reveal_accuracy.state_reveal_accuracy import count, figures

TOKENS_IN_MEMORY = 2**18


@dataclass
class Tally:
    """Whole numbers only, so that the tallies of several processes add up to exactly that of one."""

    totals: Counter[str] = field(default_factory=Counter)
    values_in_play: Counter[int] = field(default_factory=Counter)
    reveals_at: Counter[int] = field(default_factory=Counter)
    hits_at: Counter[int] = field(default_factory=Counter)
    notes: set[str] = field(default_factory=set)
    wrong: list[dict[str, Any]] = field(default_factory=list)

    def add(self, trace: Trace, right: list[bool]) -> None:
        self.totals.update(count(right))
        for reveal, hit in zip(trace.reveals, right, strict=True):
            self.totals["shortcut_hits"] += reveal.last_seen == reveal.value
            self.values_in_play[len(set(map(str, reveal.state)))] += 1
            self.reveals_at[reveal.commands] += 1
            self.hits_at[reveal.commands] += hit

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.totals + other.totals,
            self.values_in_play + other.values_in_play,
            self.reveals_at + other.reveals_at,
            self.hits_at + other.hits_at,
            self.notes | other.notes,
            self.wrong + other.wrong,
        )

    def scores(self) -> dict[str, Any]:
        reveals, skipped = self.totals["reveals"], self.totals["skipped"]
        if not reveals:
            raise InputError(
                "every trace is longer than the model's context" if skipped else "there is no trace to score"
            )
        return figures(self.totals) | {
            "chance": sum(n / reveals / values for values, n in sorted(self.values_in_play.items())),
            "shortcut_accuracy": self.totals["shortcut_hits"] / reveals,
            "skipped": skipped,
            "by_position": [
                {"commands": commands, "reveals": n, "accuracy": self.hits_at[commands] / n}
                for commands, n in sorted(self.reveals_at.items())
            ],
            "notes": sorted(self.notes),
        }


def score(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
) -> dict[str, Any]:
    """The metric's figures, its baselines, and accuracy by position.

    Args:
        raw: score each text as it stands, and not in the form that the model was trained on.
        skip_too_long: count a trace beyond the model's context as `skipped`. Otherwise it is an error.
        show_wrong: list up to this many wrong reveals, as `wrong`.
    """
    with tqdm(traces, desc="Scoring", unit="trace", delay=2, leave=False, disable=None) as progress:
        total = tally(model, tokenizer, progress, raw=raw, skip_too_long=skip_too_long, show_wrong=show_wrong)
    return total.scores() | ({"wrong": total.wrong} if show_wrong else {})


def tally(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
) -> Tally:
    total, greedy, encode = Tally(), Greedy(model, tokenizer), Encoder(tokenizer)
    form, limit = None if raw else trained_on(model), context_length(model)
    vocabulary = model.get_input_embeddings().num_embeddings

    def prepared() -> Iterator[list[tuple[Trace, Presented, Encoded]]]:
        group, tokens = [], 0
        for trace in traces:
            shown = Presented(trace, {}, set()) if raw else present(trace, form)
            encoded = encode(shown.trace)
            del encoded.ids[encoded.spans[-1][1] :]  # nothing after the last value is scored
            where = trace.source or "a trace"
            if max(encoded.ids) >= vocabulary:
                raise InputError(f"{where}: the tokenizer gives ids beyond the model's vocabulary of {vocabulary}")
            if limit and len(encoded.ids) > limit:
                if not skip_too_long:
                    raise InputError(
                        f"{where} has {len(encoded.ids):,} tokens, but the model's context is {limit:,}; "
                        "--skip_too_long counts such traces as skipped"
                    )
                total.totals["skipped"] += 1
                continue
            group.append((trace, shown, encoded))
            if (tokens := tokens + len(encoded.ids)) >= TOKENS_IN_MEMORY:
                yield group
                group, tokens = [], 0
        yield group

    training = model.training
    model.eval()
    try:
        for group in prepared():
            values = [[reveal.value for reveal in shown.trace.reveals] for _, shown, _ in group]
            results = greedy.mistakes([encoded for _, _, encoded in group], values)
            for (trace, shown, _), mistakes in zip(group, results, strict=True):
                total.add(trace, [said is None for said in mistakes])
                total.notes |= shown.notes
                for index, said in enumerate(mistakes):
                    if said is not None and len(total.wrong) < show_wrong:
                        total.wrong.append(_describe(trace, index, shown.original_value.get(said, said)))
    finally:
        model.train(training)
    return total


def trained_on(model: PreTrainedModel) -> Form | None:
    record = getattr(model.config, "trained_on", None)
    try:
        return None if record is None else Form(**record)
    except TypeError:
        raise InputError(f"the model's trained_on is not one that this statetrack reads: {record!r}") from None


def _describe(trace: Trace, index: int, said: str) -> dict[str, Any]:
    reveal = trace.reveals[index]
    return {
        "source": trace.source,
        "line": trace.revealed_on[index] if trace.revealed_on else trace.text.count("\n", 0, reveal.start) + 1,
        "commands": reveal.commands,
        "variable": reveal.name,
        "expected": reveal.value,
        "predicted": said,
    }
