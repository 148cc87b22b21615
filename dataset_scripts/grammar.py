"""The closed grammar of what may be typed at a trace's prompt. Source is parsed, and never run."""

import ast
import functools
import warnings
from typing import NamedTuple

from .traces import Assign, Command, Print, Statement, Value

MAX_VALUE_CHARACTERS = 256
BUILT_INS = ("print", "exit", "quit", "random")


class Typed(NamedTuple):
    """What one line of source means."""

    statements: tuple[Statement, ...] = ()
    label: str = ""  # what a reveal prints before its value
    echoes: bool = False  # a bare name, which shows its value's repr
    exits: bool = False


class Unsupported(Exception):
    pass


@functools.lru_cache(maxsize=4096)
def parse_source(source: str) -> Typed:
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        raise Unsupported(f"is not valid Python ({getattr(error, 'msg', error)})") from None
    except (RecursionError, MemoryError):
        raise Unsupported("is nested too deeply") from None

    typed = Typed()
    for node in body:
        if typed.exits or (typed.statements and isinstance(typed.statements[-1], Print)):
            raise Unsupported("goes on after a reveal or an exit")
        part = _statement(node)
        typed = part._replace(statements=typed.statements + part.statements)
    return typed


def _statement(node: ast.stmt) -> Typed:
    match node:
        case ast.Assign(targets=[target], value=value):
            if isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
                return Typed(_assignment(target.elts, value.elts))
            return Typed(_assignment([target], [value]))
        case ast.Expr(ast.Name(id=name)) if name not in BUILT_INS:
            return Typed((Print(name),), echoes=True)
        case ast.Expr(ast.Call(func=ast.Name(id="print"), args=[ast.Name(id=name)], keywords=[])):
            return Typed((Print(name),))
        case ast.Expr(
            ast.Call(func=ast.Name(id="print"), args=[ast.Constant(str(label)), ast.Name(id=name)], keywords=[])
        ) if label.isprintable():
            return Typed((Print(name),), label=label)
        case ast.Expr(ast.Call(func=ast.Name(id="exit" | "quit"), args=[], keywords=[]) | ast.Name(id="exit" | "quit")):
            return Typed(exits=True)
        case ast.ImportFrom(module="random", names=[ast.alias(name="random", asname=None)], level=0):
            return Typed()
    raise Unsupported("is not an assignment of literals, a permutation of names or a reveal")


def _assignment(left: list[ast.expr], right: list[ast.expr]) -> tuple[Statement, ...]:
    targets, sources = _names(left), _names(right)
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
        case ast.Constant(str(text)) if 0 < len(text) <= MAX_VALUE_CHARACTERS and _reads_back(text):
            return text
    raise Unsupported(
        f"assigns something other than an integer or plain words of up to {MAX_VALUE_CHARACTERS} characters"
    )


def _reads_back(text: str) -> bool:
    """Whether the text can be found as it is in a line of output, however that is spaced."""
    return text.isprintable() and text == " ".join(text.split()) and text in repr(text)
