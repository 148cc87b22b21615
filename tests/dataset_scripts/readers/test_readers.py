import csv
import io
import json
import re
import textwrap

import datasets
import pyarrow
import pyarrow.parquet
import pytest

from statetrack.dataset_scripts import TraceSettings, generate_trace, read_traces
from statetrack.dataset_scripts.readers import sources as readers
from statetrack.dataset_scripts.tasks.transcripts.session import render
from statetrack.errors import InputError

TEXTS = [generate_trace(TraceSettings(length=4, spacing=2), index=i).text for i in range(3)]
RECORDS = [{"id": i, "text": text} for i, text in enumerate(TEXTS)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def as_table(delimiter=",", header=("id", "text"), above=(), between=()):
    stream = io.StringIO()
    rows = [row for i, text in enumerate(TEXTS) for row in ([i, text][-len(header) :], *between)]
    csv.writer(stream, delimiter=delimiter, lineterminator="\n").writerows([*above, header, *rows])
    return stream.getvalue()


FILES = {
    "lines.jsonl": JSON_LINES,
    "gaps.JSONL": JSON_LINES.replace("}\n", "}\n\n"),
    "lines.json": JSON_LINES,
    "list.json": json.dumps(RECORDS, indent=2),
    "strings.json": json.dumps(TEXTS),
    "wrapped.json": json.dumps({"name": "mine", "data": RECORDS}),
    "plain.csv": as_table(),
    "one column.csv": as_table(header=["text"]),
    "semicolons.csv": as_table(";", ("ID", " Text ")),
    "tabs.tsv": as_table("\t"),
    "titled.csv": as_table(above=[["My traces, 2026"], []], between=[[], ["", ""]]),
    "notes.md": "# Notes\n```bash\nls\n```\n" + "".join(f"Prose.\n\n```pycon\n{text}```\n" for text in TEXTS),
    "unclosed.md": "".join(f"```\n{text}```\n" for text in TEXTS).removesuffix("```\n"),
    "no fences.md": "".join(f"Prose.\n\n{text}\n" for text in TEXTS),
    "prose.rst": "".join(f"Try this::\n\n{textwrap.indent(text, '   ')}\n" for text in TEXTS),
    "docstrings.py": "".join(f'def f():\n    """\n{textwrap.indent(text, "    ")}    """\n' for text in TEXTS),
    "continued.md": "".join(
        f"~~~\n{text}~~~\n".replace(">>> print", "~~~\nThen:\n~~~python\n>>> print") for text in TEXTS
    ),
}


def texts(path):
    return [render(trace.statements).text for trace in read_traces(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_format_however_it_was_saved(tmp_path, encoding, newline):
    for name, content in (FILES | {"one.txt": TEXTS[0], "one.json": json.dumps(RECORDS[0])}).items():
        (tmp_path / name).write_text(content, encoding=encoding, newline=newline)
        assert texts(tmp_path / name) == (TEXTS if name in FILES else TEXTS[:1]), name


@pytest.mark.parametrize("comments", [0, 30_000])
def test_windows_code_page(tmp_path, comments):
    (tmp_path / "a.txt").write_text(
        "# a comment\n" * comments + ">>> a = 'café'\n>>> print(a)\ncafé\n", encoding="cp1252"
    )
    assert next(read_traces(tmp_path / "a.txt")).reveals[0].value == "café"


@pytest.mark.parametrize("ending", ["\n", "\n\n"])
@pytest.mark.parametrize(
    ("prompt", "encoding"),
    [
        ("→", "utf-8"),
        ("€5", "utf-8"),
        ("é\0 ", "utf-8"),
        ("€5", "cp1252"),
        ("\x1b[32mok\x1b[0m", "utf-8"),
        ("Ключ лежит под столом: ", "cp1251"),
    ],
)
def test_symbols_in_a_short_file_do_not_change_its_encoding(tmp_path, prompt, encoding, ending):
    (tmp_path / "a.csv").write_text(f"prompt,completion\n{prompt},1{ending}", encoding=encoding)
    assert next(read_traces(tmp_path / "a.csv")).text == f"{prompt}1"


def test_folder_with_parquet(tmp_path, caplog):
    pyarrow.parquet.write_table(pyarrow.table({"Text": TEXTS[1:]}), tmp_path / "b.parquet")
    (tmp_path / "a.txt").write_text(TEXTS[0])
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    assert texts(tmp_path) == TEXTS
    assert "photo.png" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "is empty"),
        ("a.jsonl", "\n", "is empty"),
        ("a.json", "[]", "is empty"),
        ("a.jsonl.gz", "x", "unpack it first"),
        ("a.xlsx", "x", "save it as CSV"),
        ("a.jsonl", '{"prompt": "a", "completion": NaN}', "the completion must be text, and not nan"),
        ("a.md", " \n", "is empty"),
        ("a.md", "```python\na = 1\nprint(a)\n```\n", "no Python session: no line starts with a prompt"),
        ("a.rst", "No code here.", "no Python session: no line starts with a prompt"),
        ("a.py", "a = 1\nprint(a)\n", "no Python session: no docstring has a prompt"),
        ("a.ipynb", '{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": []}', "no cell has code"),
        ("a.md", ">>> # only a comment\n", "neither set nor reveal a variable"),
        ("a.txt", ">>> a = 1 #" + "x" * 10**6, "line 1: the line is longer"),
        ("a.jsonl", JSON_LINES + "{oops\n", "line 4: not valid JSON"),
        ("a.jsonl", '{"body": "x"}', "record on line 1: its fields are 'body', but must include text;"),
        ("a.jsonl", '{"text": null}', "holds NoneType"),
        ("a.jsonl", '{"text": "x", "text": "y"}', "two fields are named text"),
        ("a.jsonl", JSON_LINES + '{"text": ">>> a = 1\\n>>> a += 1"}', "record on line 4, line 2: 'a += 1'"),
        ("a.jsonl", json.dumps(RECORDS[0] | {"format_version": 2}), "upgrade statetrack"),
        ("a.json", "[" * 10**5, "nested too deeply"),
        ("a.csv", "id,body\n1,x\n", "no header in its first 20 lines: its fields are 'id', 'body', but"),
        ("a.csv", "id,text\n1,\n", "row on line 2 is empty"),
        ("a.csv", "id,text\n1,>>> a, b = 1, 2\n", "row on line 2 has more cells"),
        ("a.csv", 'prompt,completion\nA ,1\nB ,"2\nC ,3\n', "row on line 3 is not valid CSV"),
        ("a.csv", 'prompt,completion\n"A ,1\nB ,2\n"C ",3\n', "row on line 2 is not valid CSV"),
        ("a.tsv", 'prompt\tcompletion\n"Hi" said \tTom\n', "row on line 2 is not valid CSV"),
        ("a.csv", 'text, reveal_spans\n  is on!!, "[[5, 7]]"', "leaves its spans in doubt"),
        ("a.csv", "text,Text\n", "two columns are named text"),
        ("a.md", "Hi\n```pycon\n>>> a = 1\n>>> a\n2\n```\n", "line 5: the output is '2'"),
        ("a.md", "Hi\n\n    >>> a = 1\n", "line 3: the trace ends without any reveal"),
        ("a.parquet", "text", "not a readable Parquet file"),
    ],
    ids=lambda text: text[:16],
)
def test_bad_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"^{re.escape(str(tmp_path / name))}.*{re.escape(message)}"):
        list(read_traces(tmp_path / name))


def test_missing_file_and_misplaced_split(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_traces("mine/traces.txt")
    with pytest.raises(InputError, match="no configs or splits"):
        read_traces(tmp_path, split="test")


def test_a_list_named_as_json_lines(tmp_path):
    (tmp_path / "mine.jsonl").write_text(json.dumps([">>> a = 1\n>>> a\n1\n"] * 2, indent=1))
    assert len(list(read_traces(tmp_path / "mine.jsonl"))) == 2


def test_too_many_statements_are_refused_without_parsing_them(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "parse_lines", None)
    (tmp_path / "long.txt").write_text("# a comment\n>>>\n" + ">>> a=1\n" * 10_000_001)
    with pytest.raises(InputError, match=r"line 10000003: .* limit of 10,000,000 statements"):
        next(read_traces(tmp_path / "long.txt"))


def test_a_dataset_that_was_saved_to_disk_is_called_that(tmp_path):
    datasets.DatasetDict(test=datasets.Dataset.from_list(RECORDS)).save_to_disk(tmp_path)
    for folder in (tmp_path, tmp_path / "test"):
        with pytest.raises(InputError, match=r"save_to_disk.*to_parquet"):
            list(read_traces(folder))
