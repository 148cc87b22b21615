"""Writes what an experiment found: as Markdown, LaTeX, CSV and figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...eval.reports.plots import for_screen_and_print
from ...eval.reports.tables import Part, Table, as_latex, as_markdown
from ...storage.files import write_text

Draw = Callable[[Sequence[Path]], None]


@dataclass(frozen=True)
class Report:
    """All of it follows from the experiment's JSON. Each mapping is by the stem of a file's name."""

    parts: Sequence[Part]  # of table.md
    latex: Mapping[str, Sequence[Part]]
    sheets: Mapping[str, Table]
    figures: Mapping[str, Draw]

    def write_tables(self, root: Path) -> None:
        write_text(root / "table.md", as_markdown(self.parts) + "\n")
        for name, parts in self.latex.items():
            write_text(root / f"{name}.tex", as_latex(parts))
        for name, table in self.sheets.items():
            write_text(root / f"{name}.csv", table.csv())

    def write(self, root: Path) -> None:
        """Writes the figures too, which take seconds to draw."""
        self.write_tables(root)
        for name, draw in self.figures.items():
            draw(for_screen_and_print(root, Path(name).name))
