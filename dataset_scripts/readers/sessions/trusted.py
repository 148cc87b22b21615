"""Reads any Python session as it stands, and trusts its recorded outputs as the answers. Nothing is run."""

import itertools
import re
from collections.abc import Iterable

from ...trace import Place, Trace, marked_text
from .prompts import OUTPUT_PROMPT, Line

BLANK = "<BLANKLINE>"  # how a doctest writes an empty line of output
SILENT = re.compile(r"$|#|(import|from)\s|[\w\s,]+=[^=]")  # after such source, a line that starts with # is a comment


def trusted_trace(lines: Iterable[Line], source: str) -> Trace | None:
    """Returns a trace with one reveal for each output, or None if there is none. An output ends at an empty line."""
    texts: list[str] = []
    spans: list[tuple[int, int]] = []
    places: list[Place] = []
    size = 0
    typed = ""  # the source whose output may come next; empty once that has ended
    continues = False  # whether the line before was output too
    fenced = False  # whether a Markdown fence is open around the session
    for line in lines:
        text = "" if line.text.strip() == BLANK else line.text
        prompt = OUTPUT_PROMPT.match(text)
        if line.source is not None:
            typed = line.source
            continues = False
        elif text.lstrip().startswith("```") and (fenced or not (typed or continues)):
            typed = ""
            continues = False
            fenced = not fenced
        elif not line.text.strip() or (text.lstrip().startswith("#") and SILENT.match(typed) and not continues):
            typed = ""
            continues = False
        elif continues and not prompt:
            spans[-1] = spans[-1][0], size + len(text)
        elif prompt or (typed and text):
            spans.append((size + (prompt.end() if prompt else 0), size + len(text)))
            places.append(line.number)
            continues = True
        texts.append(text + "\n")
        size += len(text) + 1

    whole = "".join(texts)
    outputs = [(span, place) for span, place in zip(spans, places, strict=True) if whole[slice(*span)].strip()]
    if not outputs:
        return None
    trace = marked_text(whole, [span for span, _ in outputs], itertools.repeat(()))
    trace.source = source
    trace.revealed_on = [place for _, place in outputs]
    return trace
