import itertools
import json
import math

import datasets
import pytest

from statetrack.dataset_scripts import WordSettings, generate_trace, read_traces
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.tasks.word_problem.words import as_problem, load_problem, word
from statetrack.dataset_scripts.tokenizer import build_tokenizer, word_tokenizer
from statetrack.errors import InputError
from support.paths import outside_data

ORDERS = {"S3": 6, "S4": 24, "A4": 12, "A5": 60, "Z7": 7, "D3": 6, "D5": 10, "parity": 2}
# From jopetty/word-problem (Merrill, Petty and Sabharwal; MIT).
A5_ROW = "16 21 37 34 38 21 18 53", "16 24 43 22 39 23 48 37"


@pytest.mark.parametrize(("name", "order"), ORDERS.items())
def test_a_group_is_one_and_its_generators_reach_all_of_it(name, order):
    group = load_problem(name)
    assert len(group.symbols) == order and "0" in group.generators
    for a in group.symbols:
        assert group.product("0", a) == a
        assert {group.product(a, b) for b in group.symbols} == set(group.symbols)
    for a, b, c in itertools.product(group.symbols[-5:], repeat=3):
        assert group.product(group.product(a, b), c) == group.product(a, group.product(b, c))
    reached = {"0"}
    for _ in range(order):
        reached = {group.product(a, b) for a in reached for b in group.generators}
    assert reached == set(group.symbols)


def test_elements_are_numbered_as_the_field_numbers_them():
    assert load_problem("A5").solve(A5_ROW[0].split()) == A5_ROW[1].split()
    assert load_problem("Z12").solve(["7", "8", "11"]) == ["7", "3", "2"]
    assert load_problem("D3").elements == load_problem("S3").elements
    assert load_problem("D4").elements[:3] == [(0, 1, 2, 3), (0, 3, 2, 1), (1, 0, 3, 2)]
    assert len(load_problem("S5").generators) == 1 + math.comb(5, 2)


@pytest.mark.parametrize(("file", "rows"), [("A5=2.csv", 3600), ("A5=8.csv", 100)])
def test_the_generator_agrees_with_every_row_of_the_fields_files(file, rows):
    words = list(read_traces(outside_data(f"word-problem/{file}")))
    assert len(words) == rows
    assert all(load_problem("A5").solve(each.inputs) == each.values for each in words)


@pytest.mark.parametrize("name", ["arithmetic", "brackets"])
def test_an_expression_means_what_python_means(name):
    for length, index in itertools.product([*range(1, 20), 256], range(20)):
        each = generate_trace(WordSettings(name, length), index=index)
        assert len(each.inputs) == length + 1 and each.reveals[0].commands == length
        assert each.values == [str(eval(each.text.removesuffix("=")) % 5)]
        assert ("(" in each.text) == (name == "brackets" and length > 2)


@pytest.mark.parametrize("text", ["1 + =", "1 2 =", "( 1 =", "1 ) =", "1 + 2", "1 = 1 =", "* 1 =", "( ) ="])
def test_a_broken_expression_is_refused(text):
    with pytest.raises(InputError, match="expression"):
        load_problem("brackets").solve(text.split())


def test_targets_are_aligned_and_never_in_the_input():
    tokenizer = word_tokenizer(load_problem("Z12").symbols)
    encoded = Encoder(tokenizer)(word(["7", "8", "11"], ["7", "3", "2"], "Z12"))
    assert tokenizer.decode(encoded.ids[:-1]) == "<bos> 7 8 11" and encoded.ids[:-1] == tokenizer("7 8 11").input_ids
    assert [tokenizer.decode(encoded.ids[start - 1]) for start, _ in encoded.spans] == ["7", "8", "11"]
    assert tokenizer.decode(encoded.labels) == "7 3 2"
    with pytest.raises(InputError, match="none for '11'"):
        Encoder(build_tokenizer())(word(["11"], ["11"], "Z12"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "seed,input,target\n1,{},{}\n"),
        ("a.csv", '\ufeffMy words\r\n\r\nTarget ; INPUT\r\n"{1}";{0}\r\n;\r\n'),
        ("a.jsonl", json.dumps({"input": A5_ROW[0], "target": list(map(int, A5_ROW[1].split()))}).join("{}")),
    ],
)
def test_a_word_is_read_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_text(content.format(*A5_ROW))
    (each,) = read_traces(tmp_path / name)
    assert (each.text, " ".join(as_problem(each, "A5").values)) == A5_ROW


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 2 3,1 3", "line 2 has 3 inputs and 2 targets"),
        ("1 2,", "line 2: the target has 0 symbols"),
        ("1 6,1 0", "line 2 is not a word of Z6: '6' is not one of its 6 symbols"),
        ("1 2 3,1 3 1", "line 2 is not a word of Z6: the target after 3 symbols is 0, not '1'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    (tmp_path / "a.csv").write_text(f"input,target\n{row}\n")
    with pytest.raises(InputError, match=cause):
        as_problem(next(read_traces(tmp_path / "a.csv")), "Z6")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"problem": "Q8"}, "must be a group such as"),
        ({"problem": "S12"}, "from 2 to 7"),
        ({"problem": "brackets", "generators": True}, "no generators"),
        ({"spacing": 4}, "spacing is 4"),
        ({"length": 0}, "length is 0"),
    ],
)
def test_bad_settings_are_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        WordSettings(**fields)


def test_the_corpus_and_its_csv_hold_the_same_words(tmp_path, cli):
    sizes = "--train_traces", 3, "--test_traces", 2
    run = cli("data", "word_problem", "--problem", "A5", "brackets", *sizes, "--csv", "--output_dir", tmp_path)
    assert run.status == 0
    assert (tmp_path / "a5/train.csv").read_text().startswith("seed,input,target\n0,")
    for config, split in itertools.product(["a5", "brackets"], ["train", "test_blind_8"]):
        rows = datasets.load_dataset(str(tmp_path), config, split=split)
        for source in (
            read_traces(tmp_path, config=config, split=split),
            read_traces(tmp_path / config / f"{split}.csv"),
        ):
            assert [(each.text, " ".join(each.values)) for each in source] == [(r["input"], r["target"]) for r in rows]
    assert "word problems alone" in cli("data", "repl", "--csv", "--output_dir", tmp_path / "other").err


@pytest.mark.parametrize("name", ["S3", "A5", "S5"])
def test_a_point_is_followed_through_the_same_input_as_the_product(name):
    whole, point = (generate_trace(WordSettings(each, 40, generators=True)) for each in (name, f"{name}_point"))
    place, places = 0, []
    for symbol in whole.inputs:  # a step puts at each place i what stood at place element[i]
        place = load_problem(name).elements[int(symbol)].index(place)
        places.append(str(place))
    assert point.inputs == whole.inputs and point.values == places
    assert set(point.choices(0)) == set(places) and len(set(places)) == int(name[1])


def test_a_flip_flop_holds_its_last_bit_for_longer_than_a_window_would():
    assert load_problem("flip_flop").solve(list("1-0--01-")) == list("11000011")
    with pytest.raises(InputError, match="symbol 1 cannot be '-'"):
        load_problem("flip_flop").solve(["-", "1"])
    words = [generate_trace(WordSettings("flip_flop", 128, None), index=index) for index in range(400)]
    assert sum(set(each.inputs[-32:]) == {"-"} for each in words) > 30  # of which a window of 32 would miss half
    assert 160 < sum(each.values == ["1"] for each in words) < 240
