"""Random probabilistic traces: unobserved swaps over S_n, or the moves of an automaton."""

import functools
import itertools
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, InstanceOf

from ....settings.validation import AS_TUPLE, checked, require, require_whole
from ...draws import Gap, Uniform, distinct_values, gaps, pick
from ...trace import MAX_LENGTH
from ..transcripts.automata import Automaton, load_automaton
from ..transcripts.joint import MAX_JOINT_VARIABLES, States
from ..transcripts.session import Session, Transcript
from ..transcripts.statements import NAMES, Assign, Command, Observe, Print, Step, UnobservedSwap

SWAP_FIELDS = ("variables", "swap_probabilities", "random_start")  # an automaton takes their place
Probabilities = Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1), AS_TUPLE]


def _as_automaton(given: object) -> Automaton | None:
    if given is None or isinstance(given, Automaton):
        return given
    require("automaton", given, type(given) in (str, int), "a file's name, or a seed")
    return load_automaton(given if isinstance(given, int) else str(given)).in_digits


@checked()
class PfsaSettings:
    """The settings of a probabilistic trace. Each field's docstring describes it."""

    variables: int = 3
    """The n of S_n."""
    length: int = 16
    """The number of commands."""
    spacing: Gap | None = 1
    """The commands between partial reveals. None is blind."""
    random_spacing: bool = True
    """Draw each gap uniformly from 0 to twice the spacing."""
    full_spacing: Gap | None = None
    """The commands between full reveals. None is never."""
    swap_probabilities: Probabilities = (0.25, 0.5, 0.75, 1.0)
    """Each swap draws one of these. 1 is an ordinary swap."""
    random_start: bool = False
    """Start from distinct random digits, and not from 0, 1, 2..."""
    adversarial: bool = False
    """Force the outcomes. Such traces are for evaluation only."""
    automaton: Annotated[InstanceOf[Automaton] | None, BeforeValidator(_as_automaton)] = None
    """A file in JSON, YAML or DOT, a built-in name, or a seed. A probabilistic one takes the place of the swaps."""

    def __post_init__(self) -> None:
        fewest = 3 if self.adversarial and not self.automaton else 2
        require_whole("variables", self.variables, fewest, MAX_JOINT_VARIABLES)
        statements_each = 3 + (MAX_JOINT_VARIABLES if self.full_spacing else 0)
        require_whole("length", self.length, 0, MAX_LENGTH // statements_each)


def pfsa_trace(settings: PfsaSettings, uniform: Uniform) -> Transcript:
    """Draws one trace. An adversarial one reveals after every command."""
    if settings.automaton:
        stream: _Swaps | _Moves = _Moves(settings.automaton, settings.adversarial, uniform)
    else:
        stream = _ForcedSwaps(settings, uniform) if settings.adversarial else _Swaps(settings, uniform)
    spacing = (1, False) if settings.adversarial else (settings.spacing, settings.random_spacing)
    done = 0
    for gap in gaps(settings.length, *spacing, uniform):
        for _ in range(gap):
            stream.command()
            done += 1
            if settings.full_spacing and done % settings.full_spacing == 0:
                for each in stream.prints:
                    stream.reveal(each)
        if not (settings.full_spacing and done and done % settings.full_spacing == 0):
            stream.reveal(stream.choose(last=done == settings.length))
    return stream.session.trace()


@functools.cache
def _swaps(n: int, probabilities: tuple[float, ...]) -> list[Command | UnobservedSwap]:
    pairs = itertools.product(itertools.permutations(NAMES[:n], 2), probabilities)
    return [Command(pair, pair[::-1]) if p == 1 else UnobservedSwap(pair, p) for pair, p in pairs]


class _Swaps:
    def __init__(self, settings: PfsaSettings, uniform: Uniform) -> None:
        n = settings.variables
        self.uniform = uniform
        self.session = Session()
        self.swaps = _swaps(n, tuple(settings.swap_probabilities))
        self.prints = list(map(Print, NAMES[:n]))
        self.session.import_random()
        start = distinct_values(n, 10, uniform) if settings.random_start else range(n)
        for name, value in zip(NAMES, start, strict=False):
            self.session.type(Assign(name, value))

    def command(self) -> None:
        swap = pick(self.swaps, self.uniform)
        self.session.type(swap)
        if isinstance(swap, UnobservedSwap) and self.uniform() < swap.probability:
            swap.command.apply(self.session.state)

    def choose(self, last: bool) -> Print:
        return pick(self.prints, self.uniform)

    def reveal(self, statement: Print) -> None:
        self.session.type(statement)


class _ForcedSwaps(_Swaps):
    """One pair is swapped with probability ½, and one of the two is then shown unchanged, again and again.

    The other one is certain all along, but its mass in a linear tracker halves each time. The last reveal asks for it.
    If ½ is not among the swap probabilities, the nearest takes its place.
    """

    def __init__(self, settings: PfsaSettings, uniform: Uniform) -> None:
        super().__init__(settings, uniform)
        nearest = min((p for p in settings.swap_probabilities if p < 1), key=lambda p: abs(p - 0.5), default=0.5)
        self.swap = pick(_swaps(settings.variables, (nearest,)), uniform)
        self.shown, self.other = map(Print, self.swap.targets)

    def command(self) -> None:
        self.session.type(self.swap)

    def choose(self, last: bool) -> Print:
        if last:
            self.reveal(self.shown)
        return self.other if last else self.shown


class _Moves:
    """An adversary shows the least likely label that is possible, which costs a linear tracker the most mass."""

    def __init__(self, automaton: Automaton, adversarial: bool, uniform: Uniform) -> None:
        self.automaton = automaton
        self.uniform = uniform
        self.session = Session(automaton)
        self.steps = list(map(Step, automaton.moves))
        self.prints = list[Print](map(Observe, automaton.observations))
        self.belief = States(automaton, float) if adversarial else None
        self.state = self._sample(automaton.start)

    def _sample(self, distribution: Sequence[float]) -> int:
        threshold = self.uniform() * sum(distribution)
        passed = (state for state, total in enumerate(itertools.accumulate(distribution)) if total > threshold)
        return next(passed, max(state for state, p in enumerate(distribution) if p))

    def command(self) -> None:
        step = pick(self.steps, self.uniform)
        self.session.type(step)
        if self.belief:
            self.belief.run(step)
        else:
            self.state = self._sample([row[self.state] for row in self.automaton.moves[step.name]])

    def choose(self, last: bool) -> Print:
        return pick(self.prints, self.uniform)

    def reveal(self, statement: Print) -> None:
        if self.belief:
            values, masks = self.belief.masks(statement.name)
            weight, index = min((weight, index) for index, weight in enumerate(masks @ self.belief.h) if weight)
            self.belief.h = self.belief.h * masks[index] / weight
            self.session.type(statement, values[index])
        else:
            self.session.state["m"] = self.state
            self.session.type(statement, str(self.automaton.observations[statement.name][self.state]))
