import csv
import io
import shutil
import subprocess

import pytest

from statetrack.eval.reports.tables import LATEX_OPENING, Table, Text, as_latex


def test_markdown_escapes_a_users_text_and_leaves_the_tables_own_marks():
    (_, _, row) = Table(("name", "score"), [(Text("a|*b*"), "0.5*")]).markdown().splitlines()
    assert row.split() == ["|", r"a\|\*b\*", "|", "0.5*", "|"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\n=1"])
def test_a_spreadsheet_takes_no_text_for_a_formula(text):
    written = Table(("name", "score"), [(Text(text), -1 / 3)]).csv()
    assert list(csv.reader(io.StringIO(written)))[1] == [f"'{text.strip()}", repr(-1 / 3)]


def test_latex_shows_every_special_character_as_it_is():
    table = Table(("95%", "b"), [(Text("[a_b] \\input{x}\n$&#~^ --"), 0.5), ("≥ 8†", "< 4*")])
    assert as_latex([table, "A note,\n\\on two lines."]).removeprefix(LATEX_OPENING).splitlines() == [
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"95\% & b \\",
        r"\midrule",
        r"{[}a\_b] \textbackslash{}input\{x\} \$\&\#\textasciitilde{}\textasciicircum{} -{}- & 0.500 \\",
        r"$\geq$ 8\dag{} & \textless{} 4{*} \\",
        r"\bottomrule",
        r"\end{tabular}",
        "",
        "% A note,",
        r"% \on two lines.",
        r"\statetrackend",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("name", ["table", "paper"])
def test_latex_compiles_by_itself_and_in_a_paper(tmp_path, name):
    table = Table(("95%", "b"), [(Text("[a_b] \\input{x} $&#~^ é -- λ 状"), 0.5), ("≥ 8†‡", "< 4*")])
    (tmp_path / "table.tex").write_text(as_latex([table, "A note: ≥ ₂", table]))
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\typeout{GOES ON}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", name], cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert run.returncode == 0 and (tmp_path / f"{name}.pdf").is_file()
    assert (b"GOES ON" in run.stdout) == (name == "paper")
