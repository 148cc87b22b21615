"""Decides whether a register model answers every reveal of a language rightly.

A prediction depends only on its window and on what its heads read. So the search starts at each reveal, and follows
the slots that are read back through every path of the product, to the tokens that wrote their contents. There are
finitely many pairs of a node and such slots, so it closes. Slots that no reveal reads are never looked at. What is
left is a finite list of predictions, each of a window and its contents, and every one is checked.
"""

import functools
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.language import Language, Move
from ...records import Proof
from .machine import NoProof, Outcome
from .product import Edge, Product
from .register_machine import Machine

MOST_STEPS, MOST_PREDICTIONS = 100_000_000, 5_000_000
MOST_TIES = 1024  # ways in which rounding could turn one move
DOUBTS_TRIED = 24

# For each head, where its content is: below N a slot, and N + i what window i wrote.
Sources = tuple[int, ...]
Place = tuple[int | None, Sources]  # and the node at which that holds
Questions = int  # a set of them, with one bit for each


class Question(NamedTuple):
    window: int
    token: int  # that must be predicted


def prove(model: PreTrainedModel, encode: Encoder, language: Language) -> Outcome:
    product = Product(language, encode, model.config.conv_size)
    machine = Machine(model, list(product.windows))
    search = Search(product, machine)
    origins = search.origins(range(len(search.questions)))
    if sum(questions.bit_count() for questions in origins.values()) > MOST_PREDICTIONS:
        raise NoProof(f"the model can make more than {MOST_PREDICTIONS:,} different predictions")

    predictions = [(question, contents) for contents, questions in origins.items() for question in _members(questions)]
    windows, tokens = torch.tensor([search.questions[question] for question, _ in predictions]).T
    margins, tolerance = machine.margins(windows, torch.tensor([contents for _, contents in predictions]), tokens)
    if margins.min() > tolerance:
        proof = Proof(
            nodes=len(product.into),
            predictions=len(predictions),
            least_margin=margins.min().item(),
            choice_tolerance=machine.tolerance,
            logit_tolerance=tolerance,
        )
        return Outcome(proof, iter(()))
    worst = [predictions[index] for index in margins.argsort()[:DOUBTS_TRIED] if margins[index] <= tolerance]
    return Outcome(None, (trace for doubt in worst for trace in language.traces_like(search.path(*doubt))))


def _members(questions: Questions) -> Iterator[int]:
    while questions:
        yield (last := questions.bit_length() - 1)
        questions ^= 1 << last


class Search:
    """Follows the slots that each question reads back through the product, to the windows that wrote them."""

    def __init__(self, product: Product, machine: Machine) -> None:
        self.product = product
        self.machine = machine
        self._asked: dict[Question, list[tuple[Edge, int]]] = {}
        for edge, count, token in product.asked:
            self._asked.setdefault(Question(edge.windows[count - 1], token), []).append((edge, count))
        self.questions = list(self._asked)
        self._before = functools.cache(self._sources_before)
        self._routed = functools.cache(self._sources_of_slot)
        # For each place and each origin, the move and the place after it by which the search first came there.
        self._came_by: dict[Place, tuple[Move | None, Place | None]] = {}
        self._ends: dict[Sources, Place] = {}

    def origins(self, questions: Sequence[int]) -> dict[Sources, Questions]:
        """Returns the contents that the heads can find, each with those of the questions that can find it."""
        found: dict[Sources, Questions] = {}
        waiting: dict[Place, Questions] = {}
        known: dict[Place, Questions] = {}
        queue: deque[tuple[int, Sources]] = deque()
        self._came_by, self._ends = {}, {}

        def arrive(edge: Edge, sources: Sources, wanted: Questions, after: Place | None) -> None:
            place = edge.source, sources
            if not (new := wanted & ~known.get(place, 0)):
                return
            known[place] = known.get(place, 0) | new
            self._came_by.setdefault(place, (edge.move, after))
            if edge.source is None or min(sources) >= self.machine.slots:  # at the start, a slot is its own content
                found[sources] = found.get(sources, 0) | new
                self._ends.setdefault(sources, place)
            elif place in waiting:
                waiting[place] |= new
            else:
                waiting[place] = new
                queue.append((edge.source, sources))

        for number in questions:
            question = self.questions[number]
            heads = [np.flatnonzero(head).tolist() for head in self.machine.reads[question.window]]
            for (edge, count), read in itertools.product(self._asked[question], self._combined(heads)):
                for sources in self._before(edge.windows[:count], read):
                    arrive(edge, sources, 1 << number, None)
        steps = 0
        while queue:
            node, later = place = queue.popleft()
            wanted = waiting.pop(place)
            edges = self.product.into[node]
            if (steps := steps + len(edges)) > MOST_STEPS or len(known) > MOST_PREDICTIONS:
                raise NoProof("the search of the model's slots had not closed at its limit")
            for edge in edges:
                for sources in self._before(edge.windows, later):
                    arrive(edge, sources, wanted, place)
        return found

    def path(self, question: int, contents: Sources) -> list[Move]:
        """Returns a path from the start, along which that question finds those contents."""
        self.origins([question])
        place: Place | None = self._ends[contents]
        moves = self.product.path_to(self._ends[contents][0])
        while place is not None:
            move, place = self._came_by[place]
            moves += [move] if move else []
        return moves

    def _sources_before(self, windows: tuple[int, ...], sources: Sources) -> list[Sources]:
        """Follows each head's source back through the windows."""
        heads = [{source} for source in sources]
        for window in reversed(windows):
            heads = [{earlier for source in head for earlier in self._routed(window, source)} for head in heads]
        return self._combined([sorted(head) for head in heads])

    def _sources_of_slot(self, window: int, source: int) -> list[int]:
        N = self.machine.slots
        if source >= N:
            return [source]
        return [
            N + window if each == N else each for each in np.flatnonzero(self.machine.routes[window, source]).tolist()
        ]

    @staticmethod
    def _combined(heads: list[list[int]]) -> list[Sources]:
        combined = list(itertools.islice(itertools.product(*heads), MOST_TIES + 1))
        if len(combined) > MOST_TIES:
            raise NoProof("too many of the model's choices are within rounding of a tie")
        return combined
