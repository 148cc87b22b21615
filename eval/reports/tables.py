"""A table of results, which can be written as Markdown, CSV or LaTeX. In each, a user's text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from ...model_cards.cards import as_text
from .terminal import cell_text, table

FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet would run a cell that starts with one of these
IN_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # either of these two, at the start of a row, would be read as part of the line break before it
    "*": "{*}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "≥": r"$\geq$",
}
LATEX_OPENING = r"""% This file compiles by itself. A paper that uses the package booktabs can also \input it.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\statetrackend{}
\else
  \documentclass{article}
  \usepackage[paperwidth=60cm,paperheight=60cm,margin=1cm]{geometry}
  \usepackage{booktabs}
  \def\statetrackend{\end{document}}
  \begin{document}
\fi
"""


class Text(str):
    """A cell that a user wrote, so that nothing in it is markup."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        header, *rows = ([_in_markdown(cell) for cell in row] for row in [self.header, *self.rows])
        return table(header, rows)

    def csv(self) -> str:
        """Numbers keep all their digits."""
        stream = io.StringIO()
        rows = ([_in_spreadsheet(cell) for cell in row] for row in [self.header, *self.rows])
        csv.writer(stream, lineterminator="\n").writerows(rows)
        return stream.getvalue()

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_in_latex, row)) + r" \\" for row in [self.header, *self.rows])
        begin = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


Part = Table | str  # of a report. Text is Markdown.


def as_markdown(parts: Sequence[Part]) -> str:
    return "\n\n".join(part.markdown() if isinstance(part, Table) else part for part in parts if part)


def as_latex(parts: Sequence[Part]) -> str:
    """Returns the tables, with the text between them as comments, from which to write a caption."""
    body = "\n".join(part.latex() if isinstance(part, Table) else _comment(part) for part in parts if part)
    return LATEX_OPENING + body + "\\statetrackend\n"


def _comment(text: str) -> str:
    return "".join(f"% {line}\n" for line in text.splitlines())


def _in_markdown(cell: object) -> str:
    return as_text(cell) if isinstance(cell, Text) else cell_text(cell)


def _in_spreadsheet(cell: object) -> object:
    if not isinstance(cell, Text):
        return cell
    line = " ".join(cell.split())
    return f"'{line}" if line.startswith(FORMULA_STARTS) else line


def _in_latex(cell: object) -> str:
    escaped = "".join(map(_latex_character, " ".join(cell_text(cell).split())))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so any but the accented Latin ones is written as its number."""
    is_known = character.isascii() or unicodedata.normalize("NFD", character)[0].isascii()
    return IN_LATEX.get(character) or (character if is_known and character < "\u0100" else f"U+{ord(character):04X}")
