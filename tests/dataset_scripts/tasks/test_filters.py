import math
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statetrack.dataset_scripts import Automaton, PfsaSettings, generate_trace, parse_transcript, random_automaton
from statetrack.errors import InputError
from support.pfsa import conditionals, enumerated, executed, maybe, outputs, program, session

SWAPS = st.builds(
    PfsaSettings,
    variables=st.integers(2, 5),
    length=st.integers(0, 7),
    spacing=st.sampled_from([1, 2, None]),
    full_spacing=st.sampled_from([None, 3]),
    random_start=st.booleans(),
)
MOVES = st.builds(
    PfsaSettings,
    automaton=st.builds(random_automaton, st.integers(0, 99), states=st.integers(2, 5)),
    length=st.integers(0, 4),
    full_spacing=st.sampled_from([None, 2]),
    adversarial=st.booleans(),
)


def assert_is_exact(trace):
    expected = [probabilities for probabilities, _ in conditionals(enumerated(trace), trace.values)]
    assert trace.probabilities == [pytest.approx(each, abs=1e-12) for each in expected]


@given(SWAPS | MOVES, st.integers(0, 999))
def test_the_filter_agrees_with_enumeration(settings, index):
    assert_is_exact(generate_trace(settings, index=index))


@given(st.data())
def test_and_with_resets_repeats_late_variables_and_full_permutations(data):
    names, lines = ["a", "b"], ["a, b = 1, 1" if data.draw(st.booleans()) else "a, b = 1, 2"]
    for kind in data.draw(st.lists(st.sampled_from(["set", "maybe", "maybe", "permute", "show"]), max_size=12)):
        order = data.draw(st.permutations(names))
        if kind == "set":
            name = data.draw(st.sampled_from("abcd"))
            names += [] if name in names else [name]
            lines.append(f"{name} = {data.draw(st.integers(1, 6))}")
        elif kind == "permute":
            lines.append(f"{', '.join(names)} = {', '.join(order)}")
        else:
            lines.append(maybe(*order[:2], 0.25) if kind == "maybe" else f"print('{order[0]}', {order[0]})")
    lines.append("print('a', a)")
    code = compile("\n".join(lines), "<trace>", "exec")
    shown = iter(outputs(code, random=lambda: data.draw(st.sampled_from([0.0, 0.9]))))
    assert_is_exact(session(*(f"{line[7]} {next(shown)}" if line.startswith("print") else line for line in lines)))


@pytest.mark.parametrize(
    "settings", [PfsaSettings(3, 5), PfsaSettings(5, 6, 2), PfsaSettings(length=4, automaton=random_automaton(1))]
)
def test_the_filter_agrees_with_really_running_the_trace(settings):
    compared = 0
    for index in range(4):
        trace = generate_trace(settings, index=index)
        for exact, (seen, runs) in zip(
            trace.probabilities, conditionals(executed(trace, 4000), trace.values), strict=True
        ):
            assert seen.keys() <= exact.keys()
            for value, p in exact.items():
                assert abs(seen.get(value, 0) - p) <= 4 * math.sqrt(p * (1 - p) / runs) + 1e-12
            compared += len(exact) > 1 and runs > 500
    assert compared >= 4


@pytest.mark.parametrize("settings", [PfsaSettings(3), PfsaSettings(automaton=random_automaton(1))])
def test_the_generator_samples_outcomes_with_the_exact_probabilities(settings):
    """The likeliest value and the least likely one must each come up as often as the filter says."""
    for choose in (max, min):
        surplus = variance = 0
        for trace in (generate_trace(settings, index=index) for index in range(300)):
            for exact, value in zip(trace.probabilities, trace.values, strict=True):
                p = exact[chosen := choose(exact, key=exact.get)]
                surplus, variance = surplus + (value == chosen) - p, variance + p * (1 - p)
        assert variance > 300 and abs(surplus) < 4 * math.sqrt(variance)


def test_a_long_trace_does_not_underflow():
    trace = generate_trace(PfsaSettings(5, 20_000))
    assert sum(math.log2(each[value]) for each, value in zip(trace.probabilities, trace.values, strict=True)) < -5000
    assert all(sum(each.values()) == pytest.approx(1, abs=1e-12) for each in trace.probabilities)


def test_a_state_too_unlikely_for_a_float_can_still_prove_true():
    """Two coins, which always and rarely show heads. After 400 heads, a tail leaves only the second."""
    toss = [[1, 0, 0], [0, 0.1, 0.1], [0, 0.9, 0.9]]
    coins = Automaton([0.5, 0.5, 0], {"toss": toss}, {"side": ["heads", "heads", "tails"]})
    text = "".join(f">>> m.step('toss')\n>>> print(m.side)\n{side}\n" for side in ["heads"] * 400 + ["tails"] * 2)
    probabilities = parse_transcript(text, automaton=coins).probabilities
    assert probabilities[200]["tails"] == pytest.approx(0.9e-200, rel=1e-9, abs=0)
    assert probabilities[-1] == pytest.approx({"heads": 0.1, "tails": 0.9})


def test_eight_variables_need_no_matrix_and_nine_are_refused():
    trace = generate_trace(PfsaSettings(8, 10))
    tracemalloc.start()
    assert_is_exact(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < math.factorial(8) ** 2 / 20
    with pytest.raises(InputError, match=r"line 2: .* limit of 8 variables"):
        session("a, b, c, d, e, f, g, h, i = 1, 2, 3, 4, 5, 6, 7, 8, 9", maybe("a", "b"), "a 1")


@pytest.mark.parametrize("value", ["3", "7", "ten"])
def test_an_impossible_reveal_names_its_line(value):
    with pytest.raises(
        InputError, match=f"mine.txt, line 6: the reveal is impossible: b shows '{value}', but can only be '1'"
    ):
        session("a, b, c = 1, 2, 3", maybe("a", "b"), "a 2", f"b {value}", source="mine.txt")


def test_a_trace_is_valid_python():
    trace = generate_trace(PfsaSettings(4, 6, swap_probabilities=[1]))
    assert trace.text.startswith(">>> from random import random\n") and list(outputs(program(trace))) == trace.values
