import json

import pytest

from statetrack.dataset_scripts import AutomatonSettings, generate_trace, read_automaton, read_traces
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.task import task_of
from statetrack.dataset_scripts.tasks.automata.files import is_deterministic
from statetrack.errors import InputError
from support.paths import ROOT

LAMP = {"start": "off", "transitions": {"off": {"flip": "on"}, "on": {"flip": "off"}}, "outputs": {"off": 0, "on": 1}}


@pytest.fixture
def read(tmp_path):
    def read(text, name=None):
        file = tmp_path / (name or ("a.dot" if "graph" in text else "a.yaml"))
        file.write_text(text, encoding="utf-8")
        return read_automaton(file)

    return read


def dot(body):
    return f"digraph {{ __start0 -> a; {body} }}"


@pytest.mark.parametrize(
    "text",
    [
        "start: off\ntransitions: {on: {flip: off}, off: {flip: on}}\noutputs: {off: 0, on: 1}",
        "start: a\ntransitions: {a: {flip: b}, b: {flip: c}, c: {flip: b}, z: {x: a}}\n"
        "outputs: {a: 0, b: 1, c: 0, z: 2}",
        "start: 0\ntransitions:\n  0: {flip: 1}\n  1: {flip: 0}",
        "start: a\ntransitions: {a: {flip: {to: b, output: 1}}, b: {flip: {to: a, output: 0}}}",
        dot('a [label="off|0"]; b [label="{ on | 1 }"]; a -> b [label=flip]; b -> a [label="flip"]'),
        dot('a -> b [label="flip/1"]; b -> a [label="flip / 0"]'),
        dot("a -> b [label=<flip<br />1>]; b -> a [label=<flip<br/>0>]"),
        "digraph { /* a -> a */ hidden [shape=none]; hidden -> 0; edge [label=flip]; 0 -> 1 -> 0 }",
    ],
)
def test_every_form_of_one_automaton_reads_the_same(read, text):
    assert read(text) == read(json.dumps(LAMP, indent="\t"), "lamp.json")
    assert read(text).solve(["flip"] * 3) == ["1", "0", "1"]


def test_a_dfa_accepts_in_its_double_circles(read):
    dfa = read(dot('node [shape=doublecircle]; b; a -> b [label="/"]; a -> a [label="x"]; b -> a [label="x, /"]'))
    assert dfa.solve(["x", "/", "/", "/", "x"]) == ["reject", "accept", "reject", "accept", "reject"]


def test_a_double_border_accepts_too(read):
    assert read(dot("b [peripheries=2]; a -> b -> a [label=x]")).solve("x") == ["accept"]


@pytest.mark.parametrize("label", ["x/0, y/0, z/1", r"x / 0\ny / 0\nz / 1", 'x,y/0"]; a -> b [label="z/1'])
def test_one_edge_may_stand_for_several_transitions(read, label):
    mealy = read(dot(f'a -> b [label="{label}"]; b -> a [label="x/f(1, 2)"]'))
    assert mealy.solve("xxyxz") == ["0", "f(1,␣2)", "0", "f(1,␣2)", "1"]


def test_symbols_may_be_listed_on_lines(read):
    assert read(dot(r'a -> b [label="x\ny"]; b -> a [label=x]')).solve("yxx") == ["b", "a", "b"]


def test_an_html_label_may_list_inputs(read):
    mealy = read(dot("a -> a [label=<x | y<br />Alert / Closed>]; a -> a [label=<z<br />a &amp; b>]"))
    assert mealy.solve(["y", "z"]) == ["Alert␣/␣Closed", "a␣&␣b"]


LABELS = ["on", "no", "01", "1", "1.50", "1.5", "null", "true", "two words", "<b>é</b>", "<eos>", "=", "f(x,y)"]


@pytest.mark.parametrize("form", ["yaml", "json", "dot"])
def test_labels_stay_text_and_each_is_one_token(read, form):
    unquoted = {label: label if label[0] in "ont01" else json.dumps(label, ensure_ascii=False) for label in LABELS}
    row = ", ".join(f"{each}: {each}" for each in unquoted.values())
    texts = {
        "yaml": "start: on\ntransitions:\n" + "".join(f"  {each}: {{{row}}}\n" for each in unquoted.values()),
        "json": json.dumps({"start": "on", "transitions": {each: {to: to for to in LABELS} for each in LABELS}}),
        "dot": "digraph { __start0 -> on;"
        + "".join(f'"{a}" -> "{b}" [label="{b}"];' for a in LABELS for b in LABELS)
        + "}",
    }
    automaton = read(texts[form].replace(': "1.50"', ": 1.50"), f"a.{form}")
    assert automaton.labels == sorted(LABELS) and automaton.solve(automaton.symbols) == list(automaton.symbols)

    settings = AutomatonSettings(automaton, length=200)
    tokenizer = task_of(settings).tokenizer(settings, "syntax")
    word = generate_trace(settings)
    ids = Encoder(tokenizer)(word).ids[:-1]
    assert ids == tokenizer(word.text).input_ids and len(set(ids[1:]) - set(tokenizer.all_special_ids)) == len(LABELS)
    assert [reveal.commands for reveal in word.reveals] == list(range(1, 201))


def test_a_list_of_symbols_may_have_spaces_in_them(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"input": ["insert coin", "push"], "target": ["not shut", "shut"]}))
    (word,) = read_traces(tmp_path / "a.jsonl")
    assert (word.inputs, word.values) == (["insert␣coin", "push"], ["not␣shut", "shut"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start: a\ntransitions: {a: {x: a, x: b}, b: {}}", "the state 'a' on the symbol 'x' has two transitions"),
        ('{"start": "a", "transitions": {"a": {"x": "a", "x": "b"}, "b": {}}}', "'a' on the symbol 'x' has two"),
        ("start: a\ntransitions: {a: {x: a}, a: {y: a}}", "'a' is given twice in transitions"),
        ("start: a\ntransitions: {a: {x: [a, b]}, b: {}}", "not deterministic: the state 'a' on the symbol 'x'"),
        ("start: a\ntransitions: {a: {x: {a: 0.5, b: 0.5}}, b: {}}", "'a' on the symbol 'x' must lead to one state"),
        ("start: a\ntransitions: {a: {x: c}}", "the state 'a' on the symbol 'x' leads to 'c', which is not a state"),
        ("transitions: {a: {x: a}}", "it has no start"),
        ("start: b\ntransitions: {a: {x: a}}", "the start, 'b', is not a state"),
        ("start: a\ntransitions: {a: , b: {x: a}}", "no transition leaves the start"),
        ("start: a\ntransitions: {a: {x: b}, b: {}}\noutputs: {a: 1}", "the state 'b' has no output"),
        ("start: a\ntransitions: {a: {x: a, y: {to: a, output: 1}}}", "see the state 'a' on the symbol 'y'"),
        ("start: a\ntransition: {}", "did you mean transitions"),
        ("start: a\ntransitions: {a: {x y: a, x␣y: a}}", "would both be written"),
        ("start: &a [*a]", "not JSON or YAML"),
        ("start: [1]\nmoves: {}", "is a probabilistic automaton"),
        ("[1, 2]", "an automaton must be a mapping"),
        (dot("a -> a [label=x]; a -> b [label=x]"), "the state 'a' on the symbol 'x' has two transitions"),
        (dot('a -> a [label="x/1"]; a -> a [label="x/2"]'), "the state 'a' on the symbol 'x' has two transitions"),
        (
            dot('a -> a [label="x:0.3"]; a -> b [label="x:0.7"]'),
            "the state 'a' on the symbol 'x:0.7' has a probability",
        ),
        (dot("a -> a [label=0.5]; a -> b [label=0.5]"), "has a probability"),
        (dot('a -> a [label="( / push(x)"]'), "uses a stack"),
        (dot("a [label=a]; a -> c [label=x]"), "the state 'a' on the symbol 'x' leads to 'c', which is not a state"),
        (dot('a -> a [label="x/1"]; a -> a [label=y]'), "the symbol 'y' has no output"),
        (dot('a [shape=doublecircle]; a -> a [label="x/1"]'), "both its states and its edges"),
        (dot("a -> a"), "has no label"),
        (dot('a -> b [label="x, ε"]'), "the state 'a' on the symbol 'x, ε' moves without reading"),
        (dot("__start0 -> b; a -> b [label=x]"), "starts in both 'a' and 'b'"),
        ("digraph { a -> a [label=x] }", "it has no start"),
        ("strict " + dot("a -> a [label=x]; a -> a [label=y]"), "not a strict one"),
        ('digraph { "" -> a; a -> a [label=x] }', "name is empty"),
        ("digraph { a -> ", "cannot parse"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_an_automaton_past_the_limits_is_refused(read):
    ring = {str(state): {"x": str((state + 1) % 4001)} for state in range(4001)}
    with pytest.raises(InputError, match="4,001 states"):
        read(json.dumps({"start": "0", "transitions": ring}))


def test_the_kind_of_a_file_is_seen_from_what_it_holds():
    kinds = map(is_deterministic, ["lock", "tomita6", ROOT / "examples/weather.yaml", "absorbing", 3])
    assert list(kinds) == [True, True, False, False, False]
