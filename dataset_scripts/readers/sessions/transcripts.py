"""Reads the transcript of a Python session as a trace, and checks its output against its statements."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

from ....errors import InputError, brief, check_names
from ...tasks.transcripts.automata import Automaton
from ...tasks.transcripts.joint import MAX_JOINT_VARIABLES
from ...tasks.transcripts.session import MAX_VARIABLES, Session, Transcript
from ...tasks.transcripts.statements import Assign, Observe, Print, Statement, Step, UnobservedSwap
from ...trace import MAX_LENGTH, Place, Trace
from .grammar import Output, Typed, Unsupported, parse_source
from .outputs import Values, find_values, mentions, written
from .prompts import Line, LineError, numbered, session_lines

TOO_LONG = f"the trace has more than the limit of {MAX_LENGTH:,} statements"
TRUST = "--trust_outputs takes any session as it stands"
PIECE = 2**22  # characters
STATEMENT = re.compile(r"^[ \t]*(?:>>>|In *\[[ \d]*\]:)[ \t]*[^\s#]", re.MULTILINE)
BANNER = re.compile(
    r"""Python \d|IPython \d|Type ["'](help|copyright)["']|Tip: |\[(GCC|Clang|MSC) """
    r"|.*[$%>#] *i?py(thon)?[\d.]*( -\w+)*$"
)
AnyTrace = TypeVar("AnyTrace", bound=Trace)


class Contradiction(LineError):
    """An output that shows other values than the statements give."""


def parse_transcript(text: str, source: str = "<text>", *, automaton: Automaton | None = None) -> Transcript:
    """Reads one transcript. The trace's text is that as it stands, but for its line endings and colour codes.

    Args:
        text: the transcript. It is parsed, and never run.
        source: what errors call it.
        automaton: the `m` of its lines, if it has any.
    """
    return with_automaton(parse_text(text, source), automaton)


def parse_text(text: str, source: str) -> Transcript:
    refuse_too_long([text], len(text), source)
    return parse_lines(session_lines(numbered(text), source), source)


def parse_lines(lines: Iterable[Line], source: str) -> Transcript:
    reader = _Reader(source)
    for line in lines:
        reader.read(line)
    return reader.finish()


def with_automaton(trace: AnyTrace, automaton: Automaton | None) -> AnyTrace:
    """Parsing checks the outputs that are certain. This checks that the others are possible."""
    if not isinstance(trace, Transcript):
        return trace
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
            raise LineError(trace.source, line, str(error)) from None
    if trace.probabilistic:
        _ = trace.probabilities
    return trace


def refuse_too_long(pieces: Iterable[str], size: int, source: str) -> None:
    """Counts prompts, which finds a trace beyond the limit far sooner, and in less memory, than parsing does."""
    if size <= len(">>>a\n") * MAX_LENGTH:
        return
    statements = lines = 0
    for piece in pieces:
        for start in range(0, len(piece), PIECE):
            found = len(STATEMENT.findall(piece, start, start + PIECE))
            if statements + found > MAX_LENGTH:
                beyond = next(itertools.islice(STATEMENT.finditer(piece, start), MAX_LENGTH - statements, None))
                raise InputError(f"{source}, line {lines + piece.count(chr(10), 0, beyond.start()) + 1}: {TOO_LONG}")
            statements += found
        lines += piece.count("\n")


@dataclass
class _Awaited:
    """The output of a statement that has been read."""

    number: Place
    output: Output
    reveals: list[Print]
    values: Values
    in_comment: tuple[Place, list[tuple[int, str]]] | None = None  # it counts unless a true output follows

    def __str__(self) -> str:
        return brief(written(self.output, self.values))


class _Reader:
    """Takes a session line by line, and carries its statements out beside the text."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.session = Session()
        self.number: Place = 0
        self.revealed_on: list[Place] = []
        self.set_on: list[Place] = []
        self.named_on: dict[Step | Observe, Place] = {}
        self.awaited: _Awaited | None = None
        self.started = self.exited = False
        self.uncertain = False  # from the first line that cannot be observed, the statements do not fix the output

    def refuse(self, cause: str) -> NoReturn:
        raise LineError(self.source, self.number, cause)

    def read(self, line: Line) -> None:
        self.number = line.number
        content = line.text.strip()
        if line.source is not None:
            self.started = True
            self.end_output()
            self.read_source(line.source)
        elif self.awaited and content:
            self.read_output(line.text, self.awaited)
        elif content and not content.startswith("#") and (self.started or not BANNER.match(content)):
            self.refuse(f"{brief(content)} follows no prompt (>>>), and is not the output of a reveal")
        self.session.write(line.text + "\n")

    def read_source(self, source: str) -> None:
        try:
            typed = parse_source(source)
        except Unsupported as cause:
            self.refuse(f"{brief(source)} {cause}; {TRUST}")
        if self.exited and (typed.actions or typed.output):
            self.refuse("the session goes on after it has exited; put each trace in its own file or row")
        self.exited |= typed.exits
        self.session.probabilistic |= typed.imports
        for action in typed.actions:
            self.check(action)
            self.session.run(action)
            self.count_variables()
        if typed.output:
            self.await_output(typed, typed.output)

    def await_output(self, typed: Typed, output: Output) -> None:
        reveals = typed.reveals
        for reveal in reveals:
            self.check(reveal)
        self.count_variables()
        values = tuple(None if self.uncertain else self.session.state[reveal.name] for reveal in reveals)
        if reveals or written(output, values):
            self.awaited = _Awaited(self.number, output, reveals, values)

    def check(self, statement: Statement) -> None:
        if len(self.session.statements) >= MAX_LENGTH:
            self.refuse(TOO_LONG)
        if isinstance(statement, Step | Observe):
            self.named_on.setdefault(statement, self.number)
        elif not isinstance(statement, Assign):
            for name in [statement.name] if isinstance(statement, Print) else statement.targets:
                if name not in self.session.state:
                    self.refuse(f"{brief(name)} is used before it is given a value")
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

    def read_output(self, text: str, awaited: _Awaited) -> None:
        in_line = find_values(text, awaited.output, awaited.values)
        found = [(self.session.size() + start, value) for start, value in in_line or ()]
        if text.lstrip().startswith("#"):
            if in_line is not None:
                awaited.in_comment = self.number, found
        elif in_line is not None:
            self.take(awaited, self.number, found)
        else:
            same_values = self.uncertain or mentions(text, awaited.values)
            kind = LineError if same_values else Contradiction
            raise kind(
                self.source, self.number, f"the output is {brief(text.strip())}, but the statements give {awaited}"
            )

    def take(self, awaited: _Awaited, number: Place, found: list[tuple[int, str]]) -> None:
        for reveal, (start, value) in zip(awaited.reveals, found, strict=True):
            self.session.reveal(reveal, value, start)
            self.revealed_on.append(number)
        self.awaited = None

    def end_output(self) -> None:
        if (awaited := self.awaited) is None:
            return
        if awaited.in_comment is None:
            raise LineError(self.source, awaited.number, f"the reveal has no output; it should show {awaited}")
        self.take(awaited, *awaited.in_comment)

    def finish(self) -> Transcript:
        self.end_output()
        if not self.session.statements:
            raise InputError(f"{self.source} is empty: it holds no statement")
        if not self.session.reveals:
            self.refuse("the trace ends without any reveal, such as print('a', a), so there is nothing to score")
        places: dict[str, Any] = {"revealed_on": self.revealed_on, "set_on": self.set_on, "named_on": self.named_on}
        return replace(self.session.trace(), source=self.source, **places)
