"""Whether the true value is the likeliest of those in play, whatever else a model would rather say."""

from typing import NamedTuple

from ...dataset_scripts.encoding import Encoded, Encoder
from ...dataset_scripts.trace import Reveal, Trace
from ...errors import InputError
from .greedy import Question, Reply
from .log_loss import Term


def continuations(trace: Trace, index: int) -> dict[str, str]:
    """Returns each value in play, and the text whose probability stands for it.

    If one value starts another, as 1 does 12, all are followed by the character that ends the true one.
    """
    values, end = list(dict.fromkeys(map(str, trace.choices(index)))), trace.reveals[index].end
    if not values:
        raise InputError(f"{trace.where}, line {trace.line_of(index)}: there are no values in play to choose among")
    nested = not trace.aligned and any(a != b and b.startswith(a) for a in values for b in values)
    return {value: value + (trace.text[end : end + 1] or "\n") * nested for value in values}


class Option(NamedTuple):
    reveal: int
    is_true: bool
    own_question: Question | None  # None if it is one token, whose chance the trace's own pass gives


class Contest:
    """The values in play at each reveal of one trace."""

    def __init__(self, trace: Trace, encoded: Encoded, encode: Encoder) -> None:
        self.options: list[Option] = []
        self.terms: list[Term] = []  # for the trace's own pass, by the number of the option
        for index, reveal in enumerate(trace.reveals):
            texts = continuations(trace, index)
            if tokens := _lone_tokens(trace, index, texts, encoded, encode):
                position = encoded.spans[index][0] - 1
                self.terms += (Term(len(self.options) + at, position, token, 1.0) for at, token in enumerate(tokens))
                self.options += (Option(index, value == reveal.value, None) for value in texts)
            else:
                questions = _questions(trace.text[: reveal.start], list(texts.values()), encode)
                self.options += map(Option, [index] * len(texts), [value == reveal.value for value in texts], questions)

    @property
    def questions(self) -> list[Question]:
        return [option.own_question for option in self.options if option.own_question]

    def won(self, own_pass: Reply, further: list[Reply]) -> list[bool]:
        """Returns, for each reveal, whether the true value is strictly the likeliest."""
        true: dict[int, float] = {}
        others: dict[int, list[float]] = {option.reveal: [] for option in self.options}
        replies = iter(further)
        for number, option in enumerate(self.options):
            loss = (next(replies).log_losses or [])[0] if option.own_question else own_pass.option_losses[number]
            if option.is_true:
                true[option.reveal] = loss
            else:
                others[option.reveal].append(loss)
        return [reveal in true and all(true[reveal] < loss for loss in losses) for reveal, losses in others.items()]


def _lone_tokens(
    trace: Trace, index: int, texts: dict[str, str], encoded: Encoded, encode: Encoder
) -> list[int] | None:
    """Returns each value's token, if each is one and all follow the same tokens."""
    if trace.aligned:
        return list(map(encode.symbol, texts))
    if any(text != value for value, text in texts.items()):
        return None
    return encode.lone_tokens(trace.text, trace.reveals[index], list(texts), encoded.ids[slice(*encoded.spans[index])])


def _questions(before: str, texts: list[str], encode: Encoder) -> list[Question]:
    """Each text gets a pass of its own, and is scored from the first token in which any of them differ."""
    rows = []
    for text in texts:
        reveal = Reveal(len(before), len(before) + len(text), "", text, commands=0)
        encoded = encode(Trace(before + text, [reveal]))
        rows.append(encoded.ids[: encoded.spans[0][1]])
    last = min(map(len, rows)) - 1
    shared = next((at for at in range(1, last) if len({ids[at] for ids in rows}) > 1), last)
    return [
        Question(
            Encoded(ids, [(shared, len(ids))]), [], [Term(0, at - 1, ids[at], 1.0) for at in range(shared, len(ids))]
        )
        for ids in rows
    ]
