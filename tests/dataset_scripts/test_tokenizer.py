import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, generate_trace, parse_transcript
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.tokenizer import LEVELS, SYNTAX, tokenizes_by_line
from statetrack.dataset_scripts.trace import marked_text
from statetrack.errors import InputError
from support.paths import FIXTURES

TEXTS = st.lists(st.text() | st.sampled_from([*SYNTAX, "<eos>", "<bos>", " .", "\r\n", "\0"])).map("".join)


@pytest.fixture(scope="module", params=LEVELS)
def tokenizer(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    build_tokenizer(request.param).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


def pieces(tokenizer, text):
    return [text[a:b] for a, b in tokenizer(text, return_offsets_mapping=True).offset_mapping]


def test_one_token_for_each_piece():
    text = ">>> a = 41\n>>> c, a = a, c\n>>> print('c', c)\nc 4"
    assert "|".join(pieces(build_tokenizer(), text)) == (
        "|>>> |a| = |4|1|\n|>>> |c|, |a| = |a|, |c|\n|>>> |print('|c|', |c|)|\n|c| |4"
    )
    assert pieces(build_tokenizer("character"), text) == ["", *text]


@given(TEXTS)
def test_round_trip(tokenizer, text):
    ids = tokenizer(text).input_ids
    assert ids[0] == tokenizer.bos_token_id
    assert tokenizer.decode(ids, skip_special_tokens=True) == text


@pytest.mark.parametrize(
    "trace",
    [
        generate_trace(TraceSettings(digits=3, spacing=2, random_spacing=True)),
        parse_transcript("# é\u2028\x0c\n>>> größe = 'naïve 猫'\n>>> größe\n'naïve 猫'\n>>> print(größe)\nnaïve 猫"),
    ],
)
def test_encoding_by_line_matches_the_whole(tokenizer, trace):
    assert tokenizes_by_line(tokenizer)
    encoded = Encoder(tokenizer).by_line(trace)
    assert encoded == Encoder(tokenizer).whole(trace)
    assert [tokenizer.decode(encoded.ids[a:b]) for a, b in encoded.spans] == [r.value for r in trace.reveals]


def test_the_end_token_that_a_trainer_appends_as_text_is_one_token(tokenizer):
    assert tokenizer("a 4" + tokenizer.eos_token).input_ids == [*tokenizer("a 4").input_ids, tokenizer.eos_token_id]


def test_the_name_of_a_special_token_in_a_trace_stays_text(tokenizer):
    for each in (tokenizer, AutoTokenizer.from_pretrained(FIXTURES / "format-1/finished")):
        text = f"<eos>{each.eos_token}{each.pad_token} 1\n"
        encoded = Encoder(each)(marked_text(text, [(len(text) - 2, len(text))], [()]))
        assert tokenizes_by_line(each) and each.decode(encoded.ids, skip_special_tokens=True) == text


def test_an_enormous_text_is_refused_before_the_library_sees_it():
    other = build_tokenizer()
    other.add_tokens(["one\nmore"])
    for tokenizer, limit in ((other, 2**22), (build_tokenizer(), 2**24)):
        with pytest.raises(InputError, match=f"limit is {limit:,}"):
            Encoder(tokenizer)(marked_text("x" * limit + "1", [(limit, limit + 1)], [()]))


def test_byte_pair_tokens_include_the_space(distilgpt2):
    tokenizer, trace = AutoTokenizer.from_pretrained(distilgpt2), generate_trace(TraceSettings(digits=6))
    encoded = Encoder(tokenizer)(trace)
    assert [tokenizer.decode(encoded.ids[a:b]) for a, b in encoded.spans] == [f" {r.value}" for r in trace.reveals]


@pytest.mark.parametrize("level", ["syntax", "pfsa", "character"])
def test_a_long_line_is_encoded_in_windows_that_change_nothing(level, monkeypatch):
    monkeypatch.setattr("statetrack.dataset_scripts.encoding.WINDOW", 2000)
    pieces = [">>> ", " = ", " = (", ", ", "', ", "print('", ") if random() < ", "0.25", "0.", " ", "é", "€", "🙂", "x"]
    text = "".join(random.Random(0).choices(pieces, k=10_000))
    spans = [(at, at + 1) for at in range(1, len(text)) if text[at] in "x€"]
    trace, encode = marked_text(text, spans, itertools.repeat(())), Encoder(build_tokenizer(level))
    whole = encode.whole(trace)

    sizes, tokenize = [], encode._tokenize
    monkeypatch.setattr(encode, "_tokenize", lambda text, special: sizes.append(len(text)) or tokenize(text, special))
    assert encode.by_line(trace) == whole
    assert max(sizes) == 2000
