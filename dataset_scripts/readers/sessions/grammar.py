"""The closed grammar of what may be typed at a trace's prompt. Source is parsed, and never run."""

import ast
import functools
import itertools
import re
import string
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from ...tasks.transcripts.statements import (
    Action,
    Assign,
    Command,
    Observe,
    Print,
    Step,
    UnobservedSwap,
    Value,
    reads_back,
)

MAX_VALUE_CHARACTERS = 256
BUILT_INS = ("print", "exit", "quit", "random")
OUTSIDE = "is unsupported: it is not an assignment of literals, a permutation of names, an automaton's move or a reveal"


class Slot(NamedTuple):
    """The place of a revealed value in a line of output."""

    reveal: Print
    quoted: bool = False  # text is shown in quotes there


Output = tuple[str | Slot, ...]


class Typed(NamedTuple):
    """What the source at one prompt means."""

    actions: tuple[Action, ...] = ()
    output: Output | None = None  # the line that it prints after them, if any
    exits: bool = False
    imports: bool = False

    @property
    def reveals(self) -> list[Print]:
        return [part.reveal for part in self.output or () if isinstance(part, Slot)]


class Unsupported(Exception):
    pass


@functools.lru_cache(maxsize=4096)
def parse_source(source: str) -> Typed:
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        if source.endswith(":"):  # the first line of a block, whose others came without their prompts
            raise Unsupported(OUTSIDE) from None
        raise Unsupported(f"is not valid Python ({getattr(error, 'msg', error)})") from None
    except (RecursionError, MemoryError):
        raise Unsupported("is nested too deeply") from None

    typed = Typed()
    for node in body:
        if typed.exits or typed.output:
            raise Unsupported("goes on after a reveal or an exit")
        try:
            part = _statement(node)
        except RecursionError:
            raise Unsupported("is nested too deeply") from None
        typed = part._replace(actions=typed.actions + part.actions, imports=typed.imports or part.imports)
    return typed


def _statement(node: ast.stmt) -> Typed:
    match node:
        case ast.Assign(targets=[ast.Tuple(left) | ast.List(left)], value=ast.IfExp() as choice):
            return Typed((_unobserved_swap(left, choice),))
        case ast.Assign(targets=[ast.Tuple(left) | ast.List(left)], value=ast.Tuple(right) | ast.List(right)):
            return Typed(_assignment(left, right))
        case ast.Assign(targets=[target], value=value):
            return Typed(_assignment([target], [value]))
        case ast.Expr(shown) if echo := _echo(shown, quoted=True):
            return Typed(output=echo)
        case ast.Expr(ast.Call(ast.Name("print"), arguments, keywords)) if printed := _print(arguments, keywords):
            return Typed(output=printed)
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("m"), "step"), [ast.Constant(str(move))], [])):
            return Typed((Step(move),))
        case ast.Expr(ast.Call(ast.Name("exit" | "quit"), [], []) | ast.Name("exit" | "quit")):
            return Typed(exits=True)
        case ast.ImportFrom(module="random", names=[ast.alias(name="random", asname=None)], level=0):
            return Typed(imports=True)
    raise Unsupported(OUTSIDE)


def _echo(node: ast.expr, quoted: bool) -> Output | None:
    """Returns what a name shows, or a tuple or list of names."""
    if reveal := _reveal(node):
        return (Slot(reveal, quoted),)
    if not isinstance(node, ast.Tuple | ast.List):
        return None
    items = _joined((_echo(item, quoted=True) for item in node.elts), ", ")
    if isinstance(node, ast.List):
        return items and ("[", *items, "]")
    return items and ("(", *items, ",)" if len(node.elts) == 1 else ")")


def _print(arguments: list[ast.expr], keywords: list[ast.keyword]) -> Output | None:
    match keywords:
        case []:
            return _joined(map(_printed, arguments), " ")
        case [ast.keyword("sep", ast.Constant(str(separator)))] if separator.isprintable():
            return _joined(map(_printed, arguments), separator)
    return None


def _printed(node: ast.expr) -> Output | None:
    """Returns what one argument of `print` shows."""
    match node:
        case ast.Constant(str(label)) if label.isprintable():
            return (label,)
        case ast.JoinedStr(parts):
            return _joined(map(_printed, parts), "")
        case ast.FormattedValue(value, conversion, None):
            return _echo(value, quoted=conversion in (ord("r"), ord("a")))
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), arguments, keywords):
            return _formatted(template, arguments, keywords)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), right):
            return _interpolated(template, right.elts if isinstance(right, ast.Tuple) else [right])
        case ast.BinOp(left, ast.Add(), right) if _is_text(left) and _is_text(right):
            return _joined(map(_printed, (left, right)), "")
        case ast.Call(ast.Name("str" | "repr" as function), [value], []):
            return _echo(value, quoted=function == "repr")
    return _echo(node, quoted=False)


def _is_text(node: ast.expr) -> bool:
    """Adding a bare name might be arithmetic."""
    return isinstance(node, ast.Constant | ast.JoinedStr | ast.Call | ast.BinOp)


def _formatted(template: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Output | None:
    """Returns what `template.format(…)` shows, if no field has a format of its own."""
    given = {str(index): argument for index, argument in enumerate(arguments)}
    given |= {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
    try:
        fields = list(string.Formatter().parse(template))
    except ValueError:
        return None
    if not template.isprintable() or any(_echo(argument, quoted=False) is None for argument in given.values()):
        return None
    parts: list[Output | None] = []
    unnamed = map(str, itertools.count())
    for label, name, specification, conversion in fields:
        parts.append((label,))
        if name is None:
            continue
        name = name or next(unnamed)
        if name not in given or specification not in ("", "d", "s"):
            return None
        parts.append(_echo(given[name], quoted=conversion in ("r", "a")))
    return _joined(parts, "")


def _interpolated(template: str, arguments: list[ast.expr]) -> Output | None:
    """Returns what `template % arguments` shows, if no field has a width or a precision."""
    pieces = re.split("%(.?)", template)
    remaining = list(arguments)
    parts: list[Output | None] = [(pieces[0],)]
    for kind, label in zip(pieces[1::2], pieces[2::2], strict=True):
        if kind == "%":
            parts.append(("%",))
        elif kind in ("s", "d", "i", "r") and remaining:
            parts.append(_echo(remaining.pop(0), quoted=kind == "r"))
        else:
            return None
        parts.append((label,))
    return _joined(parts, "") if template.isprintable() and not remaining else None


def _joined(outputs: Iterable[Output | None], separator: str) -> Output | None:
    """Returns None if there is nothing to join, or if any part is unsupported."""
    joined: list[str | Slot] = []
    for output in outputs:
        if output is None:
            return None
        joined += [separator, *output]
    return tuple(joined[1:]) or None


def _reveal(node: ast.expr) -> Print | None:
    match node:
        case ast.Name(name) if name not in BUILT_INS:
            return Print(name)
        case ast.Attribute(ast.Name("m"), name):
            return Observe(name)
    return None


def _unobserved_swap(left: list[ast.expr], choice: ast.IfExp) -> UnobservedSwap:
    match choice:
        case ast.IfExp(
            test=ast.Compare(ast.Call(ast.Name("random"), [], []), [ast.Lt()], [ast.Constant(int(p) | float(p))]),
            body=ast.Tuple([ast.Name(b), ast.Name(a)]),
            orelse=ast.Tuple([_, _] as unchanged),
        ) if len(left) == 2 and a != b and _names(left) == _names(unchanged) == (a, b):
            if isinstance(p, bool) or not 0 <= p <= 1:
                raise Unsupported("has a probability that is not between 0 and 1")
            return UnobservedSwap((a, b), float(p))
    raise Unsupported("is not an unobserved swap, such as a, b = (b, a) if random() < 0.5 else (a, b)")


def _assignment(left: list[ast.expr], right: list[ast.expr]) -> tuple[Action, ...]:
    targets = _names(left)
    sources = _names(right)
    if not left or len(targets) != len(left) or len(left) != len(right):
        raise Unsupported("does not have one plain name on the left for each item on the right")
    if len(set(targets)) != len(targets):
        raise Unsupported("assigns to one name twice")
    if any(name in BUILT_INS for name in targets):
        raise Unsupported(f"assigns to one of {', '.join(BUILT_INS)}")
    if not sources:
        return tuple(Assign(name, _literal(value)) for name, value in zip(targets, right, strict=True))
    if len(targets) < 2 or sorted(sources) != sorted(targets):
        raise Unsupported("is not a permutation: both sides must have the same two or more names")
    return (Command(targets, sources),)


def _names(nodes: list[ast.expr]) -> tuple[str, ...]:
    return tuple(node.id for node in nodes if isinstance(node, ast.Name))


def _literal(node: ast.expr) -> Value:
    match node:
        case ast.Constant(int(number)) if type(number) is int and number < 10**MAX_VALUE_CHARACTERS:
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int()) as operand):
            return -int(_literal(operand))
        case ast.Constant(str(text)) if len(text) <= MAX_VALUE_CHARACTERS and reads_back(text):
            return text
    raise Unsupported(
        f"assigns something other than an integer or plain words of up to {MAX_VALUE_CHARACTERS} characters"
    )
