"""The product of a language's graph with a model's window of tokens: all that can be about to happen, and from where.

A register model's choices depend on its window alone, so the slots play no part here.
"""

import functools
import itertools
from collections.abc import Hashable
from typing import NamedTuple

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.language import Language, Move
from ...dataset_scripts.tokenizer import tokenizes_by_line
from ...dataset_scripts.trace import Trace
from .machine import TOO_LARGE, NoProof

Window = tuple[int, ...]  # the last few tokens, or at the start all so far
MOST_NODES = 200_000
MOST_EDGES = 3_000_000
MOST_WINDOWS = 400_000
MOST_MOVES = 2000  # from one node


class Piece(NamedTuple):
    """One move's tokens."""

    ids: tuple[int, ...]
    asked: tuple[tuple[int, int], ...]  # after so many of the tokens, the one that the model must predict


class Edge(NamedTuple):
    source: int | None  # a node's number. None is the very start, before any token
    windows: tuple[int, ...]  # the number of the window that ends at each token
    move: Move | None


class Asked(NamedTuple):
    edge: Edge
    seen: int  # how many of the edge's tokens
    token: int


class Product:
    """Each node is a node of the language, and the tokens that the next window will have from before it."""

    def __init__(self, language: Language, encode: Encoder, width: int) -> None:
        self.windows: dict[Window, int] = {}
        self.into: list[list[Edge]] = []  # by node. The first edge is the last of a shortest path to it
        self.asked: list[Asked] = []
        self._width = width
        self._edges = 0
        self._numbers: dict[tuple[Hashable, Window], int] = {}
        self._nodes: list[tuple[Hashable, Window]] = []
        self._passage = functools.cache(self._windows_after)

        @functools.cache
        def moves(node: Hashable) -> list[tuple[Move, Piece]]:
            found = list(itertools.islice(language.moves(node), MOST_MOVES + 1))
            if len(found) > MOST_MOVES:
                raise NoProof(TOO_LARGE)
            return [(move, piece_of(move.piece, encode)) for move in found]

        for node in language.starts():
            self._add(None, (), None, Piece(tuple(encode.start), ()), node)
        for number, (node, context) in enumerate(self._nodes):  # which grows, until the search closes
            if (len(self._nodes) - number) * len(moves(node)) > MOST_EDGES:  # those in waiting will have as many
                raise NoProof(TOO_LARGE)
            for move, piece in moves(node):
                self._add(number, context, move, piece, move.to)

    def path_to(self, node: int | None) -> list[Move]:
        """Returns the moves of a shortest path from the start."""
        moves = []
        while node is not None:
            node, _, move = self.into[node][0]
            moves += [move] if move else []
        return moves[::-1]

    def _add(self, source: int | None, context: Window, move: Move | None, piece: Piece, to: Hashable) -> None:
        self._edges += 1
        if len(self._nodes) > MOST_NODES or self._edges > MOST_EDGES or len(self.windows) > MOST_WINDOWS:
            raise NoProof(TOO_LARGE)
        windows, after = self._passage(context, piece.ids)
        if (to, after) not in self._numbers:
            self._numbers[to, after] = len(self._nodes)
            self._nodes.append((to, after))
            self.into.append([])
        edge = Edge(source, windows, move)
        self.into[self._numbers[to, after]].append(edge)
        self.asked += (Asked(edge, count, token) for count, token in piece.asked)

    def _windows_after(self, context: Window, ids: tuple[int, ...]) -> tuple[tuple[int, ...], Window]:
        """Returns the number of the window at each of the tokens, and the context after them."""
        tokens = context + ids
        windows = (tokens[max(end - self._width, 0) : end] for end in range(len(context) + 1, len(tokens) + 1))
        numbers = tuple(self.windows.setdefault(window, len(self.windows)) for window in windows)
        return numbers, tokens[max(len(tokens) - self._width + 1, 0) :]


def piece_of(piece: Trace, encode: Encoder) -> Piece:
    """The model must give each token of a value, and then the one that ends it."""
    if not (piece.aligned or tokenizes_by_line(encode.tokenizer)):
        raise NoProof("the model's tokenizer may join one line to the next")
    encoded = encode(piece) if piece.aligned else encode.by_line(piece)
    skipped = len(encode.start)
    if encoded.labels:
        asked = [(start - skipped, label) for (start, _), label in zip(encoded.spans, encoded.labels, strict=True)]
        return Piece(tuple(encoded.ids[skipped:-1]), tuple(asked))
    asked = [(at - skipped, encoded.ids[at]) for start, end in encoded.spans for at in range(start, end + 1)]
    if any(count == 0 for count, _ in asked):
        raise NoProof("a move of the task's graph begins with its answer")
    return Piece(tuple(encoded.ids[skipped:]), tuple(asked))
