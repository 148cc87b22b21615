"""Arithmetic modulo 5. Expressions use +, − and × over the digits 0 to 4, and mean what Python means by them."""

from collections.abc import Sequence

from ....errors import InputError
from ...draws import Uniform, pick

MODULUS = 5
DIGITS = [str(digit) for digit in range(MODULUS)]
OPERATORS = ["+", "-", "*"]


class Arithmetic:
    """As a word problem: its input is an expression and `=`, and its one target is the result."""

    answers = tuple(DIGITS)

    def __init__(self, brackets: bool) -> None:
        self.brackets = brackets
        self.symbols = [*DIGITS, *OPERATORS, "="]
        if brackets:
            self.symbols += ["(", ")"]

    def draw(self, length: int, uniform: Uniform) -> list[str]:
        """Draws `length` symbols before the `=`. Without brackets, an even length starts with a minus sign."""
        if self.brackets:
            return [*_bracketed(length, uniform), "="]
        sign = _sign(length)
        return [*sign, *(pick(OPERATORS if i % 2 else DIGITS, uniform) for i in range(length - len(sign))), "="]

    def solve(self, inputs: Sequence[str]) -> list[str]:
        total, term = 0, 1  # the expression so far is total + term
        outer = []  # that pair outside each open bracket
        wants_operand = True
        for position, symbol in enumerate(inputs, start=1):
            if symbol == "-" and wants_operand:
                term = -term
            elif symbol == "(" and wants_operand:
                outer.append((total, term))
                total, term = 0, 1
            elif symbol in DIGITS and wants_operand:
                term = term * int(symbol) % MODULUS
                wants_operand = False
            elif symbol in OPERATORS and not wants_operand:
                wants_operand = True
                if symbol != "*":
                    total = (total + term) % MODULUS
                    term = 1 if symbol == "+" else -1
            elif symbol == ")" and outer and not wants_operand:
                inner = total + term
                total, term = outer.pop()
                term = term * inner % MODULUS
            elif symbol == "=" and position == len(inputs) and not outer and not wants_operand:
                return [str((total + term) % MODULUS)]
            else:
                raise InputError(f"symbol {position} of the expression cannot be {symbol!r}")
        raise InputError("the expression must end in =")

    def rules(self) -> str:
        return f"The result is the value of the expression modulo {MODULUS}, from 0 to {MODULUS - 1}."

    def shortcut(self, last: str) -> str:
        """Products make 0 the commonest result."""
        return "0"


def _sign(length: int) -> list[str]:
    return [] if length % 2 else ["-"]


def _bracketed(length: int, uniform: Uniform) -> list[str]:
    if length < 5:
        operand = [*_sign(length), pick(DIGITS, uniform)]
        return operand if length < 3 else ["(", *operand, ")"]
    left = 1 + int(uniform() * (length - 4))
    return ["(", *_bracketed(left, uniform), pick(OPERATORS, uniform), *_bracketed(length - 3 - left, uniform), ")"]
