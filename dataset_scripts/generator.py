"""Random traces over S_n, and the way in to the other generators.

A trace depends only on its settings and on (seed, split, index).
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..errors import InputError
from .draws import Uniform, distinct_values, gaps, require_whole, uniform_for
from .pfsa import PfsaSettings, pfsa_trace
from .statements import NAMES, Assign, Command, Print, Statement
from .traces import MAX_STATEMENTS, MAX_VARIABLES, Trace, render
from .words import WordSettings, generate_word

COMMANDS = ("swaps", "permutations")


@dataclass(frozen=True)
class TraceSettings:
    variables: int = 5
    commands: str = "swaps"
    length: int = 64  # in commands
    spacing: int | None = 8  # commands between reveals; None is blind
    random_spacing: bool = False  # each gap is uniform from 0 to 2 · spacing
    digits: int = 1  # start values are below 10^digits
    repeats: bool = False  # whether start values may repeat
    moved: int | None = None  # a full permutation shuffles only this many of the variables
    period: int | None = None  # this many commands repeat again and again, so that a model's errors add up in step

    def __post_init__(self) -> None:
        require_whole("variables", self.variables, 2, MAX_VARIABLES)
        require_whole("length", self.length, 0, MAX_STATEMENTS)
        require_whole("digits", self.digits, 1, 9)
        for name in ("spacing", "period"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1, MAX_STATEMENTS)
        if self.moved is not None:
            require_whole("moved", self.moved, 2, self.variables)
        if self.commands not in COMMANDS:
            raise InputError(f"commands is {self.commands!r}, but must be one of {', '.join(COMMANDS)}")
        if not self.repeats and self.variables > 10**self.digits:
            raise InputError(f"{self.variables} variables need more digits than {self.digits}, or repeats")
        if self.variables + self.length + self.length // (self.spacing or MAX_STATEMENTS) >= MAX_STATEMENTS:
            raise InputError(f"length is {self.length:,}, but a trace has at most {MAX_STATEMENTS:,} statements")


Settings = TraceSettings | PfsaSettings | WordSettings


def evenly_spaced(settings: Settings) -> Settings:
    return settings if isinstance(settings, WordSettings) else replace(settings, random_spacing=False)


def generate_trace(settings: Settings, *, seed: int = 0, split: str = "train", index: int = 0) -> Trace:
    uniform = uniform_for(seed, split, index)
    if isinstance(settings, PfsaSettings):
        return pfsa_trace(settings, uniform)
    if isinstance(settings, WordSettings):
        return generate_word(settings, uniform)
    statements: list[Statement] = list(map(_assign, NAMES, _start_values(settings, uniform)))
    repeated = itertools.cycle(_commands(settings, min(settings.period or 0, settings.length), uniform))
    for gap in gaps(settings.length, settings.spacing, settings.random_spacing, uniform):
        statements += itertools.islice(repeated, gap) if settings.period else _commands(settings, gap, uniform)
        statements.append(_PRINTS[int(uniform() * settings.variables)])
    return render(statements)


def stream_traces(settings: Settings, *, seed: int = 0, split: str = "train") -> Iterator[Trace]:
    """Every trace of a split, in order and without end."""
    return (generate_trace(settings, seed=seed, split=split, index=index) for index in itertools.count())


# Statements are shared between traces, so that each one's line is written once.
_assign = functools.lru_cache(maxsize=4096)(Assign)
_PRINTS = [Print(name) for name in NAMES]


@functools.cache
def _swaps(n: int) -> list[Command]:
    return [Command((a, b), (b, a)) for a, b in itertools.permutations(NAMES[:n], 2)]


def _start_values(settings: TraceSettings, uniform: Uniform) -> list[int]:
    if settings.repeats:
        return [int(uniform() * 10**settings.digits) for _ in range(settings.variables)]
    return distinct_values(settings.variables, 10**settings.digits, uniform)


def _commands(settings: TraceSettings, count: int, uniform: Uniform) -> list[Command]:
    if settings.commands == "swaps":
        swaps = _swaps(settings.variables)
        return [swaps[int(uniform() * len(swaps))] for _ in range(count)]
    n, moved = settings.variables, settings.moved or settings.variables
    pools = [*(range(n, n - moved, -1) if moved < n else ()), *range(moved, 0, -1)]
    return [_permutation(n, moved, *[int(uniform() * size) for size in pools]) for _ in range(count)]


@functools.lru_cache(maxsize=16_384)
def _permutation(n: int, moved: int, *picks: int) -> Command:
    """The picks draw the variables that move, unless all do, and then their sources."""
    names = tuple(NAMES[:n])
    targets = _draw(names, picks[:-moved]) or list(names)
    source_of = dict(zip(targets, _draw(targets, picks[-moved:]), strict=True))
    return Command(names, tuple(source_of.get(name, name) for name in names))


def _draw(names: Sequence[str], picks: Sequence[int]) -> list[str]:
    """Without replacement."""
    pool = list(names)
    return [pool.pop(pick) for pick in picks]
