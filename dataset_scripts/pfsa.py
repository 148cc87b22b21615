"""Random probabilistic traces: unobserved swaps over S_n, or the moves of an automaton."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from .automata import Automaton
from .draws import Uniform, distinct_values, gaps, pick, require_whole
from .joint import MAX_JOINT_VARIABLES, States
from .statements import NAMES, Assign, Command, Observe, Print, Step, UnobservedSwap
from .traces import MAX_STATEMENTS, Session, Trace

SWAP_PROBABILITIES = (0.25, 0.5, 0.75, 1.0)
SWAP_FIELDS = ("variables", "swap_probabilities", "random_start")  # an automaton takes their place
FULL_SPACING = 8  # in the corpus and in a run's tests


@dataclass(frozen=True)
class PfsaSettings:
    variables: int = 3
    length: int = 16  # in commands
    spacing: int | None = 1  # commands between partial reveals; None is blind
    random_spacing: bool = True  # each gap is uniform from 0 to 2 · spacing
    full_spacing: int | None = None  # commands between full reveals; None is never
    swap_probabilities: Sequence[float] = SWAP_PROBABILITIES  # each swap draws one; 1 is an ordinary swap
    random_start: bool = False  # start values are distinct random digits, and not 0, 1, 2...
    adversarial: bool = False  # outcomes are forced, so these traces are for evaluation only
    automaton: Automaton | None = None  # takes the place of the variables and their swaps

    def __post_init__(self) -> None:
        fewest = 3 if self.adversarial and not self.automaton else 2
        require_whole("variables", self.variables, fewest, MAX_JOINT_VARIABLES)
        statements_each = 3 + (MAX_JOINT_VARIABLES if self.full_spacing else 0)
        require_whole("length", self.length, 0, MAX_STATEMENTS // statements_each)
        for name in ("spacing", "full_spacing"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1, MAX_STATEMENTS)
        given = self.swap_probabilities
        if not (isinstance(given, list | tuple) and given) or not all(
            type(p) in (int, float) and 0 < p <= 1 for p in given
        ):
            raise InputError(f"swap_probabilities is {given!r}, but must be a list of numbers above 0 and at most 1")
        object.__setattr__(self, "swap_probabilities", tuple(given))


def pfsa_trace(settings: PfsaSettings, uniform: Uniform) -> Trace:
    """Adversarial traces reveal after every command."""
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
        n, self.uniform, self.session = settings.variables, uniform, Session()
        self.swaps, self.prints = _swaps(n, tuple(settings.swap_probabilities)), list(map(Print, NAMES[:n]))
        self.session.import_random()
        for name, value in zip(
            NAMES, distinct_values(n, 10, uniform) if settings.random_start else range(n), strict=False
        ):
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
        self.automaton, self.uniform, self.session = automaton, uniform, Session(automaton)
        self.steps, self.prints = list(map(Step, automaton.moves)), list[Print](map(Observe, automaton.observations))
        self.belief = States(automaton, float) if adversarial else None
        self.state = self._sample(automaton.start)

    def _sample(self, law: Sequence[float]) -> int:
        threshold = self.uniform() * sum(law)
        passed = (state for state, total in enumerate(itertools.accumulate(law)) if total > threshold)
        return next(passed, max(state for state, p in enumerate(law) if p))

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
