"""Finds the Python sessions in a document: Markdown, reStructuredText, docstrings or a notebook."""

import ast
import itertools
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from markdown_it import MarkdownIt

from ....errors import InputError
from ....storage.text_files import read_text
from .notebooks import notebook_passages
from .passages import NothingToScore, Passage, Scope
from .prompts import COLOUR, FENCE, PROMPT, Numbered, numbered, python_tree, session_lines

MAX_DOCUMENT_BYTES = 2**28
# As in a docstring that is written in Markdown, an indented fence, or HTML.
BLOCK_END = re.compile(r"\s*(`{3,}|~{3,}|(</(pre|code)>)+)\s*")
NO_PROMPT = "no line starts with a prompt (>>> or In [1]:), and code without prompts records no outputs to score"
NO_SESSION = {".py": "no docstring has a prompt (>>>), and the code is never run", ".ipynb": "no cell has code"}


def sessions_in(path: Path, trusted: bool) -> list[Scope]:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a document")
    suffix = path.suffix.lower()
    text = COLOUR.sub("", read_text(path))
    scopes = TEXTS[suffix](text, str(path)) if suffix in TEXTS else [notebook_passages(text, str(path), trusted)]
    if text.strip() and not any(scopes):
        raise NothingToScore(f"{path} has no Python session: {NO_SESSION.get(suffix, NO_PROMPT)}")
    return scopes


def _passage(lines: Iterable[Numbered], source: str) -> Passage:
    """Starts at the first prompt, and takes its indentation off every line."""
    lines = list(itertools.dropwhile(lambda line: not PROMPT.match(line[1]), lines))
    margin = re.compile(rf"[^\S\n]{{0,{_indent(lines[0][1]) if lines else 0}}}")
    return list(session_lines(((number, margin.sub("", text, count=1)) for number, text in lines), source))


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _runs(lines: Iterable[Numbered]) -> Iterator[list[Numbered]]:
    """In prose, a session runs from a prompt to an empty line, text that is indented less, or the end of a block."""
    run: list[Numbered] = []
    for number, text in lines:
        goes_on = run and text.strip() and _indent(text) >= _indent(run[0][1]) and not BLOCK_END.fullmatch(text)
        if PROMPT.match(text) or goes_on:
            run.append((number, text))
        elif run:
            yield run
            run = []
    if run:
        yield run


def _prose(text: str, source: str) -> list[Scope]:
    return [[_passage(run, source) for run in _runs(numbered(text))]]


def _markdown(text: str, source: str) -> list[Scope]:
    return [[passage for block in _blocks(text, start=1) if (passage := _passage(block, source))]]


def _blocks(text: str, start: int) -> Iterator[Sequence[Numbered]]:
    """Yields the code fences, and the runs between them. A fence that opens another before any prompt is Markdown."""
    lines = list(numbered(text, start))
    position = 0
    for token in MarkdownIt().disable("html_block").parse(text):
        if token.type == "fence" and token.map:
            yield from _runs(lines[position : token.map[0]])
            first = start + token.map[0] + 1
            content = list(numbered(token.content, first))
            opening = itertools.takewhile(lambda line: not PROMPT.match(line[1]), content)
            yield from _blocks(token.content, first) if any(FENCE.match(line) for _, line in opening) else [content]
            position = token.map[1]
    yield from _runs(lines[position:])


def _python(text: str, source: str) -> list[Scope]:
    """Each docstring is one session. A file that is not Python may be a saved shell, as IDLE writes them."""
    if (tree := python_tree(text)) is None:
        before_prompts = itertools.takewhile(lambda line: not PROMPT.match(line), text.splitlines())
        if any('"""' in line or "'''" in line for line in before_prompts):
            version = platform.python_version()
            raise NothingToScore(f"{source} has a docstring, but is not valid in this Python, {version}")
        return [[passage]] if (passage := _passage(numbered(text), source)) else []
    strings = [
        (node.lineno, node.value.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
    ]
    docstrings = [
        [line for run in _runs(numbered(string, start=number)) for line in _passage(run, source)]
        for number, string in sorted(strings)
    ]
    return [[passage] for passage in docstrings if passage]


TEXTS = {".md": _markdown, ".markdown": _markdown, ".rst": _prose, ".py": _python}
DOCUMENTS = (*TEXTS, ".ipynb")
