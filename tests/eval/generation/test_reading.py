import pytest
from hypothesis import given
from hypothesis import strategies as st

from statetrack.eval.generation.reading import read_answer

VALUES = ["4", "3", "7", "14"]
QUESTION = ">>> a, b = b, a\n>>> print('a', a)\na "
OPTIONS = "Ida holds\nOptions:\n(A) a key\n(B) a coin\n(C) tea or coffee\n"


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: 4",
        "It was 3, and then 7.\nanswer:4\n",
        "**Answer:** 4",
        "**Answer**: **4**.",
        "**Final Answer: 4**",
        "### Final Answer\n\n4",
        "Answer: `4`",
        "Answer:\n```python\n4\n```",
        r"Answer: $\boxed{4}$.",
        "So we get\n\\[\n\\boxed{4}\n\\]",
        "Answer:\n$$\n\\boxed{\\text{4}}\n$$",
        r"Thus a is \(\boxed{4}\).",
        r"\boxed{\text{Answer: } 4}",
        'Answer: "4".',
        "Answer: “4”",
        "Answer: a = 4",
        "Answer: `a == 4`",
        "Answer: a 4",
        "Answer: The value of `a` is **4**.",
        "The final answer is 4.",
        "The answer is: 4",
        r"Final Answer: The final answer is $\boxed{4}$. I hope it is correct.",
        "Answer: The output is `a 4`.",
        "Since b is not touched, the answer is 4.",
        "Answer: 4 ✅",
        "Answer: <|begin_of_box|>4<|end_of_box|>",
        '```json\n{\n  "answer": 4,\n  "why": "a swap"\n}\n```',
        "<answer>4</answer>",
        "<answer>\n4\n</answer>",
        "<answer>Answer: 4</answer>",
        '{"answer": "4"}',
        "Answer：4",
        "4",
        " a = 4.\n",
        "Answer: 3\nWait, I missed a swap.\nAnswer: 4",
        "Answer: 4 (after the swap)",
        "Answer: 4, because the two were swapped.",
        "Answer: 4\n\nExplanation: a was 3, and b was 4. The answer is right.",
        "<think>Answer: 3</think>Answer: 4",
        "Answer: 3 or so\n</think>\n\nAnswer: 4",
        "Answer: 3\n</think>\n4",
        "Answer: 4\n<think>Answer: 3</think>",
        "[THINK]Answer: 3[/THINK]4",
        "<|channel|>analysis<|message|>Answer: 3<|end|><|start|>assistant<|channel|>final<|message|>Answer: 4",
    ],
)
def test_an_answer_is_read_in_the_forms_that_models_write(reply):
    assert read_answer(reply, VALUES, QUESTION) == "4"
    assert read_answer(reply, VALUES[::-1], QUESTION) == "4"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Answer:",
        "I cannot tell.",
        "First a is 3, and then it is 4",
        "Answer: 4 or 3",
        "Answer: 3 or 4",
        "Answer: 4, 3",
        "Answer: 4/3",
        "Answer: 4 3",
        "Answer: 3 4",
        "Answer: **4** or **3**",
        "Answer: 4 (or 3)",
        "Answer: 4 (3)",
        "Answer: 4 (I may be wrong, though)",
        "Answer: 4?",
        "Answer: not 4",
        "Answer: maybe 4",
        "Answer: 4...",
        "Answer: 4,\n3",
        "Answer: 4. That is incorrect, sorry.",
        "Wrong answer: 4",
        "I don't think the answer is 4.",
        "I am not sure whether the answer is 4.",
        "If the answer is 4, then b is lost.",
        "Answer: 4. No, 3.",
        "Answer: 4\nor 3",
        "Answer: 4\n\nIt could also be 3.",
        "Answer:\n- 4\n- 3",
        "Answer:\n4\n3",
        "Answer: 3 or Answer: 4",
        "Answer: 4\nOn reflection the answer is 3.",
        "Answer: b = 4",
        "Answer: a = 3, b = 4",
        r"$\boxed{3}$ or $\boxed{4}$",
        r"\boxed{3}, \boxed{4}",
        r"It is 3 or \boxed{4}",
        r"\boxed{4} or 3",
        r"\boxed{3, 4}",
        "<think>Answer: 4</think>",
        "<think>Answer: 4",
        "Answer: 4</think>I give up.",
    ],
)
def test_a_hedge_or_a_mention_is_no_answer(reply):
    assert read_answer(reply, VALUES, QUESTION) is None
    assert read_answer(reply, ["4"], QUESTION) != "4"


@pytest.mark.parametrize("said", ["3", "14", "41", "4.5", "-4", "0.4", "[4]", "four"])
def test_another_value_is_read_as_it_stands(said):
    assert read_answer(f"Answer: **{said}**.", VALUES, QUESTION) == said


@pytest.mark.parametrize("values", [["(B)"], ["(A)", "(B)", "(C)"]])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Answer: (B)", "(B)"),
        ("Answer: B", "(B)"),
        ("So the answer is (B).", "(B)"),
        ("Answer: **(B) a coin**", "(B)"),
        ("Answer: B. a coin", "(B)"),
        ("Answer: Option B", "(B)"),
        ("Answer: a coin", "(B)"),
        ("Answer: (C) tea or coffee", "(C)"),
        (r"\boxed{A}", "(A)"),
        ("Answer: (B) or (A)", None),
        ("Answer: (B) (A)", None),
        ("Answer: B, A", None),
        ("Answer: (B) a key", None),
        ("Answer: B. a key", None),
    ],
)
def test_options_are_read_by_letter_or_by_their_words(values, reply, expected):
    assert read_answer(reply, values, OPTIONS) == expected


@pytest.mark.parametrize(
    ("values", "said", "expected"),
    [
        (["'abc'"], "`'abc'`.", "'abc'"),
        (["'abc'"], "'ABC'", "ABC"),
        (["[1, 2]"], "**[1, 2]**", "[1, 2]"),
        (["[1, 2]"], "[1, 2, 3]", "[1, 2, 3]"),
        (["[1, 2]"], "[1, 2] or [2, 1]", None),
        (["kitchen"], "The kitchen.", "kitchen"),
        (["kitchen"], "Kitchen", "kitchen"),
        (["kitchen"], "kitchen\n\n**Explanation:**\nShe went there.", "kitchen"),
        (["-3"], "−3", "-3"),
        (["3"], "−3", "−3"),
        (["['a', 'b']"], '["a","b"]', "['a', 'b']"),
        (["[1, 2]", "[1,2]"], "[1, 2]", "[1, 2]"),
        (["s_1", "s_2"], r"$\text{s\_2}$", "s_2"),
        (["shut", "not␣shut"], "not shut", "not␣shut"),
        (["kitchen"], "kitchen (garden)", None),
        (["yes", "no"], "NO", "no"),
        (["yes"], "no", "no"),
        (["on", "on hold"], "on hold", "on hold"),
        (["a", "A"], "A", "A"),
        (["1.", "1"], "1.", "1."),
        (["*", "+"], "*", "*"),
        (["one\ntwo"], "\n```\none\ntwo\n```", "one\ntwo"),
    ],
)
def test_a_value_may_look_like_markup(values, said, expected):
    assert read_answer(f"Answer: {said}", values) == expected


@given(st.text("*`$ ._'\"(),/|\n-", max_size=5), st.text("*`$ ._'\"(),/|-", min_size=1, max_size=5))
def test_two_values_on_the_answers_line_are_never_one(around, between):
    assert read_answer(f"Answer: {around}4{between}3{around}", VALUES, QUESTION) not in VALUES
