"""Decides whether an interpreter answers every reveal of a language rightly.

What it does depends on what it holds, so the search runs forwards. For each node of the language, and each context of
tokens that can end there, it keeps one state of sets: all that each slot might hold. A move starts from what the states
of its node and of those that it is given have in common. The sets only grow, so the search closes. On the way, every
reveal is checked on every content that its sets allow.

Sets forget which contents go together, and that can cost a proof. So while the states are few, as in an automaton, they
are kept apart, each as part of its own context.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedModel

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.language import Language, Move
from ...dataset_scripts.trace import Trace
from ...progress import progress
from ...records import Proof
from .interpreter_sets import TOLERANCE, SetMachine
from .machine import TOO_LARGE, NoProof, Outcome
from .product import MOST_EDGES, MOST_NODES, piece_of

CONTEXTS_AT_ONCE, ROWS_AT_ONCE, ROWS_IN_A_BATCH = 2**12, 2**21, 2**15
MOST_ROWS, MOST_ROWS_APART = 5_000_000, 20_000


class Passage(NamedTuple):
    """All the moves that have one text. A premise is the nodes that must hold for a move."""

    ids: tuple[int, ...]
    premises: np.ndarray  # of each move, in rising order
    ends: np.ndarray  # the node that each leads to
    asked: dict[tuple[int, int], list[int]]  # by the count of tokens seen and the token that is due, the premises
    move: Move | None  # one of them


class Rows(NamedTuple):
    """States of sets, sorted by context and then by label. A label is a node, or within a passage a premise."""

    contexts: np.ndarray  # the last K-1 tokens of each; before those, if states are kept apart, the state
    context: np.ndarray  # the number of each row's
    labels: np.ndarray
    states: np.ndarray

    def where(self, kept: np.ndarray) -> "Rows":
        used, context = np.unique(self.context[kept], return_inverse=True)
        return Rows(self.contexts[used], context, self.labels[kept], self.states[kept])


class Branch(NamedTuple):
    """Passages that have begun alike, and the rows that have come so far along them."""

    rows: Rows
    passages: Sequence[Passage]

    def forks(self, seen: int) -> Iterator["Branch"]:
        """Yields one for each token that may come next, and one for a passage that ends here."""
        for _, found in itertools.groupby(self.passages, lambda passage: passage.ids[seen : seen + 1]):
            alike = list(found)
            rows = self.rows
            if len(alike) < len(self.passages):
                rows = rows.where(np.isin(rows.labels, np.concatenate([passage.premises for passage in alike])))
            if rows.labels.size:
                yield Branch(rows, alike)

    def extended(self, seen: int) -> np.ndarray:
        """Returns each context with the next token after it."""
        return np.column_stack([self.rows.contexts, np.full(len(self.rows.contexts), self.passages[0].ids[seen])])

    def questions(self, seen: int) -> Iterator[tuple[np.ndarray, int]]:
        """Yields which rows must predict a token after so many, and that token."""
        for passage in self.passages:
            for (count, token), premises in passage.asked.items():
                if count == seen and (asked := np.isin(self.rows.labels, premises)).any():
                    yield asked, token


class Doubt(Exception):
    """Some reveal might be answered wrongly."""


class TooMany(NoProof):
    """The search has more rows than it may."""


def prove(model: PreTrainedModel, encode: Encoder, language: Language) -> Outcome:
    graph = Graph(language, encode)
    search = _searched(model, graph, TOLERANCE)
    if search.is_in_doubt:
        return Outcome(None, _suspects(model, graph, language))
    proof = Proof(
        nodes=len(search.rounds[-1].labels),
        predictions=search.machine.predictions,
        least_margin=search.least_margin,
        choice_tolerance=TOLERANCE,
        logit_tolerance=TOLERANCE,
    )
    return Outcome(proof, iter(()))


def _suspects(model: PreTrainedModel, graph: "Graph", language: Language) -> Iterator[Trace]:
    """Searches again without a tolerance, since the model takes only one side of a near tie."""
    search = _searched(model, graph, tolerance=0)
    if search.is_in_doubt and (path := search.path_to_doubt()):
        yield from language.traces_like(path)


def _searched(model: PreTrainedModel, graph: "Graph", tolerance: float) -> "Search":
    if graph.premises.shape[1] == 1:  # nodes that are given must meet in one context
        with suppress(TooMany):
            return Search(SetMachine(model, tolerance), graph, apart=True).run()
    return Search(SetMachine(model, tolerance), graph, apart=False).run()


class Graph:
    """A language with its nodes and premises numbered, and its moves gathered into passages, sorted by ids."""

    def __init__(self, language: Language, encode: Encoder) -> None:
        nodes: dict[Hashable, int] = {}
        premises: dict[frozenset[int], int] = {}
        waiting: list[Hashable] = []

        def number(node: Hashable) -> int:
            if node not in nodes:
                nodes[node] = len(nodes)
                waiting.append(node)
            return nodes[node]

        def premise(*held: Hashable) -> int:
            return premises.setdefault(frozenset(map(number, held)), len(premises))

        starts = [(premise(node), number(node)) for node in language.starts()]
        self.start = _passage(tuple(encode.start), starts, {}, None)
        pieces = {}
        moves: dict[tuple[int, ...], Move] = {}
        edges: defaultdict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
        asked: defaultdict[tuple[int, ...], dict[tuple[int, int], list[int]]] = defaultdict(dict)
        every_move = ((node, move) for node in waiting for move in language.moves(node))  # `waiting` grows meanwhile
        for count, (node, move) in enumerate(every_move):
            if count > MOST_EDGES or len(nodes) > MOST_NODES:
                raise NoProof(TOO_LARGE)
            if (key := (move.piece.text, *move.piece.values)) not in pieces:
                pieces[key] = piece_of(move.piece, encode)
            ids, questions = pieces[key]
            moves[ids] = move
            source = premise(node, *move.given)
            edges[ids].append((source, number(move.to)))
            for question in questions:
                asked[ids].setdefault(question, []).append(source)
        self.passages = [_passage(ids, edges[ids], asked[ids], moves[ids]) for ids in sorted(moves)]
        self.nodes = len(nodes)
        width = max(map(len, premises))
        self.premises = np.array([list(itertools.islice(itertools.cycle(held), width)) for held in premises])


def _passage(
    ids: tuple[int, ...], edges: list[tuple[int, int]], asked: dict[tuple[int, int], list[int]], move: Move | None
) -> Passage:
    premises, ends = np.array(sorted(set(edges))).T
    return Passage(ids, premises, ends, asked, move)


class Search:
    """Takes every passage from every state, in rounds. `rounds` has the states that were known before each."""

    def __init__(self, machine: SetMachine, graph: Graph, apart: bool) -> None:
        self.machine = machine
        self.apart = apart
        self.is_in_doubt = False
        self.graph = graph
        self.least_margin = np.inf
        nodes = graph.start.ends
        blank = np.full((1, machine.config.conv_size - 1), -1)
        before = Rows(blank, np.zeros_like(nodes), nodes, np.tile(machine.start(), (len(nodes), 1)))
        self.rounds = [_joined(list(self._ends(before, [graph.start])))]

    def run(self) -> "Search":
        """Goes on until no state grows any more, or some reveal is in doubt."""
        known = self.rounds[-1]
        grown = np.ones(len(known.labels), bool)
        for _ in progress(itertools.count(), "Proving", "round"):
            before = known
            try:
                known = self._gathered(before, self._ends(before, self.graph.passages, grown))
            except Doubt:
                self.is_in_doubt = True
                break
            grown = _has_grown(known, before)
            self.rounds.append(known)
            if not grown.any():
                break
        return self

    def _gathered(self, known: Rows, found: Iterator[Rows]) -> Rows:
        """Joins them as they come, so that too many are refused before they fill the memory."""
        most = MOST_ROWS_APART if self.apart else MOST_ROWS
        while True:
            parts = [known]
            size = 0
            while size < most and (rows := next(found, None)):
                parts.append(rows)
                size += len(rows.labels)
            known = _joined(parts)
            if len(known.labels) > most:
                raise TooMany(TOO_LARGE)
            if size < most:
                return known

    def path_to_doubt(self) -> list[Move]:
        """Goes back through the rounds, and in each halves the passages until one is left that leads to the doubt."""
        path: list[Passage] = []
        for known in reversed(self.rounds):
            suspects = self.graph.passages
            while len(suspects) > 1:
                half = len(suspects) // 2
                suspects = suspects[:half] if self._doubts(known, suspects[:half], path) else suspects[half:]
            path = suspects + path
        if not self._doubts(self.rounds[0], path[:1], path[1:]):
            return []  # the doubt arises only where the sets of several paths are joined
        return [passage.move for passage in path if passage.move]

    def _doubts(self, known: Rows, first: Sequence[Passage], then: Sequence[Passage]) -> bool:
        try:
            for passages in (first, *([passage] for passage in then)):
                if not (ends := list(self._ends(known, passages))):
                    return False
                known = _joined(ends)
        except Doubt:
            return True
        return False

    def _ends(self, known: Rows, passages: Sequence[Passage], grown: np.ndarray | None = None) -> Iterator[Rows]:
        """Yields the states after the passages. With `grown`, only from premises that have one of those rows."""
        needed = np.unique(np.concatenate([passage.premises for passage in passages]))
        nodes = self.graph.premises[needed]
        # Contexts that end alike go together, since their rows soon join.
        order = np.lexsort([np.zeros(len(known.contexts)), *known.contexts.T])
        fresh = order if grown is None else order[np.isin(order, known.context[grown])]
        size = np.clip(ROWS_AT_ONCE // max(len(needed), self.graph.nodes), 1, CONTEXTS_AT_ONCE)
        for first in range(0, len(fresh), size):
            part = np.sort(fresh[first : first + size])
            inside = np.flatnonzero(np.isin(known.context, part))
            table = np.full((len(part), self.graph.nodes), -1)
            table[np.searchsorted(part, known.context[inside]), known.labels[inside]] = inside
            held = table[:, nodes]
            holds = (held >= 0).all(-1)
            if grown is not None:
                holds &= grown[held].any(-1)
            context, premise = np.nonzero(holds)
            states = known.states[held[context, premise, 0]]
            for others in held[context, premise].T[1:]:
                states &= known.states[others]
            rows = Rows(known.contexts[part], context, needed[premise], states)
            yield from self._walk([Branch(rows.where(states.all(1)), passages)], 0)

    def _walk(self, branches: Sequence[Branch], seen: int) -> Iterator[Rows]:
        """Yields the ends of branches that have been through `seen` tokens. Small ones go on together."""
        batch: list[Branch] = []
        size = 0
        for branch in itertools.chain.from_iterable(each.forks(seen) for each in branches):
            if len(branch.passages[0].ids) == seen:
                rows = _arrived(branch.rows, branch.passages[0])
                yield self._set_apart(rows) if self.apart else rows
                continue
            batch.append(branch)
            size += len(branch.rows.labels)
            if size >= ROWS_IN_A_BATCH:
                yield from self._walk(self._after_token(batch, seen), seen + 1)
                batch = []
                size = 0
        if batch:
            yield from self._walk(self._after_token(batch, seen), seen + 1)

    def _set_apart(self, rows: Rows) -> Rows:
        """Writes each state into a context of its own, so that only equal ones are joined."""
        first_token = rows.contexts.shape[1] - self.machine.config.conv_size + 1
        contexts = np.column_stack([rows.states.view(np.int64), rows.contexts[rows.context, first_token:]])
        return rows._replace(contexts=contexts, context=np.arange(len(contexts)))

    def _after_token(self, branches: Sequence[Branch], seen: int) -> list[Branch]:
        """Checks each reveal that is due at the branches' next tokens, and makes their stores."""
        K = self.machine.config.conv_size
        extended = [branch.extended(seen) for branch in branches]
        now = self.machine.decode(np.concatenate(extended)[:, -K:])
        firsts = np.cumsum([0, *map(len, extended)])
        which = [first + rows.context for first, (rows, _) in zip(firsts, branches, strict=False)]
        for own, branch in zip(which, branches, strict=True):
            for asked, token in branch.questions(seen + 1):
                margin = self.machine.least_margin(now, own[asked], branch.rows.states[asked], token)
                if margin <= self.machine.tolerance:
                    raise Doubt
                self.least_margin = min(self.least_margin, margin)
        states = self.machine.after(now, np.concatenate(which), np.concatenate([rows.states for rows, _ in branches]))
        by_branch = np.split(states, np.cumsum(list(map(len, which)))[:-1])
        return [
            Branch(_joined([rows._replace(contexts=np.delete(own, -K, axis=1), states=after)]), passages)
            for (rows, passages), own, after in zip(branches, extended, by_branch, strict=True)
        ]


def _arrived(rows: Rows, passage: Passage) -> Rows:
    """Gives each row to every node that its premise leads to."""
    firsts = np.searchsorted(passage.premises, rows.labels)
    counts = np.searchsorted(passage.premises, rows.labels, side="right") - firsts
    source = np.repeat(np.arange(len(counts)), counts)
    edges = firsts[source] + np.arange(len(source)) - (counts.cumsum() - counts)[source]
    return _joined([Rows(rows.contexts, rows.context[source], passage.ends[edges], rows.states[source])])


def _keys(parts: Sequence[Rows]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Returns the distinct contexts, and for each part's rows a key: its context above 32 bits of its label."""
    contexts, numbers = np.unique(np.concatenate([part.contexts for part in parts]), axis=0, return_inverse=True)
    by_part = np.split(numbers.ravel(), np.cumsum([len(part.contexts) for part in parts])[:-1])
    return contexts, [own[part.context] << 32 | part.labels for own, part in zip(by_part, parts, strict=True)]


def _joined(parts: Sequence[Rows]) -> Rows:
    """Returns one row for each context and label, with the union of their sets."""
    if len(parts) == 1 and len(parts[0].contexts) == 1 and (np.diff(parts[0].labels) > 0).all():
        return parts[0]
    contexts, by_part = _keys(parts)
    keys = np.concatenate(by_part)
    order = np.argsort(keys, kind="stable")
    keys, firsts = np.unique(keys[order], return_index=True)
    states = np.bitwise_or.reduceat(np.concatenate([part.states for part in parts])[order], firsts)
    return Rows(contexts, keys >> 32, keys & 2**32 - 1, states)


def _has_grown(known: Rows, before: Rows) -> np.ndarray:
    _, (keys, earlier) = _keys([known, before])
    rows = np.searchsorted(keys, earlier)
    grown = np.ones(len(keys), bool)
    grown[rows] = (known.states[rows] != before.states).any(1)
    return grown
