"""A recorded file, as its statements: the lines of each, and the names that it uses and may change."""

import ast
import builtins
import itertools
import linecache
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Statement(NamedTuple):
    """A simple statement, or the header of a compound one."""

    text: str
    lines: range
    within: range = range(0)  # the lines of its body, if it is a `with`


class Source:
    def __init__(self, file: str) -> None:
        self.lines = linecache.getlines(file)
        self.text = "".join(self.lines)
        nodes: list[Any] = list(ast.walk(ast.parse(self.text)))
        statements = [self._statement(node) for node in nodes if isinstance(node, ast.stmt | ast.ExceptHandler)]
        self._by_line = {line: statement for statement in statements for line in statement.lines}
        self._definitions = {(node.name, _first_line(node)) for node in nodes if isinstance(node, DEFINITIONS)}
        self._inlined = [
            ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))
            for node in nodes
            if _is_inlined(node)
        ]
        modules = {each.asname or each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
        constant = {*modules, *vars(builtins)}
        self._uses: dict[int, set[str]] = defaultdict(set)
        self._changes: dict[int, set[str]] = defaultdict(set)
        aliases = _aliases(nodes, constant)
        for node in nodes:
            if line := getattr(node, "lineno", None):
                mutated = set(_mutated(node)) - constant
                self._uses[line].update(_used(node))
                self._changes[line].update(_bound(node), mutated, *(aliases.get(name, ()) for name in mutated))

    def _statement(self, node: Any) -> Statement:
        body = getattr(node, "body", getattr(node, "cases", []))
        first = _first_line(node)
        last = max(_first_line(body[0]) - 1, node.lineno) if body else node.end_lineno
        while body and last > node.lineno and self.lines[last - 1].strip()[:1] in ("", "#"):
            last -= 1
        within = range(last + 1, (node.end_lineno or 0) + 1) if isinstance(node, ast.With | ast.AsyncWith) else range(0)
        return Statement("".join(self.lines[first - 1 : last]).rstrip(), range(first, last + 1), within)

    def at(self, line: int) -> Statement:
        return self._by_line.get(line) or Statement(
            "".join(self.lines[line - 1 : line]).rstrip(), range(line, line + 1)
        )

    def uses(self, statement: Statement) -> set[str]:
        return {name for line in statement.lines for name in self._uses[line]}

    def changes(self, statement: Statement) -> set[str]:
        return {name for line in statement.lines for name in self._changes[line]}

    def defines(self, code: CodeType) -> bool:
        """Whether it is a module, a class or a def. Python also makes code of lambdas, annotations and type aliases."""
        return code.co_name == "<module>" or (code.co_name, code.co_firstlineno) in self._definitions

    def in_comprehension(self, frame: FrameType) -> bool:
        """From Python 3.12 one runs in the frame around it, where its variables hide that frame's own."""
        line, _, column, _ = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return None not in (line, column) and any(start <= (line, column) < end for start, end in self._inlined)


def _first_line(node: Any) -> int:
    return min(each.lineno for each in [getattr(node, "pattern", node), *getattr(node, "decorator_list", [])])


def _is_inlined(node: ast.AST) -> bool:
    """Whether it may loop within the frame around it, as `any` of a generator does from Python 3.14."""
    match node:
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.Call(args=[ast.GeneratorExp()]):
            return True
    return False


def _used(node: ast.AST) -> Iterator[str]:
    """Yields the names of variables and of attributes alike. A method that is called ends in (), and a keyword in =."""
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name):
            yield name
        case ast.Call(ast.Attribute(attr=name)):
            yield f"{name}()"
        case ast.keyword(str(name)):
            yield f"{name}="


def _bound(node: Any) -> Iterator[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
            yield name
        case ast.alias(name, alias):
            yield alias or name
        case object(name=str(name)):  # a def, a class, an `except` or a pattern
            yield name


def _mutated(node: ast.AST) -> Iterator[str]:
    """Yields the variables that it may change in place: those that it writes into, or hands to a call."""
    match node:
        case ast.Attribute(holder, ctx=ast.Store()) | ast.Subscript(holder, ctx=ast.Store()):
            holders = [holder]
        case ast.Call(function, arguments, keywords):
            holders = [*arguments, *(keyword.value for keyword in keywords)]
            holders += [function.value] if isinstance(function, ast.Attribute) else []
        case _:
            holders = []
    for holder in holders:
        yield from _held(holder)


def _held(node: ast.AST | None) -> Iterator[str]:
    """Yields the variables whose objects the expression is, is a part of, or holds."""
    match node:
        case ast.Name(name):
            yield name
        case ast.Attribute(holder) | ast.Subscript(holder):
            yield from _held(holder)
        case ast.List(items) | ast.Tuple(items) | ast.Dict(values=items):
            for item in items:
                yield from _held(item)


def _aliases(nodes: list[ast.AST], constant: set[str]) -> dict[str, set[str]]:
    """Returns the variables that may share an object with each, as after `db = settings["db"]`."""
    aliases: dict[str, set[str]] = {}
    for node in nodes:
        match node:
            case ast.Assign(targets, value):
                sides = [*targets, value]
            case ast.AnnAssign(target, value=ast.expr() as value) | ast.For(target, value):
                sides = [target, value]
            case _:
                continue
        if set(_held(value)) - constant:
            names = {name for side in sides for name in _held(side)} - constant
            shared = names.union(*(aliases.get(name, ()) for name in names))
            aliases |= dict.fromkeys(shared, shared)
    return aliases
