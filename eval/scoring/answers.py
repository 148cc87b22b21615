"""What a model says at a reveal, by greedy decoding, and whether that is the true value.

It is judged as text, so a model may spell the value in other tokens than the trace has. Where the value's first
token begins with text that stands before it, as `()` does for the answer `)`, the model chooses among the tokens that
begin with that text. A lone space is the exception: the model has to say it, as it would after any prompt.
"""

from collections.abc import Sequence

from .endings import Ending
from .greedy import Greedy, Row


class Answer:
    """One reveal's answer. It grows by a token at a time, until it is certain to be right or wrong."""

    def __init__(self, greedy: Greedy, trunk: Row, span: tuple[int, int], ending: Ending, beyond: int) -> None:
        """`beyond` counts the characters after the value that its last token holds."""
        self.greedy = greedy
        self.trunk = trunk
        self.ending = ending
        self.start, end = span
        self.true = tuple(trunk.ids[self.start : end])
        truth = greedy.text(self.true)
        self.expected = truth[: len(truth) - beyond]
        self.given = self.expected.removesuffix(ending.value)
        if self.given in (" ", self.expected) or not greedy.text(self.true[:1]).startswith(self.given):
            self.given = ""
        if self.given:
            trunk.best_starting_with[self.start - 1, self.given] = -1  # until the row is read
        self.tokens: tuple[int, ...] = ()
        self.right: bool | None = None
        # Where the true text itself leaves the end open, the model is likely to follow it for a token or two.
        last = end + 2 * ending.needs_more(ending.following[:1])
        trunk.wanted.update((position, 0) for position in range(end - 1, min(last, len(trunk.ids))))

    @property
    def mistake(self) -> str | None:
        """What the model says, as far as its first wrong token. None if it is right."""
        return None if self.right else self.greedy.text(self.tokens).removeprefix(self.given or " ")

    def follow_trunk(self) -> None:
        """Takes the predictions of the trace's own row, for as long as the model says the trace's tokens."""
        trunk = self.trunk
        position = self.start
        self.add(trunk.best_starting_with[position - 1, self.given] if self.given else trunk.best[position - 1])
        while self.right is None and position in trunk.best and trunk.ids[position] == self.tokens[-1]:
            self.add(trunk.best[position])
            position += 1

    def add(self, token: int) -> None:
        earlier = self.tokens
        self.tokens += (token,)
        if self.tokens == self.true[:-1][: len(self.tokens)]:  # these may end in part of a character
            return
        text = self.greedy.text(self.tokens)
        if token in self.greedy.stops or text == self.greedy.text(earlier):
            self._judge(self.greedy.text(earlier), ended=True)
        else:
            self._judge(text, ended=not self.greedy.fits(self.start + len(self.tokens)))

    def _judge(self, text: str, ended: bool) -> None:
        if text.startswith(self.expected):
            after = text.removeprefix(self.expected)
            if ended or not self.ending.needs_more(after):
                self.right = not self.ending.is_overrun(after)
        elif ended or not self.expected.startswith(text):
            self.right = False


def decide(greedy: Greedy, answers: Sequence[Answer]) -> None:
    """Their traces' rows have been read. An answer that leaves its trace undecided takes a pass for each token."""
    for answer in answers:
        answer.follow_trunk()
    while answers := [answer for answer in answers if answer.right is None]:
        rows = [answer.trunk.branch(answer.start, answer.tokens) for answer in answers]
        for row in rows:
            row.wanted.add((row.size - 1, 0))
        greedy.read(rows)
        for answer, row in zip(answers, rows, strict=True):
            answer.add(row.best[row.size - 1])
