"""Turns what a model made of each trace into a tally, a list of its mistakes, and lines of predictions."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import Rewritten
from ...records import Wrong
from ..predictions import Predictions
from .questions import Reply
from .tallies import Tally


class Answered(NamedTuple):
    """A trace, the form in which the model got it, and what the model made of it."""

    trace: Trace
    shown: Rewritten
    reply: Reply | None  # None if it is beyond the model's context
    chosen: list[bool] | None = None  # with `choices`: whether each true value was the likeliest in play


def add_up(answers: Iterable[Answered], show_wrong: int = 0, lines: Predictions | None = None) -> Tally:
    total = Tally()
    for trace, shown, reply, chosen in answers:
        if reply is None:
            total.totals["skipped"] += 1
            continue
        total.add(trace, [said is None for said in reply.mistakes], reply.log_losses, chosen)
        total.log_loss += math.fsum(reply.answer_losses)
        total.notes |= shown.notes
        if reply.written:
            total.add_written(trace, reply.outcomes, [each.tokens for each in reply.written])
        if lines:
            lines.add(trace, [_prediction(trace, index, shown, reply, chosen) for index in range(len(trace.reveals))])
        for index, said in enumerate(reply.mistakes):
            if reply.written and said == "":  # there is no answer
                continue
            total.totals["in_play"] += said is None or _is_in_play(said, shown.trace, index, bool(reply.written))
            if said is not None and len(total.wrong) < show_wrong:
                total.wrong.append(wrong_reveal(trace, index, shown, said))
    return total


def _is_in_play(said: str, trace: Trace, index: int, whole: bool) -> bool:
    """Unless it was written freely, a wrong answer is only decoded as far as its first wrong token."""
    values = map(str, trace.choices(index))
    return said in values if whole else bool(said) and any(value.startswith(said) for value in values)


def _prediction(trace: Trace, index: int, shown: Rewritten, reply: Reply, chosen: list[bool] | None) -> dict[str, Any]:
    reveal = trace.reveals[index]
    said = reply.mistakes[index]
    predicted = reveal.value if said is None else shown.original_value(reveal.name, said)
    fields: dict[str, Any] = {"predicted": predicted, "right": said is None}
    if chosen:
        fields["right_by_choice"] = chosen[index]
    if reply.written:
        written = reply.written[index]
        fields |= {"predicted": predicted or None, "outcome": reply.outcomes[index], "tokens": written.tokens}
        fields |= {"reply": written.text, "reasoning": written.reasoning}
    return fields


def wrong_reveal(trace: Trace, index: int, shown: Rewritten, said: str) -> Wrong:
    reveal = trace.reveals[index]
    return Wrong(
        source=trace.source,
        line=trace.line_of(index),
        commands=reveal.commands,
        variable=reveal.name,
        expected=reveal.value,
        predicted=shown.original_value(reveal.name, said),
    )
