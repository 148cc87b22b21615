"""Reads bAbI's text: numbered lines, of which each question has a tab and then its answer. Line 1 starts a story."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError, brief
from ...storage.text_files import numbered_lines
from .sessions.prompts import MAX_LINE_BYTES
from .tables import Rows

LINE = re.compile(r"(?P<number>\d+)\s+(?P<text>[^\t]+)(\t(?P<answer>[^\t]+)(\t[\d\s]*)?)?")


def holds_stories(path: Path) -> bool:
    return [line.split()[0] for _, line in itertools.islice(_lines(path), 2)] == ["1", "2"]


def story_rows(path: Path) -> Rows:
    """Yields each story as marked text, without its lines' numbers or those of the facts that support an answer."""
    source = text = ""
    spans: list[list[int]] = []
    for number, line in _lines(path):
        if not (parts := LINE.fullmatch(line)):
            raise InputError(f"{path}, line {number}: {brief(line)} is not a numbered sentence or question of a story")
        if parts["number"] == "1":
            if text:
                yield source, {"text": text, "reveal_spans": spans}
            source = f"{path}, the story on line {number}"
            text = ""
            spans = []
        text += parts["text"].strip()
        if answer := parts["answer"]:
            spans.append([len(text), len(text) + 1 + len(answer.strip())])
            text += f" {answer.strip()}"
        text += "\n"
    yield source, {"text": text, "reveal_spans": spans}


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line.strip()) for number, line in numbered_lines(path, MAX_LINE_BYTES) if line.strip())
