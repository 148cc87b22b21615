"""Reads the transcript of a Python session as a trace, and checks its output against its statements."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NoReturn

from ..errors import InputError
from .grammar import Typed, Unsupported, parse_source
from .traces import MAX_STATEMENTS, MAX_VARIABLES, Assign, Command, Print, Session, Trace

MAX_LINE_BYTES = 65_536
TOO_LONG = f"the trace has more than the limit of {MAX_STATEMENTS:,} statements"
PIECE = 2**22  # characters
PROMPT = re.compile(r"\s*(?:>>>|In\s*\[\s*\d*\s*\]:)")
OUTPUT_PROMPT = re.compile(r"\s*Out\s*\[\s*\d*\s*\]:")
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


def parse_transcript(text: str, source: str = "<text>") -> Trace:
    """The trace's text is the transcript as it stands, but for its line endings and colour codes."""
    refuse_too_long([text], len(text), source)
    return parse_lines(numbered(text), source)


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
        self.started = self.exited = False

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
            self.refuse(f"the output is {_excerpt(content)}, but the statements give {_excerpt(self.expected())}")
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

        session = self.session
        for statement in typed.statements:
            if len(session.statements) >= MAX_STATEMENTS:
                self.refuse(TOO_LONG)
            if not isinstance(statement, Assign):
                for name in statement.targets if isinstance(statement, Command) else [statement.name]:
                    if name not in session.state:
                        self.refuse(f"{_excerpt(name)} is used before it is given a value")
            if isinstance(statement, Print):
                self.waiting = self.number, statement, typed
            else:
                session.run(statement)
            if len(session.state) > len(self.set_on):
                self.set_on.append(self.number)
            if len(session.state) > MAX_VARIABLES:
                self.refuse(f"the trace has more than the limit of {MAX_VARIABLES} variables")

    def expected(self) -> str:
        assert self.waiting
        _, statement, typed = self.waiting
        value = self.session.state[statement.name]
        return repr(value) if typed.echoes else f"{typed.label} {value}".strip()

    def read_output(self, line: str) -> bool:
        """Takes the line as the awaited output, if it is that."""
        assert self.waiting
        statement, prompt = self.waiting[1], OUTPUT_PROMPT.match(line)
        value = str(self.session.state[statement.name])
        if line[prompt.end() if prompt else 0 :].split() != self.expected().split() or value not in line:
            return False
        self.session.reveal(statement, offset=line.rindex(value))
        self.revealed_on.append(self.number)
        self.waiting = None
        return True

    def expect_no_output(self) -> None:
        if self.waiting:
            self.refuse(f"the reveal has no output; it should show {_excerpt(self.expected())}", self.waiting[0])

    def finish(self) -> Trace:
        self.expect_no_output()
        if not self.session.statements:
            raise InputError(f"{self.source} is empty: it holds no statement")
        if not self.session.reveals:
            self.refuse("the trace ends without any reveal, such as print('a', a), so there is nothing to score")
        return replace(self.session.trace(), source=self.source, revealed_on=self.revealed_on, set_on=self.set_on)
