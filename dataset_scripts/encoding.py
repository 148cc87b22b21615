"""Turns a trace into token ids, and finds the tokens of each revealed value."""

import bisect
import functools
from dataclasses import dataclass

from transformers import PreTrainedTokenizerBase

from ..errors import InputError, first_line
from .tokenizer import tokenizes_by_line
from .traces import Trace
from .words import Word


@dataclass
class Encoded:
    ids: list[int]
    spans: list[tuple[int, int]]  # for each reveal, its value is ids[start:end]
    labels: list[int] | None = None  # for a word: the token that is due at each span, whatever stands there


class Encoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if not tokenizer.is_fast:
            raise InputError(f"{type(tokenizer).__name__} gives no character offsets, so reveals cannot be located")
        self.tokenizer = tokenizer
        self._by_line = tokenizes_by_line(tokenizer)
        self._start = tokenizer("").input_ids
        self._line = functools.lru_cache(maxsize=65_536)(functools.partial(self._tokenize, special=False))

    def __call__(self, trace: Trace) -> Encoded:
        if isinstance(trace, Word):
            return self.word(trace)
        return self.by_line(trace) if self._by_line else self.whole(trace)

    def word(self, word: Word) -> Encoded:
        """A target is the prediction after its symbol, so the last one needs a filler to stand at."""
        ids = [*self._start, *map(self._symbol, word.inputs), 0]
        spans = [(start, start + 1) for start in range(len(ids) - len(word.reveals), len(ids))]
        return Encoded(ids, spans, [self._symbol(reveal.value) for reveal in word.reveals])

    def _symbol(self, symbol: str) -> int:
        if symbol not in self._vocabulary:
            raise InputError(f"a word problem needs one token for each symbol, and this model has none for {symbol!r}")
        return self._vocabulary[symbol]

    @functools.cached_property
    def _vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    def whole(self, trace: Trace) -> Encoded:
        """For any tokenizer."""
        ids, starts, ends = self._tokenize(trace.text, special=True)
        return Encoded(ids, [_overlap(starts, ends, reveal.start, reveal.end) for reveal in trace.reveals])

    def by_line(self, trace: Trace) -> Encoded:
        """The same result several times faster, and in less memory: a corpus has few distinct lines."""
        ids, spans, position = list(self._start), [], 0
        reveals = iter(trace.reveals)
        reveal = next(reveals, None)
        for line in trace.text.splitlines(keepends=True):
            line_ids, starts, ends = self._line(line)
            if reveal and reveal.start < position + len(line):
                first, last = _overlap(starts, ends, reveal.start - position, reveal.end - position)
                spans.append((len(ids) + first, len(ids) + last))
                reveal = next(reveals, None)
            ids += line_ids
            position += len(line)
        return Encoded(ids, spans)

    def lone_token(self, line: str, start: int, end: int, value: str) -> tuple[tuple[int, ...], int] | None:
        """With `value` in the place of line[start:end]: the tokens before it and its own. None if it has several."""
        ids, starts, ends = self._line(line[:start] + value + line[end:])
        first, last = _overlap(starts, ends, start, start + len(value))
        return (tuple(ids[:first]), ids[first]) if last == first + 1 else None

    def _tokenize(self, text: str, special: bool) -> tuple[list[int], list[int], list[int]]:
        try:
            encoded = self.tokenizer(text, add_special_tokens=special, return_offsets_mapping=True, verbose=False)
        except Exception as error:  # tokenizers raises no narrower kind
            raise InputError(f"the model's tokenizer cannot read a transcript: {first_line(error)}") from None
        ids, offsets = encoded.input_ids, encoded.offset_mapping
        while offsets and offsets[-1] == (0, 0):  # an end-of-text token: the trace is not a finished document
            del ids[-1], offsets[-1]
        return ids, [start for start, _ in offsets], [end for _, end in offsets]


def _overlap(starts: list[int], ends: list[int], start: int, end: int) -> tuple[int, int]:
    """The tokens that share a character with text[start:end]. The first may begin with the space before it."""
    return bisect.bisect_right(ends, start), bisect.bisect_left(starts, end)
