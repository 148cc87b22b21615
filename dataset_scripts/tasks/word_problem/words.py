"""Word problems: the sequence-to-sequence form. Targets are aligned with the input by position, and never enter it."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, InstanceOf

from ....errors import InputError
from ....plurals import counted
from ....settings.validation import checked, require
from ...draws import Uniform
from ...trace import MAX_LENGTH, Reveal, Trace
from ..automata.automaton import DeterministicAutomaton, token
from ..automata.files import EXAMPLES, read_automaton
from ..automata.machine import StateMachine
from .arithmetic import Arithmetic
from .flip_flop import FlipFlop
from .groups import Group

NAME = "word_problem"
AUTOMATON = "automaton"
ProblemName = str | DeterministicAutomaton  # no name would say what a user's automaton does, so it stands for itself
PROBLEMS = "a group such as S5, A5, Z60, D4 or S5_point, or parity, flip_flop, arithmetic or brackets"


@functools.lru_cache(maxsize=16)
def load_problem(name: ProblemName, generators: bool = False) -> StateMachine | Arithmetic:
    if not isinstance(name, str):
        return name
    if name in ("arithmetic", "brackets"):
        return Arithmetic(brackets=name == "brackets")
    if name == "flip_flop":
        return FlipFlop()
    if group := re.fullmatch(r"([SAZD])([1-9][0-9]{0,8})(_point)?", "Z2" if name == "parity" else name):
        return Group(group[1], int(group[2]), point=bool(group[3]), only_generators=generators)
    raise InputError(f"problem is {name!r}, but must be {PROBLEMS}")


@checked()
class WordSettings:
    """The settings of a word problem. Each field's docstring describes it."""

    problem: str = "S5"
    """A group such as S5, A5, Z60, D4 or S5_point, or parity, flip_flop, arithmetic or brackets."""
    length: Annotated[int, Field(ge=1, le=MAX_LENGTH)] = 32
    """The number of elements, or of an expression's symbols."""
    spacing: int | None = 1
    """1 is a target at every element. None is blind: a target only at the last, as in arithmetic."""
    generators: bool = False
    """Draw the input from the identity and the group's generators, and not from all of the group."""

    def __post_init__(self) -> None:
        if not isinstance(load_problem(self.problem), Group) and self.generators:
            raise InputError(f"{self.problem} is not a group, so it has no generators")
        _check_spacing(self.spacing)


def _as_automaton(given: Any) -> DeterministicAutomaton | None:
    return given if isinstance(given, DeterministicAutomaton | None) else read_automaton(str(given))


@checked()
class AutomatonSettings:
    """The settings of the words of a deterministic automaton. Each field's docstring describes it."""

    automaton: Annotated[InstanceOf[DeterministicAutomaton] | None, BeforeValidator(_as_automaton)] = None
    """What `read_automaton` returns, or what it takes. Without one there are no words."""
    length: Annotated[int, Field(ge=1, le=MAX_LENGTH)] = 32
    """The number of symbols."""
    spacing: int | None = 1
    """1 is a target at every symbol. None is blind: a target only at the last."""

    generators: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _check_spacing(self.spacing)

    @property
    def problem(self) -> DeterministicAutomaton:
        if self.automaton is None:
            raise InputError(f"the task {AUTOMATON} needs --automaton: a file, or one of {', '.join(EXAMPLES)}")
        return self.automaton


AnyWordSettings = WordSettings | AutomatonSettings


def _check_spacing(spacing: int | None) -> None:
    require("a word problem's spacing", spacing, spacing in (1, None), "1, or None for blind")


@dataclass
class Word(Trace):
    """Its text is the input, and each reveal is a target, at the symbol where it is due."""

    problem: ProblemName | None = None  # a CSV file does not say

    aligned: ClassVar[bool] = True

    @property
    def inputs(self) -> list[str]:
        return self.text.split()

    def choices(self, index: int) -> tuple[object, ...]:
        return load_problem(self.problem).answers if self.problem else ()

    def rules(self) -> str:
        return load_problem(self.problem).rules() if self.problem else super().rules()


def word(inputs: Sequence[str], targets: Sequence[str], problem: ProblemName | None) -> Word:
    """Returns the word whose last symbols have those targets."""
    first = len(inputs) - len(targets)
    start = sum(map(len, inputs[:first])) + first
    shortcut = load_problem(problem).shortcut if problem else str
    is_automaton = isinstance(problem, DeterministicAutomaton)
    reveals = []
    for count, (symbol, target) in enumerate(zip(inputs[first:], targets, strict=True), start=first + 1):
        length = count - 1 if symbol == "=" and not is_automaton else count
        reveals.append(Reveal(start, start + len(symbol), "target", target, length, shortcut(symbol)))
        start += len(symbol) + 1
    return Word(" ".join(inputs), reveals, problem, task=AUTOMATON if is_automaton else NAME)


def draw_word(settings: AnyWordSettings, uniform: Uniform) -> tuple[list[str], list[str]]:
    """Returns the symbols, and the targets of the last of them."""
    problem = load_problem(settings.problem, settings.generators)
    inputs = problem.draw(settings.length, uniform)
    targets = problem.solve(inputs)
    return inputs, targets if settings.spacing else targets[-1:]


def only_generators(words: Iterable[Trace], name: ProblemName) -> bool:
    """Whether the group has elements beyond its generators, and these words use none of them."""
    group = load_problem(name)
    if not isinstance(group, Group) or len(known := set(group.generators)) == len(group.symbols):
        return False
    return all(known.issuperset(each.text.split()) for each in words)


def parse_word(inputs: object, targets: object, problem: object, source: str) -> Word:
    """Reads a word from two cells, each of symbols with spaces between them, or a list of symbols."""
    given = _symbols(inputs, "input", source)
    wanted = _symbols(targets, "target", source)
    if len(wanted) not in (1, len(given)):
        raise InputError(f"{source} has {len(given)} inputs and {len(wanted)} targets, but needs one for each or one")
    parsed = word(given, wanted, None)
    parsed.source = source
    return as_problem(parsed, str(problem)) if problem else parsed


def _symbols(cell: object, name: str, source: str) -> list[str]:
    if isinstance(cell, list):
        symbols = [token(str(item).strip()) for item in cell]
    else:
        symbols = [] if cell is None else str(cell).split()
    if not 0 < len(symbols) <= MAX_LENGTH + 1:
        raise InputError(f"{source}: the {name} has {len(symbols):,} symbols, but must have 1 to {MAX_LENGTH:,}")
    return symbols


def as_problem(given: Word, name: ProblemName) -> Word:
    """Returns the same word, checked against that problem."""
    if given.problem == name:
        return given
    try:
        problem = load_problem(name)
        if unknown := set(given.inputs) - set(problem.symbols):
            raise InputError(f"{min(unknown)[:60]!r} is not one of its {len(problem.symbols)} symbols")
        right = problem.solve(given.inputs)[-len(given.reveals) :]
        if len(right) < len(given.reveals):
            raise InputError("only the last symbol has a target")
        for reveal, target in zip(given.reveals, right, strict=True):
            if reveal.value != target:
                raise InputError(
                    f"the target after {counted(reveal.commands, 'symbol')} is {target}, not {reveal.value[:60]!r}"
                )
    except InputError as error:
        raise InputError(f"{given.source or 'a word'} is not a word of {name}: {error}") from None
    solved = word(given.inputs, right, name)
    solved.source = given.source
    return solved
