import json

import datasets
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statetrack.dataset_scripts import TraceSettings, build_corpus, build_tokenizer, generate_trace, read_traces
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.trace import marked_text
from statetrack.errors import InputError

SPANS = {"text": "w1 i0\nr1 w0 r0", "reveal_spans": [[7, 8], [13, 14]], "choices": ["0", "1"]}
PAIR = {"prompt": "The top is", "completion": " 3\n", "choices": ["2", "3"]}
ENCODE = Encoder(build_tokenizer())


def read(folder, *rows, **options):
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return list(read_traces(folder / "a.jsonl", **options))


@pytest.mark.parametrize(
    ("row", "text", "values"),
    [(SPANS, SPANS["text"], ["1", "0"]), (PAIR, "The top is 3\n", ["3"])],
    ids=["spans", "pair"],
)
def test_every_table_format_and_a_dataset_give_the_same_trace(tmp_path, row, text, values):
    rows = datasets.Dataset.from_list([row])
    rows.to_json(tmp_path / "a.jsonl")
    rows.to_parquet(tmp_path / "a.parquet")
    pandas.DataFrame([row]).to_csv(tmp_path / "python.csv")
    as_json = {name: cell if isinstance(cell, str) else json.dumps(cell) for name, cell in row.items()}
    datasets.Dataset.from_list([as_json]).to_csv(tmp_path / "json.tsv", sep="\t")
    (tmp_path / "crlf.csv").write_bytes((tmp_path / "python.csv").read_bytes().replace(b"\n", b"\r\n"))
    sources = list(tmp_path.iterdir())
    (dataset := tmp_path / "set [1]").mkdir()
    rows.to_json(dataset / "test.jsonl")
    card = "---\nconfigs:\n- {config_name: default, data_files: [{split: test, path: test.jsonl}]}\n---\n"
    (dataset / "README.md").write_text(card)
    for source in [*sources, dataset]:
        (trace,) = read_traces(source)
        assert (trace.text, trace.values, trace.choices(0)) == (text, values, tuple(row["choices"])), source.name


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"reveal_spans": [[7, 7]]}, "is empty"),
        ({"reveal_spans": [[8, 7]]}, "is empty"),
        ({"reveal_spans": [[2, 3]]}, "is empty"),
        ({"reveal_spans": [[7, 8], [7, 8]]}, "overlaps"),
        ({"reveal_spans": [[13, 15]]}, "out of range"),
        ({"reveal_spans": [[-1, 8]]}, "out of range"),
        ({"reveal_spans": []}, "no answer is marked"),
        ({"reveal_spans": [7, 8]}, r"list of \[start, end\]"),
        ({"reveal_spans": [[7.5, 8]]}, "whole numbers"),
        ({"reveal_spans": "seven"}, "must be a list"),
        ({"reveal_spans": "[array([7, 8])]"}, "reveal_spans must be a list in JSON or Python"),
        ({"choices": "['0' '1']"}, "choices must be a list in JSON or Python"),
        ({"choices": "[New York, 0, 1]"}, "choices must be a list in JSON or Python"),
        ({"reveal_spans": None}, "needs its answers in reveal_spans"),
        ({"reveal_values": ["1", "1"]}, "but reveal_values is"),
        ({"choices": ["1", "2"]}, "not among its choices"),
        ({"choices": [["0", "1"]]}, "a list for each answer; the row has 2 answers"),
    ],
)
def test_a_bad_mark_is_refused_with_its_row(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"record on line 2.*{cause}"):
        read(tmp_path, SPANS, SPANS | changes)


@pytest.mark.parametrize(("changes", "cause"), [({"completion": " "}, "is empty"), ({"prompt": [{}]}, "must be text")])
def test_a_bad_pair_is_refused_with_its_row(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"record on line 1.*{cause}"):
        read(tmp_path, PAIR | changes)


def test_a_trace_of_a_known_task_stays_one_unless_it_is_marked_otherwise(tmp_path):
    trace = generate_trace(TraceSettings(length=2, spacing=1))
    row = {"text": trace.text, "reveal_spans": [[each.start, each.end] for each in trace.reveals]}
    known, last = read(tmp_path, row, row | {"reveal_spans": row["reveal_spans"][1:]})
    assert (known.task, last.task, last.values) == ("repl", None, trace.values[1:])
    wrong = {"prompt": ">>> a = 1\n>>> a\n", "completion": "2"}
    with pytest.raises(InputError, match="the statements give '1'"):
        read(tmp_path, wrong)
    assert read(tmp_path, wrong, trust_outputs=True)[0].values == ["2"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mark_on_an_equal_value_is_not_moved_to_the_reveal(tmp_path, newline):
    text = ">>> a = 1\n>>> a\n1\n".replace("\n", newline)
    rows = [{"text": text, "reveal_spans": [[start, start + 1]]} for start in (text.index("1"), text.rindex("1"))]
    assigned, revealed = read(tmp_path, *rows)
    assert (assigned.task, assigned.reveals[0].start, revealed.task) == (None, 8, "repl")


@pytest.mark.parametrize("name", ["Reveal Spans", "reveal-spans", "revealSpans", "reveal.spans"])
@pytest.mark.parametrize("spans", [[[7.0, 8.0]], "[[7.0, 8.0]]", "[(7.0, 8.0)]"])
def test_names_and_offsets_as_other_programs_write_them(tmp_path, name, spans):
    (trace,) = read(tmp_path, {"text": SPANS["text"], name: spans, "Reveal Choices": ["0", "1"]})
    assert (trace.values, trace.choices(0)) == (["1"], ("0", "1"))


def test_a_table_may_mix_transcripts_and_pairs(tmp_path):
    (tmp_path / "a.csv").write_text('text,prompt,completion\n">>> a = 1\n>>> a\n1",,\n,2+2=,4\n')
    assert [trace.values for trace in read_traces(tmp_path / "a.csv")] == [["1"], ["4"]]


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("prompt,completion\nIt is, on", "It is on"),
        (" prompt ,completion \nIt is, on", "It is on"),
        ('prompt, completion\n"It,  it is",   " on"', "It,  it is on"),
        ("prompt, completion\nIt is, on", "It is on"),
        ("prompt;  completion\n2+2=;  4", "2+2=4"),
        ('text, reveal_spans\n"  is on", "[[5, 7]]"', "  is on"),
    ],
)
def test_spaces_before_a_cell_count_unless_the_header_has_them_too(tmp_path, table, text):
    (tmp_path / "a.csv").write_text(table)
    assert [trace.text for trace in read_traces(tmp_path / "a.csv")] == [text]


@given(st.text("ab é\n", min_size=1, max_size=20), st.sets(st.integers(0, 20)))
def test_encoding_by_line_finds_answers_anywhere(text, cuts):
    cuts = sorted({0, len(text), *(cut for cut in cuts if cut < len(text))})
    spans = [(a, b) for a, b in zip(cuts, cuts[1:], strict=False) if text[a:b].strip()]  # noqa: RUF007
    if spans:
        trace = marked_text(text, spans, [()] * len(spans))
        encoded = ENCODE.by_line(trace)
        assert encoded == ENCODE.whole(trace)
        assert [ENCODE.tokenizer.decode(encoded.ids[a:b]) for a, b in encoded.spans] == trace.values


@pytest.mark.parametrize("name", ["c[1]", "c*", "c?"])
def test_a_path_is_never_a_pattern(tmp_path, monkeypatch, name):
    (folder := tmp_path / "[2026] x").mkdir()
    monkeypatch.chdir(folder)
    settings = TraceSettings(length=1)
    for seed, corpus in enumerate([name, "c1"]):
        build_corpus(corpus, [settings], seed=seed, train_traces=1, test_traces=1)
    for _ in ("by its manifest", "by its card"):
        assert [trace.text for trace in read_traces(name)] == [generate_trace(settings, split="test").text]
        (folder / name / "corpus.json").unlink(missing_ok=True)
