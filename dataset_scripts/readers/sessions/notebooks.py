"""Writes the code cells of a notebook as passages of a session."""

import ast
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ....errors import InputError, first_line
from .passages import NothingToScore, Passage
from .prompts import COLOUR, Line, python_tree
from .trusted import BLANK

MAY_END_NO_LINE = re.compile(r",\s*(end|file)\s*=")


def notebook_passages(text: str, source: str, trusted: bool) -> list[Passage]:
    """Leaves out cells that never ran. Outputs that nothing checks are taken only from cells that ran in order."""
    import nbformat  # it takes a third of a second

    try:
        with warnings.catch_warnings(action="ignore"):
            every = nbformat.convert(nbformat.reader.reads(text), 4).cells
        cells = {number: cell for number, cell in enumerate(every, start=1) if cell.cell_type == "code"}
        counts = {number: int(count) for number, cell in cells.items() if (count := cell.get("execution_count"))}
        ran = [number for number, cell in cells.items() if number in counts or cell.get("outputs") or not counts]
        passages = [list(_lines(cells[number], number)) for number in ran]
    except Exception as error:  # nbformat raises many kinds
        raise InputError(f"{source} is not a readable notebook: {first_line(error)}") from None
    for earlier, later in itertools.pairwise(counts):
        if trusted and counts[later] < counts[earlier]:
            raise NothingToScore(f"{source}: cell {later} ran before cell {earlier}; restart it, and run all its cells")
    return [passage for passage in passages if passage]


def _lines(cell: Any, number: int) -> Iterator[Line]:
    """A line of printed text follows its own `print`, if each printed just one."""
    printed, result = _outputs(cell)
    statements = _statements(cell)
    prints = [source for _, source in statements if source.startswith("print(")]
    paired = len(printed) == len(prints) and not any(map(MAY_END_NO_LINE.search, prints))
    for index, (line, source) in enumerate(statements, start=1):
        place = f"{line} of cell {number}"
        yield Line(place, ">>> " + "\n... ".join(source.splitlines()), source)
        shown = [printed.pop(0)] if paired and source.startswith("print(") else []
        if index == len(statements):
            shown += printed + result
        yield from (Line(place, text if text.strip() else BLANK) for text in shown)


def _outputs(cell: Any) -> tuple[list[str], list[str]]:
    """Returns the lines that the cell printed, and those of its result or its error."""
    printed = result = ""
    for output in cell.get("outputs", []):
        if output.output_type == "stream" and output.get("name") != "stderr":
            printed += output.text
        elif output.output_type == "execute_result":
            result = output.data.get("text/plain", "")
        elif output.output_type == "error":
            result = f"{output.ename}: {output.evalue}"
    return COLOUR.sub("", printed).splitlines(), COLOUR.sub("", result).splitlines()


def _statements(cell: Any) -> list[tuple[int, str]]:
    """Returns each statement with its line. A cell that has magics is one, as is one that failed at some line."""
    tree = python_tree(cell.source)
    if tree is None or any(output.output_type == "error" for output in cell.get("outputs", [])):
        return [(1, cell.source.strip())]
    # A cell echoes only its last expression, so a bare name before that shows nothing.
    expressions = (node for node in tree.body[:-1] if isinstance(node, ast.Expr))
    silent = [node for node in expressions if isinstance(node.value, ast.Name | ast.Tuple)]

    def with_decorators(node: ast.stmt) -> str:
        decorators = [f"@{ast.unparse(each)}" for each in getattr(node, "decorator_list", [])]
        return "\n".join([*decorators, ast.get_source_segment(cell.source, node) or "pass"])

    return [(node.lineno, with_decorators(node)) for node in tree.body if node not in silent]
