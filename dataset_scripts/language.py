"""All the traces of some settings at once, for those who want to try every one, or to make up their own."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .trace import Trace

Step = Any  # a statement, a symbol or the like, which only its language looks into


class Move(NamedTuple):
    """An edge of a language's graph."""

    step: Step
    piece: Trace  # the step's whole lines, or its symbol. It has a reveal if the graph knows the answer here
    to: Hashable
    given: tuple[Hashable, ...] = ()  # other nodes that must hold too, such as the values that a branch compares


class Language(ABC):
    """A task's traces as steps that may follow one another in any order, between a fixed opening and a last reveal.

    It is also a finite graph, on which a proof rests. For every true trace and each of its reveals, some path from a
    start must spell the trace up to that reveal, and have the reveal in its last move. Other paths may spell what is
    no true trace, which can cost a proof but never gives a false one.

    A node is a fact about the trace so far, such as "b holds 7", and several may hold at once. Along that path, each
    node that a move is `given` must itself be the end of such a path, which spells the trace up to that move.
    """

    @abstractmethod
    def description(self) -> str:
        """Returns words for all these traces, such as "every word of S5, of any length"."""

    @abstractmethod
    def steps(self, trace: Trace) -> list[Step]:
        """Returns the steps that `with_steps` would replace."""

    @abstractmethod
    def with_steps(self, trace: Trace, steps: Sequence[Step]) -> list[Trace]:
        """Returns the true traces that open as this one does and take those steps: one for each last reveal."""

    @abstractmethod
    def up_to(self, trace: Trace, reveal: int) -> Trace:
        """Returns the trace as far as that reveal."""

    @abstractmethod
    def starts(self) -> Iterable[Hashable]:
        """Returns the nodes of the graph at which a trace may start."""

    @abstractmethod
    def moves(self, node: Any) -> Iterator[Move]:
        """Yields the edges that leave a node."""

    @abstractmethod
    def traces_like(self, path: Sequence[Move]) -> list[Trace]:
        """Returns true traces that are as close as can be to a path from a start to a reveal."""
