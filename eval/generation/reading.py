"""Reads the final answer out of what a model wrote.

A reply is never searched for the true value. Its last stated answer is found, its markup is peeled off, and what is
left must be one value and no more.
"""

import re
from collections.abc import Iterator, Sequence

OPENS = r"<(?:think|thinking|thought|reasoning|seed:think)>|\[THINK\]|<\|channel\|>analysis|<\|channel>thought"
CLOSES = r"</(?:think|thinking|thought|reasoning|seed:think)>|\[/THINK\]|<\|channel\|>final<\|message\|>|<channel\|>"
THINKING = re.compile(rf"(?:{OPENS}).*?(?:{CLOSES}|\Z)", re.DOTALL)
# What may stand before an answer. A kind counts only if the reply has none of the kinds before it.
MARKERS = (
    re.compile(r"""(?<![a-z])answer["*_} ]{0,4}[:：]|<answer>|^[#* ]{0,8}(?:final )?answer[* ]{0,4}$""", re.I | re.M),
    re.compile(r"\banswer is\b:?", re.I),
    re.compile(r"(?=\\boxed\{)"),
)
DOUBTS = "or|either|maybe|perhaps|possibly|probably|alternatively|otherwise|unless|wait|actually|could|may|might"
DOUBT = re.compile(rf"\b(?:{DOUBTS}|not|wrong|incorrect)\b|\?|\.\.\.|…", re.I)
# Just before a marker, these show that no answer is being given.
DENIAL = re.compile(r"(?:\b(?:or|not|wrong|if|whether)|(?:not|n['’]t) (?:think|sure))(?: that)?(?: the)?\W*$", re.I)
SECOND_THOUGHT = re.compile(rf"\b(?:{DOUBTS})\b(?:[ ,]+\S+){{1,3}}", re.I)
ONLY_MARKUP = re.compile(r"```\w*|\*\*|\$\$|\\[\[\]]|</answer>|}|[#* ]*(?:Explanation|Reasoning)[:*]*|")
LATEX = re.compile(r"\\(?:boxed|text|textbf|texttt|mathbf|mathrm)\{((?:[^{}]|\{[^{}]*\})*)\}")
NAMING = re.compile(r"(?:(?:final )?value of )?`?([a-z_][\w.\[\]']*)`?(?: ?==? ?| is )(.+)", re.I)
OPTION = re.compile(r"^\(?([A-Z])[).] +(\S.*)", re.M)
REASON = re.compile(r",? \(?(?:because|since)\b")
REMARK = re.compile(rf"{REASON.pattern}| \(|[.,;:] | [-–—#] ")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
CONTAINER = re.compile(r"\[.*\]|\(.*,.*\)|\{.*\}")
WORD = re.compile(r"\w+")
SAME = {"−": "-", '"': "'", "␣": " ", ", ": ",", r"\_": "_"}  # inside a value, each means what the other does


def read_answer(reply: str, values: Sequence[str], question: str = "") -> str | None:
    """Returns the one value that a reply gives as its final answer, or None if it gives none or hedges.

    Args:
        reply: all that the model wrote.
        values: the values in play, or just the true one where there is no closed set. One of these is returned as it
            is spelt here.
        question: the text that was asked about. It says what names and option letters stand for.
    """
    text = without_thinking(reply)
    reader = _Reader(values, question)
    for marker in MARKERS:
        if found := list(marker.finditer(text)):
            return reader.stated(text, found[-1])
    said = reader.value(text.strip())
    return said if said in values or NUMBER.fullmatch(said or "") else None


def without_thinking(reply: str) -> str:
    """A tag may close what the chat template opened, and thinking that never closes takes the rest."""
    return re.split(CLOSES, THINKING.sub("\n", reply))[-1]


class _Reader:
    """Knows the ways in which one question's values may be written."""

    def __init__(self, values: Sequence[str], question: str) -> None:
        self.values = list(dict.fromkeys(values))
        earlier, _, self.last_line = question.rstrip().rpartition("\n")
        is_cue = re.fullmatch(r"\w+:", self.last_line)  # such as "A:", which follows the line that asks
        self.subject = earlier.rpartition("\n")[2] if is_cue else self.last_line
        self.spellings = _options(self.values, question)
        for value in self.values:
            cases = [value.lower(), value.upper()] if len(self.values) > 1 else []
            for spelling in (*cases, value[0].swapcase() + value[1:]):
                self.spellings.setdefault(spelling, value)
        self.spellings |= {value: value for value in self.values}
        self.plain_spellings = {_plain(value): value for value in self.values}
        self.in_play = set(self.spellings.values())

    def stated(self, text: str, marker: re.Match[str]) -> str | None:
        """Returns the value after a marker, unless what stands around it takes it back."""
        lines = [line for line in text[marker.end() :].splitlines() if not ONLY_MARKUP.fullmatch(line.strip())]
        size = self.values[0].count("\n") + 1
        said = self.value("\n".join(lines[:size]))
        lead = text[: marker.start()].rpartition("\n")[2]
        return None if self._is_taken_back(said, lead, lines[size:]) else said

    def _is_taken_back(self, said: str | None, lead: str, after: list[str]) -> bool:
        """`lead` is what the marker's line has before it, and `after` the lines that follow the value."""
        if DENIAL.search(lead[-40:]):
            return True
        if any(self._names_another(doubted, said) for doubted in SECOND_THOUGHT.findall("\n".join(after))):
            return True
        next_in_list = [line.lstrip("-•") for line in after[:1]]
        boxed_before = LATEX.findall(lead)
        stated_later = [kind.split(line)[-1] for line in after for kind in MARKERS if kind.search(line)]
        return any(self._is_rival(self.value(other), said) for other in [*next_in_list, *boxed_before, *stated_later])

    def value(self, text: str) -> str | None:
        """Returns the one value that the text is. A remark may follow it, if that is sure and names no other."""
        if known := self._known(text):
            return known
        if remark := (REMARK if len(self.in_play) > 1 else REASON).search(text):
            said = self._known(text[: remark.start()])
            rest = text[remark.start() :]
            if said and not DOUBT.search(rest) and not self._names_another(rest, said):
                return said
        *_, bare = self._peelings(text)
        most_words = max(len(value.split()) for value in self.values)
        is_container = CONTAINER.fullmatch(bare) and CONTAINER.fullmatch(self.values[0])
        is_one = is_container or len(re.split(r"[,/|\s]+", bare)) <= most_words
        return bare if is_one and WORD.search(bare) and not DOUBT.search(bare) else None

    def _known(self, text: str) -> str | None:
        for form in self._peelings(text):
            if known := self.spellings.get(form) or self.plain_spellings.get(_plain(form)):
                return known
        return None

    def _is_rival(self, other: str | None, said: str | None) -> bool:
        """With no closed set of values, any word could be a second answer beside a word."""
        if other is None or said is None or other == said:
            return False
        any_word = len(self.in_play) == 1 and not NUMBER.fullmatch(said)
        return any_word or other in self.in_play or NUMBER.fullmatch(other) is not None

    def _names_another(self, text: str, said: str | None) -> bool:
        found = (form for form in self.spellings if form in text)
        named = [self.spellings[form] for form in found if re.search(rf"(?<!\w){re.escape(form)}(?!\w)", text)]
        return any(value != said for value in [*named, *NUMBER.findall(text)])

    def _peelings(self, text: str) -> Iterator[str]:
        """Yields the text with less and less around it, since a value may itself have quotes or end in a stop."""
        for _ in range(3):
            for peel in (*PEELS, self._unnamed):
                text = text.strip()
                yield text
                text = peel(text)
        yield text.strip()

    def _unnamed(self, text: str) -> str:
        """Takes the 4 from `a = 4`, or from the question's whole last line, but only if `a` is what was asked for."""
        named = NAMING.fullmatch(text)
        if named and re.search(rf"(?<!\w){re.escape(named[1])}(?![\w\[])", self.subject):
            return named[2]
        return text.removeprefix(f"{self.last_line} ")


PEELS = (
    lambda text: re.sub(r"</answer>$|<\|(?:begin|end)_of_box\|>|✅", "", text),
    lambda text: text.replace("**", "").strip("*_") or text,
    lambda text: re.sub(r"(?<!\.)[.,!。]$", "", text),
    lambda text: text.replace("`", ""),
    lambda text: re.sub(r"\\[()\[\]]", "", text.strip("$")),
    lambda text: LATEX.sub(r"\1", text),
    lambda text: text if "{" in text else text.replace("}", ""),  # what holds the marker too: JSON, or a box
    lambda text: re.sub(r"""^["'“‘](.+)["'”’]$""", r"\1", text),
    lambda text: re.sub(r"^(?:[Tt]he|[Oo]ption) ", "", text),
    lambda text: re.sub(r"^(?:final |correct )?(?:answer|result|output) is:? ", "", text, flags=re.I),
)


def _plain(text: str) -> str:
    for written, meant in SAME.items():
        text = text.replace(written, meant)
    return text


def _options(values: Sequence[str], question: str) -> dict[str, str]:
    """If the values are option letters, such as (A), returns the option that each way of naming one stands for."""
    letter = re.fullmatch(r"(\(?)[A-Z](\)?)", values[0])
    if not letter:
        return {}
    listed = {each[0]: each[1].strip() for each in OPTION.findall(question)}
    spellings: dict[str, str] = {}
    for name in dict.fromkeys([*listed, *(value.strip("()") for value in values)]):
        forms = [name, f"({name})", f"{name})", f"{name}.", f"{name}:"]
        if words := listed.get(name, "").removesuffix("."):
            forms += [words, *(f"{form} {words}" for form in forms)]
        spellings |= dict.fromkeys(forms, f"{letter[1]}{name}{letter[2]}")
    return spellings
