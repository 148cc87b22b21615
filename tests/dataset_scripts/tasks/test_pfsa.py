import json
from dataclasses import astuple

import datasets
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statetrack.dataset_scripts import (
    PfsaSettings,
    build_tokenizer,
    generate_trace,
    load_automaton,
    parse_transcript,
    random_automaton,
    read_traces,
)
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.tasks.transcripts.automata import ABSORBING
from statetrack.dataset_scripts.tasks.transcripts.rewriting import TrainedOnTranscripts
from statetrack.dataset_scripts.trained_on import rewrite_for
from statetrack.errors import InputError
from support.paths import ROOT
from support.pfsa import maybe, session

WEATHER = load_automaton(ROOT / "examples/weather.yaml")
TOKENIZER = build_tokenizer("pfsa")
SETTINGS = st.builds(
    PfsaSettings,
    variables=st.integers(3, 5),
    length=st.integers(0, 12),
    spacing=st.sampled_from([1, 3, None]),
    full_spacing=st.sampled_from([None, 1, 4]),
    swap_probabilities=st.sampled_from([(0.5,), (0.1, 1e-05, 1), (0.255, 1 / 3)]),
    random_start=st.booleans(),
    adversarial=st.booleans(),
    automaton=st.sampled_from([None, None, WEATHER, random_automaton(0)]),
)
EXAMPLE = (ROOT / "examples/unobserved.txt").read_text()


@given(SETTINGS, st.integers(0, 999))
def test_render_parse_render(settings, index):
    trace = generate_trace(settings, index=index)
    parsed = parse_transcript(trace.text, automaton=settings.automaton)
    assert parsed.statements == trace.statements and parsed.probabilities == trace.probabilities
    assert [astuple(reveal)[:6] for reveal in parsed.reveals] == [astuple(reveal)[:6] for reveal in trace.reveals]
    assert rewrite_for(parsed, None).trace.text == trace.text and trace.reveals[-1].commands == settings.length
    encoded = Encoder(TOKENIZER)(trace)
    assert encoded == Encoder(TOKENIZER).whole(trace) and TOKENIZER.decode(encoded.ids[1:]) == trace.text


def test_full_reveals_are_periodic():
    trace = generate_trace(PfsaSettings(5, 20, spacing=None, full_spacing=8))
    assert [(r.commands, r.name) for r in trace.reveals[:-1]] == [(at, name) for at in (8, 16) for name in "abcde"]


def test_a_training_trace_is_left_alone():
    for settings in (PfsaSettings(), PfsaSettings(random_start=True), PfsaSettings(automaton=ABSORBING)):
        trace = generate_trace(settings)
        shown = rewrite_for(trace, TrainedOnTranscripts.of([trace]))
        assert (shown.trace.text, shown.notes) == (trace.text, set())


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("print(middle)\nkey", "middle\n'key'"),
        lambda text: text.replace("print(middle)\nkey", 'print("it is", middle)\n\n# a comment\nit  is key '),
        lambda text: text.replace(">>> ", "In [1]: ").replace("print(right)\nball", "right\nOut[1]: 'ball'"),
        lambda text: text.replace(
            "if random() < 0.5 else (left, middle)", "if random( )<.50 else(left,middle)  # coin"
        ),
        lambda text: text.replace(">>> from random import random\n", ""),
    ],
)
def test_spelling_makes_no_difference(change):
    assert change(EXAMPLE) != EXAMPLE
    changed, clean = parse_transcript(change(EXAMPLE)), parse_transcript(EXAMPLE)
    assert changed.probabilities == clean.probabilities
    assert [changed.text[reveal.start : reveal.end] for reveal in changed.reveals] == clean.values


def test_markdown_fences(tmp_path):
    lines = EXAMPLE.splitlines(keepends=True)
    fences = [lines[:1], lines[1:4], lines[4:], lines]
    (tmp_path / "notes.md").write_text("".join(f"```pycon\n{''.join(fence)}```\n" for fence in fences))
    assert [trace.values for trace in read_traces(tmp_path / "notes.md")] == [["key", "ball", "coin"]] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (maybe("a", "b", 1.5), "not between 0 and 1"),
        (maybe("a", "b", True), "not between 0 and 1"),
        (maybe("a", "b", "p"), "not an unobserved swap"),
        (maybe("a", "a"), "not an unobserved swap"),
        (maybe("a", "b").replace("<", ">"), "not an unobserved swap"),
        ("a, b = (a, b) if random() < 0.3 else (b, a)", "not an unobserved swap"),
        (maybe("a", "z"), "'z' is used before"),
        ("m.step('x')", "both variables and lines of an automaton"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        session("a, b = 1, 2", line, "a 1")


@pytest.mark.parametrize(
    ("text", "automaton", "cause"),
    [
        (">>> m.step('x')\n>>> m.u\n0\n", None, "line 1: .* name its file in --automaton"),
        (">>> m.u\n0\n>>> m.step('y')\n", ABSORBING, "line 3: 'y' is not a move"),
        (">>> m.step('x')\n>>> m.v\n0\n", ABSORBING, "line 2: 'v' is not an observation"),
        (">>> m.u\n1\n", ABSORBING, "line 2: the reveal is impossible"),
        (">>> print('u', m.u)\nv 0\n", ABSORBING, "line 2: the output is 'v 0'"),
    ],
)
def test_a_trace_must_suit_its_automaton(text, automaton, cause):
    with pytest.raises(InputError, match=cause):
        parse_transcript(text, automaton=automaton)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    from statetrack.cli import main

    folder = tmp_path_factory.mktemp("pfsa") / "corpus"
    assert main(["data", "pfsa", f"--output_dir={folder}", "--length=8", "--train_traces=3", "--test_traces=2"]) == 0
    return folder


def test_the_corpus_has_its_configs_and_exact_distributions(corpus):
    configs = json.loads((corpus / "corpus.json").read_text())["configs"]
    sampled = ["s3-partial", "s5-partial", "s3-full", "s5-full", "automaton"]
    assert list(configs) == [*sampled, "adversarial-joint", "adversarial-marginal"]
    assert [name for name, config in configs.items() if "train" in config["splits"]] == sampled
    for name in ("s5-full", "automaton", "adversarial-joint"):
        rows = datasets.load_dataset(str(corpus), name, split="test")
        for row, trace in zip(rows, read_traces(corpus, config=name), strict=True):
            stored = list(map(dict, map(zip, row["reveal_choices"], row["reveal_probabilities"])))
            assert stored == trace.probabilities and any(len(each) > 1 for each in stored)
            assert [row["text"][start:end] for start, end in row["reveal_spans"]] == row["reveal_values"]


def test_rows_keep_their_automaton_in_any_file(corpus, tmp_path):
    rows = datasets.load_dataset(str(corpus), "automaton", split="test")
    expected = [trace.probabilities for trace in read_traces(corpus, config="automaton")]
    table = pandas.DataFrame(rows.to_list())
    for name, write in {"a.csv": table.to_csv, "a.jsonl": rows.to_json, "a.parquet": rows.to_parquet}.items():
        write(tmp_path / name)
        assert [trace.probabilities for trace in read_traces(tmp_path / name)] == expected


def test_the_belief_command(cli, corpus, tmp_path):
    example, plot = ROOT / "examples/unobserved.txt", tmp_path / "belief.png"
    reveals = cli("belief", example, "--json", "--plot", plot).json["reveals"]
    assert [(each["line"], each["variable"], each["probabilities"]) for each in reveals] == [
        (6, "middle", {"ball": 0.375, "coin": 0.375, "key": 0.25}),
        (9, "right", {"ball": 0.5, "coin": 0.5}),
        (11, "left", {"coin": 1.0}),
    ]
    assert plot.read_bytes().startswith(b"\x89PNG") and "exists" in cli("belief", example, "--plot", plot).err
    assert "line 6: middle shows key, of   ball: 0.375" in cli("belief", example).out
    assert cli("belief", ROOT / "examples/session.txt", "--json").status == 0

    adversarial = (corpus, "--dataset_config_name=adversarial-joint", "--split=test_long", "--json")
    first, _ = cli("belief", *adversarial, "--tracker=joint", "--precision=fp16").json["traces"]
    assert first["reveals"][3]["mass"] == 1 / 16 and first["reveals"][30]["probabilities"] is None
    assert "has more" in cli("belief", *adversarial, "--plot", tmp_path / "other.png").err
    (tmp_path / "m.txt").write_text(">>> m.step('day')\n>>> m.ground\n'wet'\n")
    found = cli("belief", tmp_path / "m.txt", "--automaton", ROOT / "examples/weather.yaml", "--json").json
    assert found["reveals"][0]["probabilities"] == pytest.approx({"dry": 0.7, "wet": 0.3})


def test_an_option_of_another_corpus_is_refused(cli, tmp_path):
    assert (
        "'digits' is not an option of the corpus pfsa"
        in cli("data", "pfsa", "--digits=2", "--output_dir", tmp_path).err
    )


def test_a_million_commands_are_allowed_unless_their_full_reveals_could_pass_the_limit():
    assert PfsaSettings(5, length=1_000_000).length == 1_000_000
    with pytest.raises(InputError, match="length is 1000000"):
        PfsaSettings(8, length=1_000_000, full_spacing=1)
