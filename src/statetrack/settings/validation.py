"""Settings are declared once, as dataclasses that pydantic checks. A bad value is refused in one line."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

import pydantic

from ..errors import InputError, brief, check_names

Checked = TypeVar("Checked")
CONFIG = pydantic.ConfigDict(
    strict=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, protected_namespaces=()
)
AS_TUPLE = pydantic.BeforeValidator(lambda given: tuple(given) if isinstance(given, list) else given)
IN_PLAIN_WORDS = {
    "int_type": "be a whole number",
    "float_type": "be a number",
    "bool_type": "be true or false",
    "string_type": "be text",
    "list_type": "be a list",
    "tuple_type": "be a list",
    "dict_type": "be a mapping",
}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def checked(*, kw_only: bool = False) -> Callable[[type[Checked]], type[Checked]]:
    """Makes a class a frozen dataclass whose constructor raises an InputError for a value that breaks its type."""

    def decorate(kind: type[Checked]) -> type[Checked]:
        made: Any = pydantic.dataclasses.dataclass(frozen=True, kw_only=kw_only, config=CONFIG)(kind)
        validate = made.__init__

        @functools.wraps(validate)
        def initialise(self: Checked, /, *values: Any, **named: Any) -> None:
            try:
                validate(self, *values, **named)
            except pydantic.ValidationError as error:
                raise _explained(error, field_names(made), values, named) from None

        made.__init__ = initialise
        return made

    return decorate


def field_names(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]


def from_fields(kind: Callable[..., Checked], fields: Mapping[Any, Any], what: str) -> Checked:
    """Builds a checked class from a user's mapping. `what` is what a key should be, such as "a field of a recipe"."""
    check_names(fields, field_names(kind), what)
    return kind(**fields)


def require(name: str, value: object, holds: object, expected: str) -> None:
    """Refuses a value, in the words that a checked class would use, for a rule that its type cannot state."""
    if not holds:
        raise InputError(f"{name} is {brief(value)}, but must be {expected}")


def require_whole(name: str, value: object, low: int, high: int) -> None:
    require(name, value, type(value) is int and low <= value <= high, f"a whole number from {low} to {high:,}")


def _explained(
    error: pydantic.ValidationError, names: list[str], values: tuple[Any, ...], named: dict[str, Any]
) -> Exception:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        return cause
    place = first["loc"][0] if first["loc"] else ""
    if first["type"].startswith("unexpected"):
        return TypeError(f"{error.title}() got an unexpected argument {place!r}")
    name = names[place] if isinstance(place, int) else place
    if first["type"] == "missing":
        return InputError(f"{name} is missing")
    given = dict(zip(names, values, strict=False)) | named
    # A union fails once for each of its members. The deepest failure says most.
    deepest = max((each for each in error.errors() if each["loc"][:1] == (place,)), key=lambda each: len(each["loc"]))
    expected = IN_PLAIN_WORDS.get(deepest["type"]) or deepest["msg"].partition(" should ")[2].partition(" after ")[0]
    if deepest["type"] == "literal_error":
        expected = "be one of " + deepest["ctx"]["expected"].replace(" or ", ", ").replace("'", "")
    value = given.get(name)
    subject = "" if deepest["input"] is value else f"{brief(deepest['input'])} "
    return InputError(f"{name} is {brief(value)}, but {subject}must {expected}")
