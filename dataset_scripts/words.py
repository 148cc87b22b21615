"""Word problems: the sequence-to-sequence form. Targets are aligned with the input by position, and never enter it."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from .arithmetic import Arithmetic
from .draws import Uniform, require_whole
from .groups import Group
from .traces import MAX_STATEMENTS, Reveal, Trace

Problem = Group | Arithmetic
PROBLEMS = "a group such as S5, A5, Z60 or D4, or parity, arithmetic or brackets"


@functools.lru_cache(maxsize=16)
def load_problem(name: str) -> Problem:
    if name in ("arithmetic", "brackets"):
        return Arithmetic(brackets=name == "brackets")
    if group := re.fullmatch(r"([SAZD])([1-9][0-9]{0,8})", "Z2" if name == "parity" else name):
        return Group(group[1], int(group[2]))
    raise InputError(f"problem is {name!r}, but must be {PROBLEMS}")


@dataclass(frozen=True)
class WordSettings:
    problem: str = "S5"
    length: int = 32  # in elements, or in the symbols of an expression
    spacing: int | None = 1  # 1 is a target at every element. None is blind: only at the last, as in arithmetic
    generators: bool = False  # the input is drawn from the identity and the group's generators, not from all of it

    def __post_init__(self) -> None:
        if not isinstance(load_problem(str(self.problem)), Group) and self.generators:
            raise InputError(f"{self.problem} is not a group, so it has no generators")
        require_whole("length", self.length, 1, MAX_STATEMENTS)
        if self.spacing is not None:
            require_whole("a word problem's spacing", self.spacing, 1, 1)


@dataclass
class Word(Trace):
    """A trace with no statements. Its text is the input, and each reveal is a target, at the symbol where it is due."""

    problem: str | None = None  # a CSV file does not say

    @property
    def inputs(self) -> list[str]:
        return self.text.split()

    def line_of(self, index: int) -> int:
        return 1

    def choices(self, index: int) -> int:
        return len(load_problem(self.problem or "").answers)


def word(inputs: Sequence[str], targets: Sequence[str], problem: str | None) -> Word:
    """The targets belong to the last symbols."""
    text, first = " ".join(inputs), len(inputs) - len(targets)
    start, reveals = sum(map(len, inputs[:first])) + first, []
    shortcut = load_problem(problem).shortcut if problem else str
    for count, (symbol, target) in enumerate(zip(inputs[first:], targets, strict=True), start=first + 1):
        reveals.append(
            Reveal(start, start + len(symbol), "target", target, count - (symbol == "="), (), shortcut(symbol))
        )
        start += len(symbol) + 1
    return Word([], text, reveals, problem=problem)


def generate_word(settings: WordSettings, uniform: Uniform) -> Word:
    problem = load_problem(settings.problem)
    inputs = problem.draw(settings.length, settings.generators, uniform)
    targets = problem.solve(inputs)
    return word(inputs, targets if settings.spacing else targets[-1:], settings.problem)


def only_generators(words: Iterable[Trace], name: str) -> bool:
    """Whether the group has elements beyond its generators, and these words use none of them."""
    group = load_problem(name)
    if not isinstance(group, Group) or len(known := set(group.generators)) == len(group.symbols):
        return False
    return all(known.issuperset(each.text.split()) for each in words)


def parse_word(inputs: object, targets: object, problem: object, source: str) -> Word:
    """From two cells, each of symbols with spaces between them, or a list of symbols."""
    given, wanted = _symbols(inputs, "input", source), _symbols(targets, "target", source)
    if len(wanted) not in (1, len(given)):
        raise InputError(f"{source} has {len(given)} inputs and {len(wanted)} targets, but needs one for each or one")
    parsed = word(given, wanted, None)
    parsed.source = source
    return as_problem(parsed, str(problem)) if problem else parsed


def _symbols(cell: object, name: str, source: str) -> list[str]:
    symbols = " ".join(map(str, cell if isinstance(cell, list) else [cell])).split() if cell is not None else []
    if not 0 < len(symbols) <= MAX_STATEMENTS + 1:
        raise InputError(f"{source}: the {name} has {len(symbols):,} symbols, but must have 1 to {MAX_STATEMENTS:,}")
    return symbols


def as_problem(given: Word, name: str) -> Word:
    """The same word, checked against that problem."""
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
                raise InputError(f"the target after {reveal.commands} symbols is {target}, not {reveal.value[:60]!r}")
    except InputError as error:
        raise InputError(f"{given.source or 'a word'} is not a word of {name}: {error}") from None
    checked = word(given.inputs, right, name)
    checked.source = given.source
    return checked
