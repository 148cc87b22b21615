"""Random traces over S_n."""

import functools
import itertools
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from ....errors import InputError
from ....settings.validation import checked, require_whole
from ...draws import Gap, Uniform, distinct_values, gaps
from ...trace import MAX_LENGTH
from ..transcripts.session import MAX_VARIABLES, Transcript, render
from ..transcripts.statements import NAMES, Assign, Command, Print, Statement


@checked()
class TraceSettings:
    """The settings of a trace that permutes variables. Each field's docstring describes it."""

    variables: Annotated[int, Field(ge=2, le=MAX_VARIABLES)] = 5
    """The n of S_n."""
    commands: Literal["swaps", "permutations"] = "swaps"
    """Whether a command swaps two variables, or permutes them all."""
    length: Annotated[int, Field(ge=0)] = 64
    """The number of commands."""
    spacing: Gap | None = 8
    """The commands between reveals. None is blind."""
    random_spacing: bool = False
    """Draw each gap uniformly from 0 to twice the spacing."""
    digits: Annotated[int, Field(ge=1, le=9)] = 1
    """The most digits in a start value."""
    repeats: bool = False
    """Let start values repeat."""
    moved: int | None = None
    """A full permutation shuffles only this many of the variables."""
    period: Gap | None = None
    """This many commands repeat again and again, so that a model's errors add up in step."""

    def __post_init__(self) -> None:
        if self.moved is not None:
            require_whole("moved", self.moved, 2, self.variables)
        if not self.repeats and self.variables > 10**self.digits:
            raise InputError(f"{self.variables} variables need more digits than {self.digits}, or repeats")
        reveals = self.length // self.spacing if self.spacing else 0
        if self.variables + self.length + reveals >= MAX_LENGTH:
            raise InputError(f"length is {self.length:,}, but a trace has at most {MAX_LENGTH:,} statements")


def permutation_trace(settings: TraceSettings, uniform: Uniform) -> Transcript:
    statements: list[Statement] = list(map(_assign, NAMES, _start_values(settings, uniform)))
    repeated = itertools.cycle(_commands(settings, min(settings.period or 0, settings.length), uniform))
    for gap in gaps(settings.length, settings.spacing, settings.random_spacing, uniform):
        statements += itertools.islice(repeated, gap) if settings.period else _commands(settings, gap, uniform)
        statements.append(_PRINTS[int(uniform() * settings.variables)])
    return render(statements)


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
    n = settings.variables
    moved = settings.moved or settings.variables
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
    """Takes the picked names, without replacement."""
    pool = list(names)
    return [pool.pop(pick) for pick in picks]
