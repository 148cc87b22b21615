"""Reads one row of a table or a corpus as a trace: a transcript, a word, or marked text."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...errors import InputError, brief, naming
from ...plurals import counted
from ...storage.formats import CORPUS_FORMAT, check_format
from ..tasks.transcripts.automata import parse_automaton
from ..tasks.transcripts.session import Transcript
from ..tasks.word_problem.words import parse_word
from ..trace import Trace, marked_text
from .cells import as_texts, list_in, text_in
from .sessions.prompts import COLOUR, PROMPT, numbered, session_lines
from .sessions.transcripts import Contradiction, parse_text
from .sessions.trusted import trusted_trace

SHAPES = ({"text"}, {"prompt", "completion"}, {"input", "target"})  # a row has at least one of these sets of fields
NEEDED = "named text, or prompt and completion, or input and target"
MARKS = ("reveal_spans", "reveal_values", "reveal_choices", "choices", "reveal_shortcuts")
FIELDS = (*sorted(set().union(*SHAPES)), *MARKS, "automaton", "problem", "task", "format_version")  # others are ignored

_automaton = functools.lru_cache(maxsize=8)(parse_automaton)


def plain_names(fields: Iterable[object]) -> list[str]:
    """Returns the names as FIELDS spells them, whatever their letter case and whatever stands between their words."""
    return [_plain_name(str(name)) for name in fields]


@functools.lru_cache(maxsize=1024)
def _plain_name(name: str) -> str:
    name = name.strip().strip('"').casefold()
    letters = re.sub(r"(?<=[a-z])[\s_.-]+(?=[a-z])", "", name)
    return next((field for field in FIELDS if field.replace("_", "") == letters), name)


def is_row(fields: Iterable[object]) -> bool:
    names = set(plain_names(fields))
    return any(shape <= names for shape in SHAPES)


def refuse_repeats(fields: Iterable[object], kind: str) -> None:
    names = plain_names(fields)
    if repeated := next((name for name in FIELDS if names.count(name) > 1), None):
        raise InputError(f"two {kind} are named {repeated}")


def parse_row(row: Any, source: str, trust_outputs: bool = False) -> Trace:
    """`row` is a text, or a mapping with the fields of one of the SHAPES."""
    if not isinstance(row, dict):
        return _session(row, {}, source, trust_outputs)
    if not is_row(row):
        raise InputError(f"{source} needs one field {NEEDED}; it has {brief(list(row))}")
    with naming(source):
        refuse_repeats(row, "fields")
    fields = dict(zip(plain_names(row), row.values(), strict=True))
    check_format(source, fields.get("format_version", CORPUS_FORMAT), CORPUS_FORMAT)
    has_spans = "text" in fields and fields.get("reveal_spans") not in (None, "")
    has_pair = {"prompt", "completion"} <= fields.keys()
    if fields.get("text") and fields.get("prompt") in (None, "") and fields.get("completion") in (None, ""):
        has_pair = False  # a table of both kinds of row leaves these cells empty
    if not has_spans and not has_pair:
        if "text" in fields:
            return _session(fields["text"], fields, source, trust_outputs)
        return parse_word(fields["input"], fields["target"], fields.get("problem"), source)

    with naming(source):
        marked = _by_spans(fields) if has_spans else _by_completion(fields)
    marked.source = source
    if "format_version" in fields and fields.get("task"):  # a row of a corpus that was built for a user's task
        marked.task = str(fields["task"])
        return marked
    return marked if trust_outputs else _as_known_task(marked, fields)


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
        raise InputError(f"{source} has no prompt (>>>); text of another kind needs its answers in reveal_spans")
    if not trust_outputs:
        return _transcript(text, fields, source)
    if trace := trusted_trace(session_lines(numbered(text), source), source):
        return trace
    raise InputError(f"{source} has no recorded output")


def _transcript(text: str, fields: Mapping[str, Any], source: str) -> Transcript:
    trace = parse_text(text, source)
    automaton = fields.get("automaton")
    if automaton and trace.named_on:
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


def _by_completion(fields: Mapping[str, Any]) -> Trace:
    prompt = text_in(fields, "prompt")
    completion = text_in(fields, "completion")
    for name, text in (("prompt", prompt), ("completion", completion)):
        if not text.strip():
            raise InputError(f"the {name} is empty")
    return marked_text(prompt + completion, [(len(prompt), len(prompt) + len(completion))], _choices(fields, 1))


def _choices(fields: Mapping[str, Any], answers: int) -> Iterable[list[str]]:
    """One list serves every answer, unless there is a list for each."""
    choices = list_in(fields, "reveal_choices") or list_in(fields, "choices")
    if not any(isinstance(each, list) for each in choices):
        return itertools.repeat(as_texts(choices))
    if len(choices) != answers or not all(isinstance(each, list | None) for each in choices):
        raise InputError(
            f"the choices must be one list, or a list for each answer; the row has {counted(answers, 'answer')}"
        )
    return [as_texts(each or []) for each in choices]


def _shortcuts(fields: Mapping[str, Any], answers: int) -> list[list[str]]:
    guesses = list_in(fields, "reveal_shortcuts")
    if guesses and (len(guesses) != answers or not all(isinstance(each, list) for each in guesses)):
        raise InputError(f"reveal_shortcuts must have a list for each answer; the row has {counted(answers, 'answer')}")
    return list(map(as_texts, guesses))


def _is_offset(value: object) -> bool:
    """pandas and spreadsheets write 3 as 3.0."""
    return re.fullmatch(r"-?\d{1,15}(\.0*)?", str(value)) is not None
