"""Finds the Python sessions in a document: Markdown, reStructuredText, docstrings or a notebook."""

import ast
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from ....errors import InputError, first_line
from ....storage.text_files import read_text
from .passages import NothingToScore, Passage, Scope
from .prompts import COLOUR, PROMPT, Numbered, numbered, python_tree, session_lines
from .trusted import BLANK

MAX_DOCUMENT_BYTES = 2**28
# As in a docstring that is written in Markdown, an indented fence, or HTML.
BLOCK_END = re.compile(r"\s*(`{3,}|~{3,}|(</(pre|code)>)+)\s*")
NO_PROMPT = "no line starts with a prompt (>>> or In [1]:), and code without prompts records no outputs to score"
NO_SESSION = {".py": "no docstring has a prompt (>>>), and the code is never run", ".ipynb": "no cell has code"}


def sessions_in(path: Path) -> list[Scope]:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a document")
    suffix = path.suffix.lower()
    text = COLOUR.sub("", read_text(path))
    scopes = DOCUMENTS[suffix](text, str(path))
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
    lines = list(numbered(text))
    blocks: list[Sequence[Numbered]] = []
    position = 0
    for token in MarkdownIt().disable("html_block").parse(text):
        if token.type == "fence" and token.map:
            blocks += _runs(lines[position : token.map[0]])
            blocks.append(list(numbered(token.content, start=token.map[0] + 2)))
            position = token.map[1]
    blocks += _runs(lines[position:])
    return [[passage for block in blocks if (passage := _passage(block, source))]]


def _python(text: str, source: str) -> list[Scope]:
    """Each docstring is one session. A file that is not Python is taken for a saved shell, as IDLE writes them."""
    if (tree := python_tree(text)) is None:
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


def _notebook(text: str, source: str) -> list[Scope]:
    import nbformat  # it takes a third of a second

    try:
        with warnings.catch_warnings(action="ignore"):
            cells = nbformat.convert(nbformat.reader.reads(text), 4).cells
        passages = [
            _passage(_cell_lines(cell, number), source) if cell.cell_type == "code" else []
            for number, cell in enumerate(cells, start=1)
        ]
    except InputError:
        raise
    except Exception as error:  # nbformat raises many kinds
        raise InputError(f"{source} is not a readable notebook: {first_line(error)}") from None
    return [[passage for passage in passages if passage]]


def _cell_lines(cell: Any, number: int) -> Iterator[Numbered]:
    """Writes a cell as a session. A line of printed text follows its own `print`, if each printed just one."""
    printed, result = _cell_outputs(cell)
    statements = _cell_statements(cell.source)
    prints = [line for line, source in statements if source.startswith("print(")]
    paired = len(prints) == len(printed)
    for index, (line, source) in enumerate(statements, start=1):
        first, *rest = source.splitlines()
        texts = [f">>> {first}", *(f"... {text}" for text in rest)]
        if paired and source.startswith("print("):
            texts.append(printed.pop(0))
        if index == len(statements):
            texts += printed + result
        yield from ((f"{line} of cell {number}", text if text.strip() else BLANK) for text in texts)


def _cell_outputs(cell: Any) -> tuple[list[str], list[str]]:
    """Returns the lines that the cell printed, and those of its result or its error."""
    printed = result = ""
    for output in cell.get("outputs", []):
        if output.output_type == "stream" and output.get("name") != "stderr":
            printed += output.text
        elif output.output_type == "execute_result":
            result = output.data.get("text/plain", "")
        elif output.output_type == "error":
            result = f"{output.ename}: {output.evalue}"
    return printed.splitlines(), result.splitlines()


def _cell_statements(source: str) -> list[tuple[int, str]]:
    """Returns each statement with its line. A cell that is not Python, such as one with magics, is one statement."""
    if (tree := python_tree(source)) is None:
        return [(1, source.strip())]
    body = tree.body
    # A cell echoes only its last expression, so a bare name before that shows nothing.
    silent = [node for node in body[:-1] if isinstance(node, ast.Expr) and isinstance(node.value, ast.Name | ast.Tuple)]

    def with_decorators(node: ast.stmt) -> str:
        decorators = [f"@{ast.unparse(each)}" for each in getattr(node, "decorator_list", [])]
        return "\n".join([*decorators, ast.get_source_segment(source, node) or "pass"])

    return [(node.lineno, with_decorators(node)) for node in body if node not in silent]


DOCUMENTS: dict[str, Callable[[str, str], list[Scope]]] = {
    ".md": _markdown,
    ".markdown": _markdown,
    ".rst": _prose,
    ".py": _python,
    ".ipynb": _notebook,
}
