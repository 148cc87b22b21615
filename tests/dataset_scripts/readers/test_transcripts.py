import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statetrack.dataset_scripts import TraceSettings, generate_trace, parse_transcript
from statetrack.dataset_scripts.readers.sessions import transcripts
from statetrack.dataset_scripts.tasks.transcripts.session import render
from statetrack.errors import InputError

CLEAN = ">>> a = 4\n>>> b = 9\n>>> a, b = b, a\n>>> print('a', a)\na 9\n"
BANNER = 'Python 3.11.7 (main) [GCC 12.2.0] on linux\nType "help", "copyright", "credits" or "license" for more.\n'
SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "banner": f"me@box:~$ python3\n{BANNER}{CLEAN}>>> exit()\n",
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "comments": "# mine\n>>> # start\n" + CLEAN.replace("4\n", "4  # four\n").replace("a 9", "# it says\na 9"),
    "trailing prompt": CLEAN + ">>> ",
    "double quotes": CLEAN.replace("'", '"'),
    "tight": CLEAN.replace(" = ", "=").replace(", ", ",").replace(">>> ", ">>>"),
    "loose": "".join(f"\t{line}  \n" for line in CLEAN.replace(" ", "  ").splitlines()),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "print(a)": CLEAN.replace("'a', ", "").replace("a 9", "9"),
    "another label": CLEAN.replace("'a'", "'a is 9 or'").replace("\na 9", "\na is 9 or 9"),
    "bare name": CLEAN.replace("print('a', a)\na ", "a\n"),
    "tuple set-up": CLEAN.replace("a = 4\n>>> b = 9", "a, b = 4, 9"),
    "semicolons": CLEAN.replace("4\n>>>", "4;"),
    "colours": CLEAN.replace(">>> ", "\x1b[1;35m>>> \x1b[0m"),
    "brackets": CLEAN.replace("a, b = b, a", "(a, b) = [b, a]"),
    "ipython": "IPython 8.1 -- enhanced\n\nIn [1]: a, b = 4, 9\n\nIn [2]: a, b = b, a\nIn [3]: a\nOut[3]: 9\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_changes_nothing(spelling):
    trace = parse_transcript(SPELLINGS[spelling])
    assert render(trace.statements).text == CLEAN
    (reveal,) = trace.reveals
    assert trace.text[reveal.start : reveal.end] == "9"
    assert trace.text[reveal.end :].partition("\n")[0].strip() == ""


@given(
    st.builds(
        TraceSettings,
        variables=st.integers(2, 26),
        commands=st.sampled_from(["swaps", "permutations"]),
        length=st.integers(0, 20),
        spacing=st.none() | st.integers(1, 5),
        random_spacing=st.booleans(),
        digits=st.integers(2, 9),
        repeats=st.booleans(),
    ),
    st.integers(0, 10**6),
)
def test_render_parse_render(settings, index):
    trace = generate_trace(settings, index=index)
    parsed = parse_transcript(trace.text)
    assert (parsed.text, parsed.reveals) == (trace.text, trace.reveals)
    assert render(parsed.statements) == trace


@given(st.integers(0, len(CLEAN)), st.integers(0, 3), st.text(max_size=5) | st.sampled_from(list("()[],=#'\n*-.")))
def test_damage_gives_a_trace_or_a_message(start, removed, added):
    try:
        trace = parse_transcript(CLEAN[:start] + added + CLEAN[start + removed :], "file")
    except InputError as error:
        assert re.fullmatch(r"file.*", str(error))
    else:
        assert [trace.text[r.start : r.end] for r in trace.reveals] == [
            r.value for r in render(trace.statements).reveals
        ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("a = b", "not a permutation"),
        ("a, b = b, b", "not a permutation"),
        ("a, a = a, a", "one name twice"),
        ("a, b = b, 1", "not a permutation"),
        ("a, b = 1, 2, 3", "one plain name"),
        ("a = 1 + 1", "other than an integer"),
        ("a = True", "other than an integer"),
        ("a = 'x\\ny'", "other than an integer"),
        ("a = 0x" + "f" * 9000, "other than an integer"),
        ("a += 1", "not an assignment"),
        ("a = b = 1", "not an assignment"),
        ("print(a, b + 1)", "not an assignment"),
        ("print(a, end='')", "not an assignment"),
        ("print = 1", "assigns to one of"),
        ("print(a); a = 1", "goes on after"),
        ("a, c = c, a", "'c' is used before"),
        ("a = (", "not valid Python"),
        ("a = \0", "not valid Python"),
        ("a = " + "(" * 30_000 + ")" * 30_000, "not valid Python"),
        ("a = " + "-" * 60_000 + "1", "nested too deeply"),
        ("a = 1" + "+1" * 30_000, "nested too deeply"),
        ("a = 1 # " + "é" * 33_000, "64 KiB"),
        ("; ".join(f"v{i} = 1" for i in range(25)), "26 variables"),
        ("print(a)", "has no output"),
    ],
    ids=lambda text: text[:20].replace("\0", "NUL"),
)
def test_refusal_names_line_and_cause(source, cause):
    with pytest.raises(InputError, match=f"^mine.txt, line 6: .*{cause}"):
        parse_transcript(f"{CLEAN}>>> {source}\n{CLEAN}", "mine.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("a 9", "a 4"), "line 5: the output is 'a 4', but the statements give 'a 9'"),
        (CLEAN.replace("a 9", "a 99"), "line 5: the output is 'a 99'"),
        (CLEAN + "a 9\n", "line 6: 'a 9' follows no prompt"),
        ("a = 1\n" + CLEAN, "line 1: 'a = 1' follows no prompt"),
        (CLEAN + ">>> quit()\n>>> a = 1\n", "line 7: the session goes on after it has exited"),
        (">>> a = 1\n", "line 1: the trace ends without any reveal"),
        (" \n", "is empty"),
    ],
)
def test_inconsistent_transcript(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_transcript(text)


def test_statement_limit(monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_LENGTH", 4)
    parse_transcript(CLEAN)
    with pytest.raises(InputError, match=r"line 6: .* more than the limit"):
        parse_transcript(CLEAN * 2)


def test_nothing_is_executed(tmp_path):
    with pytest.raises(InputError):
        parse_transcript(f">>> a = open({str(tmp_path / 'made')!r}, 'w')\n")
    assert not any(tmp_path.iterdir())
