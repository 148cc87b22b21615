"""Reads any Python session as it stands, and trusts its recorded outputs as the answers. Nothing is run."""

import itertools
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...trace import Place, Trace, marked_text
from .prompts import FENCE, OUTPUT_PROMPT, Line

logger = logging.getLogger(__name__)
BLANK = "<BLANKLINE>"  # how a doctest writes an empty line of output
SILENT = re.compile(r"$|#|(import|from)\s|[\w\s,]+=[^=]")  # after such source, a line that starts with # is a comment
EXIT = re.compile(r"(sys\.exit|exit|quit)\(\d*\)")  # what follows is the shell's
PRINTS_EMPTY_LINE = re.compile(r"\\n|print\(\s*\)")
NOT_A_COMMENT = re.compile(r"^[^\S\n]*[^#\s]", re.MULTILINE)


@dataclass
class Output:
    """The lines after a statement, as far as the first empty one."""

    typed: str
    place: Place
    start: int
    end: int
    stop: int = 0  # where the next prompt or fence begins, or the text ends
    may_abbreviate: bool = False  # three dots in it would stand for other text
    marks_empty_lines: bool = False


class _Doubtful(Exception):
    """The recorded output may not be what was printed."""


def trusted_trace(lines: Iterable[Line], source: str) -> Trace | None:
    """Returns a trace with one reveal for each output that is recorded in full, or None if there is none."""
    text, outputs = find_outputs(lines)
    spans = []
    places = []
    for output in outputs:
        try:
            spans.append(_answer(output, text))
            places.append(output.place)
        except _Doubtful as cause:
            logger.warning("%s, line %s: the output is not scored, since %s.", source, output.place, cause)
    if not spans:
        return None
    trace = marked_text(text, spans, itertools.repeat(()))
    trace.source = source
    trace.revealed_on = places
    return trace


def find_outputs(lines: Iterable[Line]) -> tuple[str, list[Output]]:
    """Returns the session's text, and the outputs in it."""
    texts: list[str] = []
    outputs: list[Output] = []
    fences: list[str] = []  # those of Markdown that are open around the session
    size = 0
    typed = ""  # the source whose output may come next; empty once that has ended
    output = None  # the latest, until the next prompt or fence
    dots_typed = False
    for line in lines:
        text = "" if line.text.strip() == BLANK else line.text
        prompt = OUTPUT_PROMPT.match(text)
        fence = FENCE.match(text)
        if line.source is not None:
            typed = "" if EXIT.fullmatch(line.source) else line.source
            dots_typed |= "..." in typed
            output = None
        elif fence and fences and fence[1].startswith(fences[-1]):
            fences.pop()
            typed = ""
            output = None
        elif fence and not typed:
            fences.append(fence[1])
            output = None
        elif not line.text.strip() or (text.lstrip().startswith("#") and SILENT.match(typed) and not output):
            typed = ""
        elif output and typed and not prompt:
            output.end = size + len(text)
            output.marks_empty_lines |= not text
        elif prompt or (typed and text):
            typed = typed or text
            output = Output(typed, line.number, size + (prompt.end() if prompt else 0), size + len(text))
            is_doctest = isinstance(line.number, int) and not prompt  # and not a notebook, or IPython
            output.may_abbreviate = is_doctest and (not dots_typed or "+ELLIPSIS" in typed)
            outputs.append(output)
        texts.append(text + "\n")
        size += len(text) + 1
        if output:
            output.stop = size
    whole = "".join(texts)
    return whole, [output for output in outputs if whole[output.start : output.end].strip()]


def _answer(output: Output, text: str) -> tuple[int, int]:
    """Returns the span of what the statement is known to have printed."""
    if re.search(r"doctest:.*\+SKIP", output.typed):
        raise _Doubtful("doctest skips it")
    start = output.start
    end = _end(output, text)
    if output.may_abbreviate and text[start:end].lstrip().startswith("Traceback") and "..." in text[start:end]:
        start = max(start, text.rfind("\n", start, end))  # as for doctest, only the error counts
    if output.may_abbreviate and "..." in text[start:end]:
        raise _Doubtful("its three dots may stand for other text")
    return start, end


def _end(output: Output, text: str) -> int:
    """What follows an empty line is prose in a doctest, and more of the output in a terminal."""
    rest = text[output.end : output.stop]
    if output.marks_empty_lines or not NOT_A_COMMENT.search(rest):
        return output.end
    last_line = rest.splitlines()[-1].strip()
    runs_on = bool(last_line) and not last_line.endswith(":")  # prose is set off from a prompt, or introduces it
    expected = PRINTS_EMPTY_LINE.search(output.typed)
    if expected and runs_on:
        return output.stop
    if expected or (runs_on and output.stop < len(text) and "(" in output.typed):
        raise _Doubtful(f"it may go on after the empty line; write {BLANK} there if it does")
    return output.end
