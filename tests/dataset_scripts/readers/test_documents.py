import json
import textwrap

import pytest

from statetrack.dataset_scripts import parse_transcript, read_traces
from statetrack.errors import InputError
from support.paths import FIXTURES

SESSIONS = FIXTURES / "sessions"
VALUES = {
    "reveal_tuple.txt": [["6", "3"]],
    "reveal_print_two.txt": [["6", "3"]],
    "output_as_comment.txt": [["6"]],
    "prose.rst": [["6"]],
    "docstring.py": [["6"]],
    "notebook.ipynb": [["6"]],
    "unrelated_fence.md": [["6"]],
    "wrapped.json": [["2", "9"], ["4", "1"]],
}
SWAP = ">>> p, q = 3, 6\n>>> p, q = q, p\n"


def values(path, **options):
    traces = list(read_traces(path, **options))
    assert all(trace.text[each.start : each.end] == each.value for trace in traces for each in trace.reveals)
    return [trace.values for trace in traces]


def markdown(folder, *fences):
    (folder / "a.md").write_text("".join(f"Prose.\n\n```python\n{fence}\n```\n" for fence in fences))
    return folder / "a.md"


def notebook(folder, *cells):
    def cell(source, printed=None, result=None, count=None):
        outputs = [{"output_type": "stream", "name": "stdout", "text": printed}] if printed else []
        outputs += [{"output_type": "execute_result", "data": {"text/plain": result}}] if result else []
        return {"cell_type": "code", "metadata": {}, "source": source, "outputs": outputs, "execution_count": count}

    content = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell(*each) for each in cells]}
    (folder / "a.ipynb").write_text(json.dumps(content))
    return folder / "a.ipynb"


@pytest.mark.parametrize("name", VALUES)
def test_the_quickstart_model_gets_ordinary_files_right(quickstart, cli, name):
    assert values(SESSIONS / name) == VALUES[name]
    run = cli("eval", quickstart.model, SESSIONS / name, "--json")
    assert (run.json["reveals"], run.json["reveal_accuracy"]) == (sum(map(len, VALUES[name])), 1)
    assert ("Left out 1 of the 2 sessions" in run.err and "line 2: 'len(" in run.err) == (name == "unrelated_fence.md")


def test_a_block_is_unsupported_and_not_invalid():
    with pytest.raises(InputError, match=r"line 2: .* is unsupported.*--trust_outputs"):
        values(SESSIONS / "multiline_statement.md")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("[q, p]\n[3,6]", ["3", "6"]),
        ("print((p, q))\n(6, 3)", ["6", "3"]),
        ("p,\n(6,)", ["6"]),
        ("print('p =', p, 'and 6 q =', q)\np = 6 and 6 q = 3", ["6", "3"]),
        ("print(f'{p}, {q=}')\n6, q=3", ["6", "3"]),
        ("print('p={}, q={}'.format(p, q))\np=6, q=3", ["6", "3"]),
        ("print('{{{1}}} {0:d} {x!r}'.format(p, q, x=p))\n{3} 6 6", ["3", "6", "6"]),
        ("print('%d%% and %s' % (p, q))\n6% and 3", ["6", "3"]),
        ("p = 'a'\n>>> print('p is %r' % p)\np is 'a'", ["a"]),
        ("print('p: ' + str(p) + ', q: ' + repr(q))\np: 6, q: 3", ["6", "3"]),
        ("print(p, q, sep='-')\n6-3", ["6", "3"]),
        ("print('done')\ndone\n>>> p\n6", ["6"]),
        ("p, q = (q,\n...     p)\n>>> p\n3", ["3"]),
        ("p\n# 6\n6", ["6"]),
        ("p, q = 'a b', 'c'\n>>> print(p, q)\na b c\n>>> p, q\n('a b', \"c\")", ["a b", "c", "a b", "c"]),
        ("p, q = (q, p) if random() < 0.5 else (p, q)\n>>> p, q\n(3, 6)", ["3", "6"]),
    ],
)
def test_ways_to_reveal(lines, expected):
    trace = parse_transcript(f"{SWAP}>>> {lines}\n")
    assert trace.values == [trace.text[each.start : each.end] for each in trace.reveals] == expected


@pytest.mark.parametrize(
    "shown",
    [
        *("'{:x}'.format(p)", "'{} {}'.format(p)", "'{'.format(p)", "'{0.real}'.format(p)", "'{}'.format(p, f())"),
        *("'%3d' % p", "'%s' % (p, q)", "'%s %s' % p", "p + q", "1 + 2", "p, end=''", " + ".join(["str(p)"] * 900)),
    ],
    ids=lambda shown: shown[:20],
)
def test_a_format_that_is_not_followed_is_refused(shown):
    with pytest.raises(InputError, match=r"line 3: .* is (unsupported|nested too deeply)"):
        parse_transcript(f"{SWAP}>>> print({shown})\n6\n")


@pytest.mark.parametrize("lines", ["p, q\n(3, 6)", "print(p, q)\n63", "print(p, q)\n6", "p\n# 3"])
def test_a_wrong_output_is_never_taken(lines):
    with pytest.raises(InputError, match=r"line [34]: the "):
        parse_transcript(f"{SWAP}>>> {lines}\n")


@pytest.mark.parametrize(
    ("fences", "expected", "left_out"),
    [
        ([">>> p = 3", ">>> q = 6", ">>> x = 1\n>>> x\n1", ">>> p, q = q, p\n>>> p\n6"], [["6"], ["1"]], 0),
        ([SWAP, ">>> len('x')\n1", ">>> p\n6"], [["6"]], 1),
        ([SWAP + ">>> q\n3", ">>> p += 1", ">>> p\n7"], [["3"]], 2),
        ([f">>> x = 5\n>>> x\n5\n>>> x + 1\n6\n{SWAP}>>> p\n6"], [["6"]], 1),
        ([SWAP + ">>> p", SWAP + ">>> q\n3"], [["3"]], 1),
        ([">>> change()", SWAP + ">>> p\n9", SWAP + ">>> q\n3"], [["3"]], 2),
    ],
)
def test_what_is_left_out_is_counted_and_spoils_nothing(tmp_path, caplog, fences, expected, left_out):
    assert values(markdown(tmp_path, *fences)) == expected
    assert f"Left out {left_out} of the {len(fences)} " in caplog.text if left_out else not caplog.text


def test_a_contradiction_stops_a_document_that_is_all_in_our_language(tmp_path):
    with pytest.raises(InputError, match="line 15: the output is '3'"):
        values(markdown(tmp_path, SWAP + ">>> p\n6", SWAP + ">>> p\n3"))


def test_a_notebook_pairs_each_print_with_its_line(tmp_path):
    path = notebook(
        tmp_path,
        ["%matplotlib inline"],
        ["p = 3\nq = 6"],
        ["print(p)\np, q = q, p\nq\nprint('now', p)\np, q", "3\nnow 6\n", "(6, 3)"],
    )
    assert values(path) == [["3", "6", "6", "3"]]
    assert next(read_traces(path)).line_of(1) == "4 of cell 3"


def test_a_print_that_ends_no_line_is_given_no_others_output(tmp_path):
    path = notebook(tmp_path, ["print(1, end='')\nprint('a\\nb')", "1a\nb\n"])
    assert values(path, trust_outputs=True) == [["1a\nb"]]


def test_trusted_outputs_are_the_answers_as_they_stand(tmp_path):
    session = (
        ">>> def f(x):\n...     return [x]\n...\n>>> y = f(1)\n# a comment\n>>> f(y)\n[[1]]\n"
        ">>> print('a\\n\\nb')\na\n<BLANKLINE>\nb\n\nProse.\nIn [1]: 2 + 2\n\nOut[1]: 5\n"
    )
    (tmp_path / "a.txt").write_text(session)
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": session}))
    for path in (tmp_path / "a.txt", tmp_path / "a.jsonl", markdown(tmp_path, session.rstrip())):
        assert values(path, trust_outputs=True) == [["[[1]]", "a\n\nb", "5"]]
        assert next(read_traces(path, trust_outputs=True)).text == session.replace("<BLANKLINE>", "")


FENCED = f"```python\n{SWAP}>>> p\n6\n```\nProse.\n"


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "!!! note\n" + textwrap.indent(FENCED, "    ")),
        ("a.md", f"<pre><code>\n{SWAP}>>> p\n6\n</code></pre>\n"),
        ("a.py", f'"""\n{FENCED}"""\n'),
        ("a.rst", FENCED.replace("`", "~")),
    ],
)
def test_the_end_of_a_block_is_no_output(tmp_path, name, text, trust):
    (tmp_path / name).write_text(text)
    assert values(tmp_path / name, trust_outputs=trust) == [["6"]]


def test_a_fence_is_trusted_as_output_only_if_it_was_printed(tmp_path):
    (tmp_path / "a.txt").write_text(FENCED * 2 + ">>> print(reply)\n```\nx\n```\n")
    assert values(tmp_path / "a.txt", trust_outputs=True) == [["6", "6", "```\nx\n```"]]


def test_a_trusted_session_keeps_the_code_that_it_needs(tmp_path):
    path = notebook(
        tmp_path, ["import math"], ["1 + 1", None, "2"], ["for x in (1, 2):\n    print(math.exp)", "a\nb\n"]
    )
    first, second = read_traces(path, trust_outputs=True)
    assert first.text == ">>> import math\n>>> for x in (1, 2):\n...     print(math.exp)\na\nb\n"
    assert (first.values, second.values) == (["a\nb"], ["2"])


@pytest.mark.parametrize("trust", [False, True])
def test_nothing_is_executed(tmp_path, trust):
    code = f"open({str(tmp_path / 'made')!r}, 'w').write('x')"
    (tmp_path / "a.py").write_text(f'"""\n>>> {code}\n1\n{SWAP}>>> p\n6\n"""\n{code}\n')
    for path in (tmp_path / "a.py", notebook(tmp_path, [code, None, "1"], ["p = 6\np", None, "6"])):
        assert values(path, trust_outputs=trust)[-1][-1] == "6"
    assert not (tmp_path / "made").exists()


def test_a_folder_passes_over_documents_without_sessions(tmp_path, caplog):
    (tmp_path / "a.txt").write_text(SWAP + ">>> p\n6\n")
    (tmp_path / "script.py").write_text("print(1)\n")
    assert values(tmp_path) == [["6"]] and "script.py" in caplog.text


def test_a_damaged_notebook_is_named(tmp_path):
    (tmp_path / "a.ipynb").write_text("{")
    with pytest.raises(InputError, match="not a readable notebook"):
        values(tmp_path / "a.ipynb")


def test_sessions_without_outputs_are_called_that(tmp_path):
    (tmp_path / "a.txt").write_text(SWAP)
    cleared = notebook(tmp_path, ["p = 3\np"], ["len('x')"])
    for path, trust in (
        (cleared, False),
        (cleared, True),
        (markdown(tmp_path, SWAP), True),
        (tmp_path / "a.txt", True),
    ):
        with pytest.raises(InputError, match="has no recorded output to score against") as error:
            values(path, trust_outputs=trust)
        assert "--trust_outputs" not in str(error.value)


def test_a_trusted_notebook_holds_only_what_ran_and_in_that_order(tmp_path):
    path = notebook(tmp_path, ["a = 4\nb = 6", None, None, 1], ["a, b = b, a"], ["print(a)", "4\n", None, 2])
    for trust in (False, True):
        assert next(read_traces(path, trust_outputs=trust)).text == ">>> a = 4\n>>> b = 6\n>>> print(a)\n4\n"
    path = notebook(tmp_path, ["a = 4", None, None, 1], ["a += 1", None, None, 3], ["a", None, "4", 2])
    with pytest.raises(InputError, match="cell 3 ran before cell 2"):
        values(path, trust_outputs=True)


def test_a_notebooks_output_is_never_a_prompt_or_a_wildcard(tmp_path):
    assert values(notebook(tmp_path, ["show()", ">>> 1\n... 2\n"]), trust_outputs=True) == [[">>> 1\n... 2"]]


@pytest.mark.parametrize(
    ("lines", "expected", "doubt"),
    [
        ("print('a\\n\\nb')\na\n\nb", ["a\n\nb"], ""),
        ("print('a\\n\\nb')\na\n\nb\n\nProse.\n", [], "may go on after the empty line"),
        ("print(text)\na\n\nb", [], "may go on after the empty line"),
        ("print(text)\na\n\nProse.\n", ["a"], ""),
        ("print(text)\na\n\nAnd then:", ["a"], ""),
        ("print('... wait')\n... wait", ["... wait"], ""),
        ("for x in 'a':\n...     print('...', x)\n...\n... a", ["... a"], ""),
        ("exit()\n$ python", [], ""),
        ("max([1,\n... 2])\n2", ["2"], ""),
        ("list(range(30))  # doctest: +ELLIPSIS\n[0, 1, ..., 29]", [], "three dots"),
        ("object()\n<object object at 0x...>", [], "three dots"),
        ("random()  # doctest: +SKIP\n0.5", [], "skips it"),
        ("{}[1]\nTraceback (most recent call last):\n    ...\nKeyError: 1", ["KeyError: 1"], ""),
    ],
)
def test_a_trusted_output_is_whole_and_literal_or_is_left_out(tmp_path, caplog, lines, expected, doubt):
    (tmp_path / "a.txt").write_text(f">>> {lines}\n>>> 3\n3\n")
    assert values(tmp_path / "a.txt", trust_outputs=True) == [[*expected, "3"]]
    assert doubt in caplog.text if doubt else not caplog.text


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("outer", ["````", "~~~"])
def test_a_fence_inside_another(tmp_path, outer, trust):
    (tmp_path / "a.md").write_text(f"Write this:\n{outer}markdown\n{FENCED}{outer}\n")
    assert values(tmp_path / "a.md", trust_outputs=trust) == [["6"]]
    assert next(read_traces(tmp_path / "a.md", trust_outputs=trust)).line_of(0) == 7


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
def test_a_shorter_fence_may_be_printed(tmp_path, name):
    (tmp_path / name).write_text("````\n>>> print(reply)\n```\nx\n```\n````\nProse.\n")
    assert values(tmp_path / name, trust_outputs=True) == [["```\nx\n```"]]


def test_source_that_this_python_cannot_parse_is_not_a_saved_shell(tmp_path):
    (tmp_path / "a.py").write_text('def f[T]!():\n    """\n    >>> 1\n    1\n    """\n    return 2\n')
    with pytest.raises(InputError, match="is not valid in this Python"):
        values(tmp_path / "a.py", trust_outputs=True)
    (tmp_path / "a.py").write_text(f"Python 3.11.7\n{SWAP}>>> p\n6\n")
    assert values(tmp_path / "a.py") == [["6"]]
