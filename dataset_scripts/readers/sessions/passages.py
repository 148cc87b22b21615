"""Turns the sessions of a document into traces.

A passage is a stretch of session: a code fence, a docstring, a notebook's cell. One that uses names from earlier
passages continues them. Of a passage that strays outside our language, the statements within it may still make a trace.
That trace is complete in itself, and its outputs are checked, so what was left out cannot make it wrong.
"""

import ast
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ....errors import InputError, brief
from ....plurals import counted
from ...tasks.transcripts.session import Transcript
from ...tasks.transcripts.statements import Assign, Observe, Print, Step
from ...trace import Trace
from .grammar import Unsupported, parse_source
from .prompts import Line, LineError, python_tree
from .transcripts import TRUST, Contradiction, parse_lines
from .trusted import find_outputs, trusted_trace

logger = logging.getLogger(__name__)
Passage = list[Line]
Scope = list[Passage]  # passages that share their names
AUTOMATON = "m."  # stands for the automaton among the names


@dataclass(eq=False)
class _Piece:
    """A whole passage, or one statement of it with its output."""

    lines: list[Line]
    passage: int
    uses: set[str] = field(default_factory=set)  # names whose values it takes from before it
    sets: set[str] = field(default_factory=set)
    whole: bool = False
    order: int = 0

    def extend(self, later: "_Piece") -> None:
        self.lines += later.lines
        self.uses |= later.uses - self.sets
        self.sets |= later.sets


class _Chains:
    """Groups pieces so that each stands with those that set the names it uses."""

    def __init__(self) -> None:
        self.chains: list[list[_Piece]] = []
        self.holder: dict[str, list[_Piece]] = {}  # by name, the chain that has its value
        self._order = itertools.count()

    def add(self, piece: _Piece) -> None:
        piece.order = next(self._order)
        needed = {id(chain): chain for name in piece.uses if (chain := self.holder.get(name))}
        chain, *others = sorted(needed.values(), key=lambda chain: chain[0].order) or [[]]
        if not chain:
            self.chains.append(chain)
        for other in others:
            chain[:] = sorted(chain + other, key=lambda piece: piece.order)
            self.holder |= {name: chain for name, holder in self.holder.items() if holder is other}
            other.clear()
        chain.append(piece)
        self.holder |= dict.fromkeys(piece.sets, chain)

    def __iter__(self) -> Iterator[list[_Piece]]:
        return filter(None, self.chains)


def trusted_traces(scopes: Sequence[Scope], source: str) -> Iterator[Trace]:
    """Yields every session that has an output, as it stands."""
    if any(scopes) and not _has_outputs(scopes):
        raise NoOutputs(source)
    for scope in scopes:
        chains = _Chains()
        for number, passage in enumerate(scope):
            whole = _Piece([], number)
            for lines in _entries(passage):
                whole.extend(_any_python(lines, number))
            chains.add(whole)
        for chain in chains:
            if trace := trusted_trace(_lines(chain), source):
                yield trace


def checked_traces(scopes: Sequence[Scope], source: str) -> list[Transcript]:
    """Returns the traces in our language, and warns of the sessions that are left out.

    An output that contradicts its statements is an error, unless code that was left out might explain it.
    """
    passages: list[Passage] = []
    causes: dict[int, LineError] = {}  # by passage, why it is not all there
    chains: list[list[_Piece]] = []
    for scope in scopes:
        linked = _Chains()
        for passage in scope:
            if cause := _link(passage, len(passages), linked, source):
                causes[len(passages)] = cause
            passages.append(passage)
        chains += linked
    traces = [trace for chain in chains if (trace := _longest_trace(chain, source, causes))]
    if passages and not traces and not causes:
        raise NothingToScore(f"{source} has nothing to score: its sessions neither set nor reveal a variable")
    if not causes:
        return traces

    errors = [causes[passage] for passage in sorted(causes)]
    if all(isinstance(error, Contradiction) for error in errors):
        raise errors[0]
    if not traces and len(passages) > 1 and not _has_outputs(scopes):
        raise NoOutputs(source)
    if not traces:
        others = f". None of its {len(passages)} sessions can be scored" if len(passages) > 1 else ""
        raise NothingToScore(f"{errors[0]}{others}")
    logger.warning(
        "Left out %d of the %s in %s, wholly or in part:", len(errors), counted(len(passages), "session"), source
    )
    for error in errors:
        logger.warning("  line %s: %s", error.number, error.cause.removesuffix(f"; {TRUST}"))
    logger.warning("%s.", TRUST)
    return traces


class NothingToScore(InputError):
    """A document with no session that can be scored."""


class NoOutputs(NothingToScore):
    def __init__(self, source: str) -> None:
        super().__init__(
            f"{source} has no recorded output to score against; nothing is executed here, "
            "so run its code and save it with its outputs"
        )


def _has_outputs(scopes: Iterable[Scope]) -> bool:
    return any(find_outputs(passage)[1] for scope in scopes for passage in scope)


def _link(passage: Passage, number: int, chains: _Chains, source: str) -> LineError | None:
    """Adds the passage, or else those of its statements that can be followed. Returns the first fault."""
    whole = _Piece([], number, whole=True)
    pieces: list[tuple[_Piece, bool]] = []  # each with whether it can be followed
    known = {AUTOMATON, *chains.holder}
    fault = None
    for lines in _entries(passage):
        try:
            piece = _in_our_language(lines, number, known)
        except Unsupported as cause:
            fault = fault or LineError(source, lines[0].number, f"{brief(lines[0].source)} {cause}; {TRUST}")
            piece = _any_python(lines, number)
            known -= piece.sets
            pieces.append((piece, False))
        else:
            known |= piece.sets
            pieces.append((piece, True))
            whole.extend(piece)
    if not fault and whole.uses | whole.sets:
        chains.add(whole)
    for piece, followed in pieces if fault else ():
        if followed:
            chains.add(piece)
        else:
            for name in piece.sets:
                chains.holder.pop(name, None)
    return fault


def _longest_trace(chain: list[_Piece], source: str, causes: dict[int, LineError]) -> Transcript | None:
    """Parses as much of the chain as makes a trace, and adds the cause for the rest to `causes`."""
    while chain:
        try:
            trace = parse_lines(_lines(chain), source)
        except LineError as error:
            cause = error
            ends = (at for at, piece in enumerate(chain) if any(line.number == cause.number for line in piece.lines))
            kept = next(ends, 0) if any(_reveals(piece) for piece in chain) else 0
        except InputError:  # it has no statement
            return None
        else:
            if trace.reveals[-1].commands or all(piece.whole for piece in chain):
                return trace
            # Scraps of a session are worth scoring only if something moves in them.
            kept = next(at for at, piece in enumerate(chain) if not piece.whole)
            cause = LineError(source, chain[kept].lines[0].number, "it continues a session that was left out")
        for piece in chain[kept:]:
            causes.setdefault(piece.passage, cause)
        chain = chain[:kept]
    return None


def _reveals(piece: _Piece) -> bool:
    return any(parse_source(line.source).reveals for line in piece.lines if line.source)


def _lines(chain: Sequence[_Piece]) -> Iterator[Line]:
    return (line for piece in chain for line in piece.lines)


def _entries(passage: Passage) -> list[list[Line]]:
    """Returns each prompt with the lines after it. Lines before the first prompt are no part of the session."""
    starts = [at for at, line in enumerate(passage) if line.source is not None]
    return [passage[start:end] for start, end in itertools.pairwise([*starts, len(passage)])]


def _in_our_language(lines: list[Line], passage: int, known: set[str]) -> _Piece:
    typed = parse_source(lines[0].source or "")
    piece = _Piece(lines, passage)
    for statement in [*typed.actions, *typed.reveals]:
        if isinstance(statement, Assign):
            piece.sets.add(statement.name)
        elif isinstance(statement, Step | Observe):
            piece.uses.add(AUTOMATON)
            piece.sets.add(AUTOMATON)
        else:
            piece.uses |= ({statement.name} if isinstance(statement, Print) else set(statement.targets)) - piece.sets
    if unknown := piece.uses - known:
        raise Unsupported(f"uses {min(unknown)}, which has no value that can be followed")
    after = [line.text.strip() for line in lines[1:] if line.text.strip()]
    if typed.reveals and not after:
        raise Unsupported("has no recorded output")
    if sum(not text.startswith("#") for text in after) > bool(typed.output):
        raise Unsupported("is followed by text that is not its output")
    return piece


def _any_python(lines: list[Line], passage: int) -> _Piece:
    piece = _Piece(lines, passage)
    tree = python_tree(lines[0].source or "")
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Name(name, ast.Load()):
                piece.uses.add(name)
            case ast.AugAssign(ast.Name(name)):
                piece.uses.add(name)
            case ast.Name(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                piece.sets.add(name)
            case ast.alias(name, alias):
                piece.sets.add(alias or name.partition(".")[0])
    return piece
