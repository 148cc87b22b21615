"""Reads one row of a table or a corpus as a trace: a transcript, a word, a conversation, or marked text."""

import functools
import itertools
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...errors import InputError, brief, naming
from ...plurals import counted
from ...storage.formats import CORPUS_FORMAT, check_format
from ..tasks.transcripts.automata import parse_automaton
from ..tasks.transcripts.session import Transcript
from ..tasks.word_problem.words import parse_word
from ..trace import Conversation, Trace, marked_text
from .cells import as_texts, is_missing, list_in, text_in
from .questions import marked_prompt
from .sessions.prompts import COLOUR, PROMPT, numbered, session_lines
from .sessions.transcripts import Contradiction, parse_text
from .sessions.trusted import trusted_trace
from .shapes import INPUT_TARGET, NAME_THEM, TEXT, Reading, Shape, plain_names

logger = logging.getLogger(__name__)
OF_A_WORD = {"problem", "automaton", "format_version"}  # fields that only a word has beside its input and target
WORD_SYMBOLS = re.compile(r"(?:\s*(?:\d+|[-+*()=])(?!\S))*+\s*")  # of the built-in problems

_automaton = functools.lru_cache(maxsize=8)(parse_automaton)


def parse_rows(rows: Iterable[tuple[str, Any]], reading: Reading) -> Iterator[Trace]:
    """Each row, after its source, is the text of a session or a mapping with one of the reading's shapes."""
    return (trace for source, row in rows if (trace := _parse_row(row, source, reading)))


def _parse_row(row: Any, source: str, reading: Reading) -> Trace | None:
    if not isinstance(row, Mapping):
        row = {"text": row}
    fields = dict(zip(plain_names(row), map(_in_python, row.values()), strict=True))
    check_format(source, fields.get("format_version", CORPUS_FORMAT), CORPUS_FORMAT)
    with naming(source):
        reading.refuse_repeats(row, "fields")
        if not (shapes := reading.shapes_of(row)):
            raise InputError(reading.lacking(row))
    # A table with rows of several shapes leaves the others' cells empty.
    shape = max(shapes, key=lambda shape: not is_missing(fields[shape.fields[-1]]))
    has_spans = TEXT in shapes and not is_missing(fields.get("reveal_spans"))
    if shape == TEXT and not has_spans:
        return _session(fields["text"], fields, source, reading.trust_outputs)
    if shape == INPUT_TARGET and not has_spans and _is_word(fields):
        return parse_word(fields["input"], fields["target"], fields.get("problem"), source)
    if "instruction" in shape.fields and not has_spans and is_missing(fields[shape.fields[-1]]):
        logger.warning("Left out %s: it has no answer.", source)  # as a few rows of the public sets have none
        return None

    with naming(source):
        marked = _by_spans(fields) if has_spans else _by_prompt(fields, shape)
    marked.source = source
    if "format_version" in fields and fields.get("task"):  # a row of a corpus that was built for a user's task
        marked.task = str(fields["task"])
        return marked
    return marked if reading.trust_outputs else _as_known_task(marked, fields)


def _in_python(cell: Any) -> Any:
    """A data frame, or a dataset with a format, holds arrays."""
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _is_word(fields: Mapping[str, Any]) -> bool:
    """Whether the input and the target are symbols, and not a question and its answer."""
    cells = [fields["input"], fields["target"]]
    given, wanted = (" ".join(as_texts(cell if isinstance(cell, list) else [cell])) for cell in cells)
    if OF_A_WORD & fields.keys() or WORD_SYMBOLS.fullmatch(given):
        return True
    is_prose = re.search(r"[\n?:]|[.,]\s", given)
    return not is_prose and ("seed" in fields or 1 < len(given.split()) == len(wanted.split()))


def _as_known_task(marked: Trace, fields: Mapping[str, Any]) -> Trace:
    """Returns the transcript if the text is one with just these reveals, and otherwise the marked text."""
    try:
        transcript = _transcript(marked.text, fields, marked.source)
    except Contradiction:
        raise
    except InputError:
        return marked
    return transcript if _have_same_reveals(transcript, marked) else marked


def _have_same_reveals(transcript: Trace, marked: Trace) -> bool:
    """Parsing may have changed line endings and colour codes, and so the offsets."""

    def before_each(trace: Trace) -> list[str]:
        starts = [0, *(reveal.start for reveal in trace.reveals)]
        pieces = (trace.text[start:end] for start, end in itertools.pairwise(starts))
        return ["".join(COLOUR.sub("", piece).replace("\ufeff", "").split()) for piece in pieces]

    if transcript.values != marked.values:
        return False
    if transcript.text == marked.text:
        return [reveal.start for reveal in transcript.reveals] == [reveal.start for reveal in marked.reveals]
    return before_each(transcript) == before_each(marked)


def _session(text: Any, fields: Mapping[str, Any], source: str, trust_outputs: bool) -> Trace:
    if not isinstance(text, str):
        raise InputError(f"{source} holds {type(text).__name__} where a transcript's text should be")
    if text.strip() and not any(PROMPT.match(line) for _, line in numbered(text)):
        raise InputError(f"{source} has no prompt (>>>); other text needs its answers in reveal_spans, or {NAME_THEM}")
    if not trust_outputs:
        return _transcript(text, fields, source)
    if trace := trusted_trace(session_lines(numbered(text), source), source):
        return trace
    raise InputError(f"{source} has no recorded output")


def _transcript(text: str, fields: Mapping[str, Any], source: str) -> Transcript:
    trace = parse_text(text, source)
    automaton = fields.get("automaton")
    if not is_missing(automaton) and trace.named_on:
        try:
            trace.automaton = _automaton(automaton if isinstance(automaton, str) else json.dumps(automaton))
        except InputError as error:
            raise Contradiction(source, 1, str(error)) from None
    return trace


def _by_spans(fields: Mapping[str, Any]) -> Trace:
    text = text_in(fields, "text")
    spans = list_in(fields, "reveal_spans")
    if not all(isinstance(span, list) and len(span) == 2 and all(map(_is_offset, span)) for span in spans):
        raise InputError(f"reveal_spans must be a list of [start, end] in whole numbers, and not {brief(spans)}")
    pairs = [(int(float(start)), int(float(end))) for start, end in spans]
    trace = marked_text(text, pairs, _choices(fields, len(pairs)), _shortcuts(fields, len(pairs)))
    stated = as_texts(list_in(fields, "reveal_values"))
    marked = [text[start:end].strip() for start, end in pairs]
    if stated and stated != marked:
        raise InputError(f"reveal_spans marks {brief(marked)}, but reveal_values is {brief(stated)}")
    return trace


def _by_prompt(fields: Mapping[str, Any], shape: Shape) -> Trace:
    marked = marked_prompt(fields, shape)
    choices = _choices(fields, len(marked.spans))
    trace = marked_text(marked.text, marked.spans, [each or marked.options for each in choices])
    if marked.messages:
        return Conversation(trace.text, trace.reveals, marked.answers, messages=marked.messages)
    return trace


def _choices(fields: Mapping[str, Any], answers: int) -> list[list[str]]:
    """One list serves every answer, unless there is a list for each."""
    choices = list_in(fields, "reveal_choices") or list_in(fields, "choices")
    if not any(isinstance(each, list) for each in choices):
        return [_without_padding(choices)] * answers
    if len(choices) != answers or not all(isinstance(each, list | None) for each in choices):
        raise InputError(
            f"the choices must be one list, or a list for each answer; the row has {counted(answers, 'answer')}"
        )
    return [_without_padding(each or []) for each in choices]


def _without_padding(choices: list[Any]) -> list[str]:
    """A table may fill its lists up to one length, with nulls or empty text."""
    return [text for text in as_texts(each for each in choices if not is_missing(each)) if text]


def _shortcuts(fields: Mapping[str, Any], answers: int) -> list[list[str]]:
    guesses = list_in(fields, "reveal_shortcuts")
    if guesses and (len(guesses) != answers or not all(isinstance(each, list) for each in guesses)):
        raise InputError(f"reveal_shortcuts must have a list for each answer; the row has {counted(answers, 'answer')}")
    return list(map(as_texts, guesses))


def _is_offset(value: object) -> bool:
    """pandas and spreadsheets write 3 as 3.0."""
    return re.fullmatch(r"-?\d{1,15}(\.0*)?", str(value)) is not None
