"""Turns a trace into token ids, and finds the tokens of each revealed value."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..errors import InputError, brief, first_line, naming
from .tokenizer import is_our_tokenizer, tokenizes_by_line
from .trace import Trace

WINDOW = 2**16  # characters of one line in a call; the library takes about 500 bytes for each
MAX_AT_ONCE = 2**22  # characters, for any other tokenizer. The library aborts the process if memory runs out
MAX_LINE = 2**24  # characters, for this project's
UNSETTLED = 256  # tokens at a window's end, which may change with the text that follows


@dataclass
class Encoded:
    """A trace as a model takes it."""

    ids: list[int]
    spans: list[tuple[int, int]]  # for each reveal, its value is ids[start:end]
    labels: list[int] | None = None  # if they are aligned: the token that is due at each span, whatever stands there


class Encoder:
    """Encodes traces with one tokenizer, for training and scoring alike. It keeps the tokens of lines that it has seen.

    `whole` is the plain way, and `by_line` the fast one. Calling the encoder takes whichever suits the tokenizer.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if not tokenizer.is_fast:
            raise InputError(f"{type(tokenizer).__name__} gives no character offsets, so reveals cannot be located")
        self.tokenizer = tokenizer
        self._by_line = tokenizes_by_line(tokenizer)
        # A special token's name is text to our tokenizers. Other models need those of their chat templates.
        self._options: dict[str, Any] = {"split_special_tokens": True} if is_our_tokenizer(tokenizer) else {}
        self.start = tokenizer("").input_ids
        self._symbol = functools.cache(self.symbol)
        self._line = functools.lru_cache(maxsize=65_536)(self._tokenize_line)

    def __call__(self, trace: Trace) -> Encoded:
        if trace.aligned:
            return self.aligned(trace.text.split(), trace.values)
        with naming(trace.where):
            encoded = self.by_line(trace) if self._by_line else self.whole(trace)
        for reveal, (start, end) in zip(trace.reveals, encoded.spans, strict=True):
            if not 0 < start < end:
                lacks = "no token" if start >= end else "no token before it"
                raise InputError(f"{trace.where}: the answer {brief(reveal.value)} has {lacks} for this model")
        # A model learns where an answer ends from the token after it.
        if trace.reveals[-1].end == len(trace.text) and self.tokenizer.eos_token_id is not None:
            encoded.ids.append(self.tokenizer.eos_token_id)
        return encoded

    def aligned(self, inputs: Sequence[str], targets: Sequence[str]) -> Encoded:
        """A label is the prediction after its symbol, so the last one needs a filler to stand at."""
        ids = [*self.start, *map(self._symbol, inputs), 0]
        return Encoded(ids, _last_spans(len(ids), len(targets)).copy(), list(map(self._symbol, targets)))

    def symbol(self, symbol: str) -> int:
        if symbol not in self._vocabulary:
            raise InputError(f"a word problem needs one token for each symbol, and this model has none for {symbol!r}")
        return self._vocabulary[symbol]

    @functools.cached_property
    def _vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    def whole(self, trace: Trace) -> Encoded:
        """Encodes the text in one call, which suits any tokenizer."""
        ids, starts, ends = self._tokenize(trace.text, special=True)
        return Encoded(ids, [_overlap(starts, ends, reveal.start, reveal.end) for reveal in trace.reveals])

    def by_line(self, trace: Trace) -> Encoded:
        """Gives the same result several times faster, and in less memory, since a corpus has few distinct lines."""
        ids = list(self.start)
        position = 0
        reveals = trace.reveals
        firsts: list[int] = []
        lasts: list[int] = []
        for line in trace.text.splitlines(keepends=True):
            line_ids, starts, ends = self._line(line)
            line_end = position + len(line)
            if len(lasts) < len(reveals) and reveals[len(lasts)].start < line_end:
                while len(firsts) < len(reveals) and (start := reveals[len(firsts)].start) < line_end:
                    firsts.append(len(ids) + bisect.bisect_right(ends, start - position))
                while len(lasts) < len(reveals) and (end := reveals[len(lasts)].end) <= line_end:
                    lasts.append(len(ids) + bisect.bisect_left(starts, end - position))
            ids += line_ids
            position = line_end
        return Encoded(ids, list(zip(firsts, lasts, strict=True)))

    def prompt(self, trace: Trace) -> str:
        """Returns the text before the first value, less any space that is part of the value's first token."""
        encoded = self(trace)
        prompt = trace.text if trace.aligned else trace.text[: trace.reveals[0].start]
        keeps_space = self.tokenizer.decode(encoded.ids[: encoded.spans[0][0]]).endswith(" ")
        return prompt if keeps_space else prompt.removesuffix(" ")

    def around(self, before: str, value: str, after: str) -> tuple[list[int], list[int], int]:
        """Returns the tokens before the value, its own, and how many characters of `after` the last of those holds."""
        ids, starts, ends = self._line(before + value + after)
        end = len(before) + len(value)
        first, last = _overlap(starts, ends, len(before), end)
        return ids[:first], ids[first:last], max(ends[last - 1] - end, 0) if last else 0

    def _tokenize_line(self, line: str) -> tuple[list[int], list[int], list[int]]:
        """This project's tokenizers read from left to right, so a long line can go on from any token's start."""
        if len(line) > MAX_LINE:
            raise InputError(f"a line has {len(line):,} characters, and the limit is {MAX_LINE:,}")
        ids, starts, ends = self._tokenize(line[:WINDOW] if self._by_line else line, special=False)
        while self._by_line and len(line) > WINDOW and ends[-1] < len(line):
            start = starts[-UNSETTLED]
            settled = bisect.bisect_left(starts, start)
            ids[settled:], more_starts, more_ends = self._tokenize(line[start : start + WINDOW], special=False)
            starts[settled:] = [start + offset for offset in more_starts]
            ends[settled:] = [start + offset for offset in more_ends]
        return ids, starts, ends

    def _tokenize(self, text: str, special: bool) -> tuple[list[int], list[int], list[int]]:
        if len(text) > MAX_AT_ONCE:
            raise InputError(f"the text has {len(text):,} characters, and this tokenizer's limit is {MAX_AT_ONCE:,}")
        try:
            encoded = self.tokenizer(
                text, add_special_tokens=special, return_offsets_mapping=True, verbose=False, **self._options
            )
        except Exception as error:  # tokenizers raises no narrower kind
            raise InputError(f"the model's tokenizer cannot read a transcript: {first_line(error)}") from None
        ids = encoded.input_ids
        offsets = encoded.offset_mapping
        while offsets and offsets[-1] == (0, 0):  # an end-of-text token: the trace is not a finished document
            del ids[-1], offsets[-1]
        return ids, [start for start, _ in offsets], [end for _, end in offsets]


@functools.lru_cache(maxsize=1)  # the words of a batch are alike
def _last_spans(tokens: int, count: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise(range(tokens - count, tokens + 1)))


def _overlap(starts: list[int], ends: list[int], start: int, end: int) -> tuple[int, int]:
    """Finds the tokens that share a character with text[start:end]. The first may begin with the space before it."""
    return bisect.bisect_right(ends, start), bisect.bisect_left(starts, end)
