"""Rewrites a trace in the form that a model was trained on, so that a score measures tracking and not spelling."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError
from .traces import NAMES, Assign, Command, Print, Statement, Trace, Value, render


@dataclass(frozen=True)
class Form:
    """What a model's training traces looked like. Its config keeps this, as `trained_on`."""

    variables: int
    swaps: bool
    permutations: bool
    digits: int
    repeats: bool = False
    resets: bool = False

    @classmethod
    def of(cls, traces: Iterable[Trace]) -> "Form":
        """The narrowest form that holds all these traces."""
        variables, digits, sizes, repeats, resets = 2, 1, set(), False, False
        for trace in traces:
            start, later = _start_and_rest(trace)
            values = _values(trace)
            largest = max(map(int, values)) if all(_fits(value, 9) for value in values) else len(values) - 1
            variables, digits = max(variables, len(start)), max(digits, len(str(largest)))
            sizes |= {len(s.targets) for s in later if isinstance(s, Command)}
            repeats |= len(set(map(str, start.values()))) < len(start)
            resets |= any(isinstance(s, Assign) for s in later)
        digits = digits if repeats else max(digits, len(str(variables - 1)))
        return cls(variables, 2 in sizes or not sizes, any(size > 2 for size in sizes), digits, repeats, resets)


class Presented(NamedTuple):
    trace: Trace
    original_value: dict[str, str]  # for each value that was replaced
    notes: set[str]


def present(trace: Trace, form: Form | None) -> Presented:
    """With no form, only the syntax is made standard. The reveals stay the same in number and order."""
    if form is None:
        return _noting_change(trace, Presented(render(trace.statements), {}, set()))
    start, later = _start_and_rest(trace)
    where = trace.source or "a trace"
    if len(start) > form.variables:
        line = f", line {trace.set_on[form.variables]}" if trace.set_on else ""
        raise InputError(f"{where}{line}: {len(start)} variables, but the model was trained on {form.variables}")

    names = tuple(NAMES[: form.variables])
    name_of = dict(zip(start, names, strict=False))
    values = _values(trace)
    if len(values) > 10**form.digits:
        raise InputError(f"{where} has {len(values)} different values, but the model knows only {10**form.digits}")
    kept = all(_fits(value, form.digits) for value in values)
    value_of = {str(value): value if kept else i for i, value in enumerate(values)}
    unused = (value for value in range(10**form.digits) if value not in value_of.values())
    first = itertools.chain((value_of[str(value)] for value in start.values()), unused, itertools.repeat(0))

    notes = set()
    if len(start) < form.variables:
        notes.add(f"Unused variables were added, to make the {form.variables} that the model was trained on.")
    if not form.repeats and len(set(map(str, start.values()))) < len(start):
        notes.add("Warning: start values repeat, which the model never saw in training.")

    def translate(statement: Statement) -> Statement:
        if isinstance(statement, Print):
            return Print(name_of[statement.name])
        if isinstance(statement, Assign):
            if not form.resets:
                notes.add("Warning: a variable is reset mid-trace, which the model never saw in training.")
            return Assign(name_of[statement.name], value_of[str(statement.value)])
        source_of = {name_of[t]: name_of[s] for t, s in zip(statement.targets, statement.sources, strict=True)}
        moved = tuple(target for target, source in source_of.items() if target != source)
        if form.swaps and len(moved) == 2 and (len(source_of) == 2 or not form.permutations):
            return Command(moved, moved[::-1])
        if not form.permutations:
            notes.add("Warning: some commands are not swaps, and the model was trained on swaps alone.")
            return Command(tuple(source_of), tuple(source_of.values()))
        return Command(names, tuple(source_of.get(name, name) for name in names))

    translated = {statement: translate(statement) for statement in set(later)}
    shown = render([*map(Assign, names, first), *map(translated.__getitem__, later)])
    original_value = {} if kept else {str(new): old for old, new in value_of.items()}
    return _noting_change(trace, Presented(shown, original_value, notes))


def _noting_change(trace: Trace, presented: Presented) -> Presented:
    if presented.trace.text != trace.text:
        presented.notes.add(
            "Traces were rewritten in the form that the model expects; --raw scores them as they stand."
        )
    return presented


def _start_and_rest(trace: Trace) -> tuple[dict[str, Value], list[Statement]]:
    """Each variable's first value, and every other statement. Setting a variable earlier changes no reveal."""
    start: dict[str, Value] = {}
    rest = []
    for statement in trace.statements:
        if isinstance(statement, Assign) and statement.name not in start:
            start[statement.name] = statement.value
        else:
            rest.append(statement)
    return start, rest


def _values(trace: Trace) -> list[Value]:
    """One for each way of printing: 4 and '4' are the same value."""
    return list({str(s.value): s.value for s in trace.statements if isinstance(s, Assign)}.values())


def _fits(value: Value, digits: int) -> bool:
    return isinstance(value, int) and 0 <= value < 10**digits
