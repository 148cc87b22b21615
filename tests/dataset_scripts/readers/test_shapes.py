"""Rows of every shape, and tables as other programs write them."""

import csv
import json

import datasets
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statetrack.dataset_scripts import read_traces
from statetrack.errors import InputError
from statetrack.eval import load_model, score
from support.paths import FIXTURES
from support.recipes import tiny_recipe_file

SYSTEM = {"role": "system", "content": "Be brief."}
ASK = {"role": "user", "content": "x = 7. What is x?"}
SAY = {"role": "assistant", "content": "7"}
CHAT = "User: x = 7. What is x?\nAssistant: 7"
PUZZLE = "They trade. Ida holds\nOptions:\n(A) a key\n(B) a coin"
NAMED = {"prompt_field": "Code,input", "completion_field": "final answer"}
MODEL = FIXTURES / "format-1/finished"


def in_parts(message):
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def write_csv(path, rows, **options):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], **options)
        writer.writeheader()
        writer.writerows(rows)


WRITERS = {
    "plain.csv": write_csv,
    "quoted.csv": lambda path, rows: write_csv(path, rows, quoting=csv.QUOTE_ALL, delimiter=";"),
    "tabs.tsv": lambda path, rows: write_csv(path, rows, dialect="excel-tab"),
    "list.json": lambda path, rows: path.write_text(json.dumps(rows, indent=1)),
    "wrapped.json": lambda path, rows: path.write_text(json.dumps({"canary": "x", "examples": rows})),
    "lines.jsonl": lambda path, rows: path.write_text(
        "\n".join(json.dumps(row, ensure_ascii=False) for row in rows), encoding="utf-8"
    ),
    "pandas.csv": lambda path, rows: pandas.DataFrame(rows).to_csv(path, quoting=csv.QUOTE_NONNUMERIC),
    "pandas.parquet": lambda path, rows: pandas.DataFrame(rows).to_parquet(path),
    **{
        f"{orient}.json": lambda path, rows, orient=orient: pandas.DataFrame(rows).to_json(path, orient=orient)
        for orient in ("columns", "index", "split", "table", "records")
    },
}
AWKWARD = [*",;|\t\"'\n\r \\é猫\u2028\x85\ufeff", "1.50", "1e3", "NaN", "null", "True", "[1]", "prompt", "#"]
# Where a file's own lines end in CR LF, that pair in a cell is one line break.
CELLS = st.lists(
    st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3),
    min_size=1,
    max_size=5,
).map("".join)
CELLS = CELLS.filter(lambda cell: cell.strip() and "\r\n" not in cell)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@settings(max_examples=40)
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4))
def test_a_table_is_read_back_with_exactly_its_rows_and_values(folder, cells):
    rows = [{"prompt": f"{a} ", "note": b, "completion": c, "choices": [c, b]} for a, b, c in cells]
    expected = [(f"{a} {c}", [c.strip()], tuple(dict.fromkeys([c.strip(), b.strip()]))) for a, b, c in cells]
    for name, write in WRITERS.items():
        write(folder / name, rows)
        assert [(each.text, each.values, each.choices(0)) for each in read_traces(folder / name)] == expected, name


def test_a_line_ending_that_is_not_the_files_own_stays(tmp_path):
    pandas.DataFrame([{"text": "a\r\nb 1", "reveal_spans": [[5, 6]]}]).to_csv(tmp_path / "a.csv", lineterminator="\n")
    assert next(read_traces(tmp_path / "a.csv")).values == ["1"]


@pytest.mark.parametrize(
    ("row", "options", "text", "values"),
    [
        ({"messages": [ASK, SAY]}, {}, CHAT, ["7"]),
        ({"messages": [SYSTEM, ASK, SAY, ASK, SAY]}, {}, f"System: Be brief.\n{CHAT}\n{CHAT}", ["7", "7"]),
        ({"messages": [in_parts(ASK), in_parts(SAY)]}, {}, CHAT, ["7"]),
        (
            {"conversations": [{"from": "human", "value": ASK["content"]}, {"from": "gpt", "value": "7"}]},
            {},
            CHAT,
            ["7"],
        ),
        ({"prompt": [ASK, SAY, ASK], "completion": [SAY]}, {}, f"{CHAT}\n{CHAT}", ["7"]),
        ({"prompt": [ASK], "completion": "7"}, {}, CHAT, ["7"]),
        ({"instruction": "Say x.", "input": "x = 7", "output": "7", "text": "…"}, {}, "Say x.\nx = 7\n7", ["7"]),
        ({"instruction": "Say 7.", "input": "", "output": "7"}, {}, "Say 7.\n7", ["7"]),
        ({"input": PUZZLE, "target": "(B)"}, {}, f"{PUZZLE}\n(B)", ["(B)"]),
        ({"input": "not ( True ) is", "target": "False"}, {}, "not ( True ) is\nFalse", ["False"]),
        ({"input": "1 2", "target": "1 4"}, {}, "1 2", ["1", "4"]),
        ({"input": "flip flip", "target": "on off"}, {}, "flip flip", ["on", "off"]),
        ({"prompt": "The lamp is", "completion": "on"}, {}, "The lamp is on", ["on"]),
        ({"prompt": "Where is Ida?", "completion": "shed"}, {}, "Where is Ida? shed", ["shed"]),
        ({"prompt": "Flip it. Answer:", "completion": "(B)"}, {}, "Flip it. Answer: (B)", ["(B)"]),
        ({"prompt": "Say on or off.", "completion": "on"}, {}, "Say on or off. on", ["on"]),
        ({"prompt": "At the cafe\u0301", "completion": "-3"}, {}, "At the cafe\u0301 -3", ["-3"]),
        ({"prompt": "It is 12:", "completion": "30"}, {}, "It is 12:30", ["30"]),
        ({"prompt": "return self.", "completion": "x"}, {}, "return self.x", ["x"]),
        ({"system": "Be brief.", "messages": [ASK, SAY | {"role": "model"}]}, {}, f"System: Be brief.\n{CHAT}", ["7"]),
        ({"instruction": "Say x.", "context": "x = 7", "history": [], "output": "7"}, {}, "x = 7\nSay x.\n7", ["7"]),
        ({"prompt": "w1 i0 r", "completion": "1"}, {}, "w1 i0 r1", ["1"]),
        ({"prompt": "So we get f(", "completion": "x"}, {}, "So we get f(x", ["x"]),
        ({"code": "f = abs", "input": "f(-2)", "Final_Answer": 2}, NAMED, "f = abs\nf(-2) 2", ["2"]),
        ({"text": "Is it on?", "completion": "no"}, {"prompt_field": "text"}, "Is it on? no", ["no"]),
    ],
)
def test_every_shape_reads_alike_from_every_format(tmp_path, row, options, text, values):
    names = ["plain.csv", "wrapped.json", "lines.jsonl", "columns.json"]
    for name in names:
        WRITERS[name](tmp_path / name, [row])
    for data in ([row], datasets.Dataset.from_list([row]), *(tmp_path / name for name in names)):
        assert [(trace.text, trace.values) for trace in read_traces(data, **options)] == [(text, values)], data


def test_a_conversation_keeps_its_roles_and_hides_each_answer():
    chat, pair = read_traces([{"messages": [SYSTEM, ASK, SAY, ASK, SAY]}, {"prompt": "It is", "completion": " on"}])
    assert [chat.messages_before(index) for index in (0, 1)] == [[SYSTEM, ASK], [SYSTEM, ASK, SAY, ASK]]
    assert (pair.messages, pair.messages_before(0)) == ((), [{"role": "user", "content": "It is "}])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "prompt,completion\nA ,1\n\ufeffCompletion,prompt\n2,B \n", [("A 1", ()), ("B 2", ())]),
        ("a.csv", "prompt,completion,id\nA ,1,1\nprompt,completion\nB ,2\n", [("A 1", ()), ("B 2", ())]),
        ("a.csv", "prompt,completion\nA ,1\nid,prompt,completion\n1,B ,2\n", [("A 1", ()), ("B 2", ())]),
        ("a.csv", 'prompt,completion,choices\nA ,1.50,"[1.50, 2e0]"', [("A 1.50", ("1.50", "2e0"))]),
        ("a.csv", "prompt,completion,choices\nA ,1.50,\"(1.50, 'é', -2.0)\"", [("A 1.50", ("1.50", "é", "-2.0"))]),
        ("a.csv", 'prompt,completion,choices\nA ,true,"[true, false]"', [("A true", ("true", "false"))]),
        ("a.csv", 'prompt,completion,choices\nA ,True,"[True, False]"', [("A True", ("True", "False"))]),
        (
            "a.json",
            '{"prompt": "A ", "completion": 1e3, "choices": [1e3, true, null, ""]}',
            [("A 1e3", ("1e3", "true"))],
        ),
        ("a.json", json.dumps({"input": PUZZLE, "target": "(B)"}), [(f"{PUZZLE}\n(B)", ("(A)", "(B)"))]),
    ],
)
def test_values_keep_their_spelling_and_a_header_is_no_row(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert [(trace.text, trace.choices(0)) for trace in read_traces(tmp_path / name)] == expected


def test_an_instruction_without_an_output_is_left_out_and_named(caplog):
    (trace,) = read_traces([{"instruction": "Say nothing.", "output": ""}, {"instruction": "Say 7.", "output": "7"}])
    assert trace.values == ["7"] and "Left out row 1" in caplog.text


def test_numbered_stories(tmp_path):
    story = "1 Ida went to the shed.\n2 Where is Ida? \tshed\t1\n3 Ida went out.\n4 Is Ida in?\tno\t1 3\n"
    (tmp_path / "qa1.txt").write_text(story * 2)
    text = "Ida went to the shed.\nWhere is Ida? shed\nIda went out.\nIs Ida in? no\n"
    assert [(trace.text, trace.values) for trace in read_traces(tmp_path)] == [(text, ["shed", "no"])] * 2
    (tmp_path / "qa1.txt").write_text(story + "The end.")
    with pytest.raises(InputError, match="line 5: 'The end"):
        list(read_traces(tmp_path))


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (
            [{"question": "a", "answer": "b"}],
            {},
            "row 1: its fields are 'question', 'answer'.*--prompt_field and --comp",
        ),
        ([{"code": "a", "input": "b", "output": "c"}], {}, "--prompt_field"),
        ([{"text": "a", "label": "b"}], {}, "--prompt_field"),
        ([{"prompt": "a", "completion": "b"}], NAMED, "must include code and input and final_answer"),
        ([{"a": "a"}], {"prompt_field": "a", "completion_field": "A"}, "cannot be both"),
        ([{"instruction": "Say x.", "history": [["x = 7", "Yes"]], "output": "7"}], {}, "the history must be text"),
        ([{"messages": [ASK]}], {}, "the assistant gives no answer"),
        ([{"messages": [SAY]}], {}, "no message before it"),
        ([{"messages": [ASK, {"role": "assistant", "content": [{"type": "image"}]}]}], {}, "must be text"),
        ({"test": [{"messages": [ASK, SAY]}]}, {}, "choose a split"),
        (FIXTURES / "sessions/prose.rst", NAMED, "not a table of rows"),
    ],
)
def test_what_has_no_shape_is_refused_with_the_cause(data, options, cause):
    with pytest.raises(InputError, match=cause):
        list(read_traces(data, **options))


def test_score_takes_the_rows_of_a_dataset():
    corpus = FIXTURES / "format-1/corpus"
    model, tokenizer = load_model(MODEL)
    rows = datasets.load_dataset(str(corpus), split="test")
    assert score(model, tokenizer, rows) == score(model, tokenizer, read_traces(corpus))
    with pytest.raises(InputError, match="choose a split"):
        score(model, tokenizer, datasets.DatasetDict(test=rows))


def test_named_fields_are_trained_on_scored_and_inspected(cli, tmp_path):
    data, model = tmp_path / "a.csv", tmp_path / "model"
    write_csv(data, [{"q": f"What is {n} + 0?", "a": n} for n in range(4)])
    fields = ("--prompt_field", "q", "--completion_field", "a")
    train = ("train", "--recipe", tiny_recipe_file(tmp_path), "--train_file", data, "--output_dir", model)
    assert "--prompt_field" in cli(*train).err
    assert cli(*train, *fields).status == 0
    assert cli("eval", model, data, *fields, "--json").json["reveals"] == 4
    assert cli("inspect", model, data, *fields, "--max_traces", 1, "--output_file", tmp_path / "page.html").status == 0
