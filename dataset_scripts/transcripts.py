"""Reads the transcript of a Python session as a trace, and checks its output against its statements."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

from ..errors import InputError, check_names
from .automata import Automaton
from .grammar import Typed, Unsupported, parse_source
from .joint import MAX_JOINT_VARIABLES
from .statements import Assign, Observe, Print, Statement, Step, UnobservedSwap
from .traces import MAX_STATEMENTS, MAX_VARIABLES, Session, Trace

MAX_LINE_BYTES = 65_536
TOO_LONG = f"the trace has more than the limit of {MAX_STATEMENTS:,} statements"
PIECE = 2**22  # characters
PROMPT = re.compile(r"\s*(?:>>>|In\s*\[\s*\d*\s*\]:)")
OUTPUT_PROMPT = re.compile(r"\s*Out\s*\[\s*\d*\s*\]:")
QUOTED = re.compile(r"(['\"]).+\1")
COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as a terminal session is captured
STATEMENT = re.compile(r"^[ \t]*(?:>>>|In *\[[ \d]*\]:)[ \t]*[^\s#]", re.MULTILINE)
BANNER = re.compile(
    r"""Python \d|IPython \d|Type ["'](help|copyright)["']|Tip: |\[(GCC|Clang|MSC) """
    r"|.*[$%>#] *i?py(thon)?[\d.]*( -\w+)*$"
)


def numbered(text: str) -> Iterator[tuple[int, str]]:
    """The lines of a text, however they end, without holding them all."""
    lines = re.finditer(r"[^\r\n]+(?:\r*\n|\r)?|\r*\n|\r", text.removeprefix("\ufeff"))
    return enumerate((line[0] for line in lines), start=1)


def parse_transcript(text: str, source: str = "<text>", *, automaton: Automaton | None = None) -> Trace:
    """The trace's text is the transcript as it stands, but for its line endings and colour codes."""
    return checked(parse_text(text, source), automaton)


def parse_text(text: str, source: str) -> Trace:
    refuse_too_long([text], len(text), source)
    return parse_lines(numbered(text), source)


def checked(trace: Trace, automaton: Automaton | None) -> Trace:
    """Parsing checks the outputs that are certain. This checks that the others are possible."""
    trace.automaton = (automaton or trace.automaton) if trace.named_on else None
    for statement, line in trace.named_on.items():
        try:
            if trace.automaton is None:
                raise InputError("this is a line of an automaton; name its file in --automaton")
            if isinstance(statement, Step):
                check_names([statement.name], trace.automaton.moves, "a move of the automaton")
            else:
                check_names([statement.name], trace.automaton.observations, "an observation of the automaton")
        except InputError as error:
            raise InputError(f"{trace.source}, line {line}: {error}") from None
    if trace.probabilistic:
        _ = trace.probabilities
    return trace


def refuse_too_long(pieces: Iterable[str], size: int, source: str) -> None:
    """Counts prompts, which finds a trace beyond the limit far sooner, and in less memory, than parsing does."""
    statements, lines = 0, 0
    for piece in pieces if size > len(">>>a\n") * MAX_STATEMENTS else ():
        for start in range(0, len(piece), PIECE):
            found = len(STATEMENT.findall(piece, start, start + PIECE))
            if statements + found > MAX_STATEMENTS:
                beyond = next(itertools.islice(STATEMENT.finditer(piece, start), MAX_STATEMENTS - statements, None))
                line = lines + piece.count("\n", 0, beyond.start()) + 1
                raise InputError(f"{source}, line {line}: {TOO_LONG}")
            statements += found
        lines += piece.count("\n")


def parse_lines(lines: Iterable[tuple[int, str]], source: str) -> Trace:
    reader = _Reader(source)
    for number, line in lines:
        reader.read(number, line.rstrip("\r\n"))
    return reader.finish()


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


class _Reader:
    def __init__(self, source: str) -> None:
        self.source, self.session = source, Session()
        self.number = 0
        self.revealed_on: list[int] = []
        self.set_on: list[int] = []
        self.waiting: tuple[int, Print, Typed] | None = None  # a reveal whose output is still to come
        self.named_on: dict[Step | Observe, int] = {}
        self.started = self.exited = False
        self.uncertain = False  # from the first line that cannot be observed, the statements do not fix the output

    def refuse(self, cause: str, number: int | None = None) -> NoReturn:
        raise InputError(f"{self.source}, line {number or self.number}: {cause}")

    def read(self, number: int, line: str) -> None:
        self.number = number
        if len(line) > MAX_LINE_BYTES // 4 and len(line.encode(errors="replace")) > MAX_LINE_BYTES:
            self.refuse("the line is longer than the limit of 64 KiB")
        line = COLOUR.sub("", line) if "\x1b" in line else line
        content = line.replace("\xa0", " ").strip()
        if prompt := PROMPT.match(content):
            self.started = True
            self.read_source(content[prompt.end() :].strip())
        elif (self.waiting and self.read_output(line)) or not content or content.startswith("#"):
            pass
        elif self.waiting:
            self.refuse(f"the output is {_excerpt(content)}, but the statements give {self.expected()}")
        elif self.started or not BANNER.match(content):
            self.refuse(f"{_excerpt(content)} follows no prompt (>>>), and is not the output of a reveal")
        self.session.write(line + "\n")

    def read_source(self, source: str) -> None:
        self.expect_no_output()
        try:
            typed = parse_source(source)
        except Unsupported as cause:
            self.refuse(f"{_excerpt(source)} {cause}")
        if self.exited and typed.statements:
            self.refuse("the session goes on after it has exited; put each trace in its own file or row")
        self.exited |= typed.exits
        self.session.probabilistic |= typed.imports
        for statement in typed.statements:
            self.check(statement)
            if isinstance(statement, Print):
                self.waiting = self.number, statement, typed
            else:
                self.session.run(statement)
            self.count_variables()

    def check(self, statement: Statement) -> None:
        if len(self.session.statements) >= MAX_STATEMENTS:
            self.refuse(TOO_LONG)
        if isinstance(statement, Step | Observe):
            self.named_on.setdefault(statement, self.number)
        elif not isinstance(statement, Assign):
            for name in [statement.name] if isinstance(statement, Print) else statement.targets:
                if name not in self.session.state:
                    self.refuse(f"{_excerpt(name)} is used before it is given a value")
        if self.named_on or isinstance(statement, UnobservedSwap):
            self.uncertain = self.session.probabilistic = True

    def count_variables(self) -> None:
        count = len(self.session.state)
        if count > len(self.set_on):
            self.set_on.append(self.number)
        if count > MAX_VARIABLES:
            self.refuse(f"the trace has more than the limit of {MAX_VARIABLES} variables")
        if self.named_on and count:
            self.refuse("the trace has both variables and lines of an automaton; give each a trace of its own")
        if self.uncertain and count > MAX_JOINT_VARIABLES:
            self.refuse(f"the trace has unobserved swaps, and more than their limit of {MAX_JOINT_VARIABLES} variables")

    def output(self, value: str) -> str:
        """Of the awaited reveal. A bare name shows text in quotes."""
        assert self.waiting
        _, statement, typed = self.waiting
        quoted = typed.echoes and not self.uncertain and isinstance(self.session.state[statement.name], str)
        return repr(value) if quoted else f"{typed.label} {value}".strip()

    def expected(self) -> str:
        assert self.waiting
        return _excerpt(self.output("VALUE" if self.uncertain else str(self.session.state[self.waiting[1].name])))

    def read_output(self, line: str) -> bool:
        """Takes the line as the awaited output, if it is that."""
        assert self.waiting
        (_, statement, typed), prompt = self.waiting, OUTPUT_PROMPT.match(line)
        words = line[prompt.end() if prompt else 0 :].split()
        if self.uncertain:
            value = " ".join(words[len(typed.label.split()) :])
            fits = bool(value) and words == self.output(value).split() and not words[0].startswith("#")
            value = value[1:-1] if typed.echoes and QUOTED.fullmatch(value) else value
        else:
            value = str(self.session.state[statement.name])
            fits = words == self.output(value).split()
        if not fits or value not in line:
            return False
        self.session.reveal(statement, value, offset=line.rindex(value))
        self.revealed_on.append(self.number)
        self.waiting = None
        return True

    def expect_no_output(self) -> None:
        if self.waiting:
            self.refuse(f"the reveal has no output; it should show {self.expected()}", self.waiting[0])

    def finish(self) -> Trace:
        self.expect_no_output()
        if not self.session.statements:
            raise InputError(f"{self.source} is empty: it holds no statement")
        if not self.session.reveals:
            self.refuse("the trace ends without any reveal, such as print('a', a), so there is nothing to score")
        lines: dict[str, Any] = {"revealed_on": self.revealed_on, "set_on": self.set_on, "named_on": self.named_on}
        return replace(self.session.trace(), source=self.source, **lines)
