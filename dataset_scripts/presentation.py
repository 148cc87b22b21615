"""Rewrites a trace in the form that a model was trained on, so that a score measures tracking and not spelling."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import InputError
from .automata import Automaton
from .generator import Settings, TraceSettings
from .pfsa import PfsaSettings
from .statements import NAMES, Assign, Command, Print, Statement, UnobservedSwap, Value, start_and_rest
from .traces import Trace, render
from .words import Word, WordSettings, as_problem, only_generators


@dataclass(frozen=True)
class Form:
    """What a model's training traces looked like. Its config keeps this, as `trained_on`."""

    variables: int
    swaps: bool
    permutations: bool
    digits: int
    repeats: bool = False
    resets: bool = False
    probabilistic: bool = False
    unobserved: Sequence[float] = ()  # the probabilities of its unobserved swaps
    observed_swaps: bool = True  # it also saw commands that are certain
    fixed_start: bool = False  # its variables always started as 0, 1, 2...
    automaton: str | None = None  # the checksum of its automaton, if it saw that and no variables
    problem: str | None = None  # its word problem, if it saw that and no transcripts
    generators: bool = False  # and of that group, only the generators

    @classmethod
    def of(cls, traces: Iterable[Trace]) -> "Form":
        """The narrowest form that holds all these traces."""
        variables, digits, sizes, repeats, resets = 2, 1, set(), False, False
        fixed_start, unobserved, automata = True, set(), set()
        for trace in traces:
            if isinstance(trace, Word):
                raise InputError(f"{trace.source} is a word problem; pass --task word_problem, and name its --problem")
            automata.add(trace.automaton and trace.automaton.in_digits)
            if len(automata) > 1:
                raise InputError(f"{trace.source}: training traces must all be of variables, or all of one automaton")
            start, later = start_and_rest(trace.statements)
            values = _values(trace)
            largest = max(map(int, values), default=0) if all(_fits(value, 9) for value in values) else len(values) - 1
            variables, digits = max(variables, len(start)), max(digits, len(str(largest)))
            sizes |= {len(s.targets) for s in later if isinstance(s, Command | UnobservedSwap)}
            repeats |= len(set(map(str, start.values()))) < len(start)
            resets |= any(isinstance(s, Assign) for s in later)
            unobserved |= {s.probability for s in later if isinstance(s, UnobservedSwap)}
            unobserved |= {1.0 for s in later if isinstance(s, Command)}
            fixed_start &= list(start.values()) == list(range(len(start)))
        digits = digits if repeats else max(digits, len(str(variables - 1)))
        form = cls(variables, 2 in sizes or not sizes, any(size > 2 for size in sizes), digits, repeats, resets)
        if not (unobserved - {1} or any(automata)):
            return form
        return form.uncertain(unobserved, fixed_start, automata.pop())

    @classmethod
    def of_words(cls, problem: str, generators: bool) -> "Form":
        return cls(variables=0, swaps=False, permutations=False, digits=0, problem=problem, generators=generators)

    def uncertain(self, probabilities: Collection[float], fixed_start: bool, automaton: Automaton | None) -> "Form":
        return replace(
            self,
            probabilistic=True,
            unobserved=tuple(sorted(set(probabilities) - {1})),
            observed_swaps=1 in probabilities,
            fixed_start=fixed_start,
            automaton=automaton_key(automaton),
        )


def settings_like(form: Form, automaton: Automaton | None) -> Settings:
    """For generating traces of that form."""
    if form.problem:
        return WordSettings(form.problem, generators=form.generators)
    if not form.probabilistic:
        commands = "permutations" if form.permutations else "swaps"
        return TraceSettings(form.variables, commands, digits=form.digits, repeats=form.repeats)
    probabilities = [p for p in (*form.unobserved, float(form.observed_swaps)) if p] or [1.0]
    return PfsaSettings(
        form.variables, swap_probabilities=probabilities, random_start=not form.fixed_start, automaton=automaton
    )


class Presented(NamedTuple):
    trace: Trace
    renamed: dict[tuple[str, str], str]  # by the original name and value, each value that was replaced
    notes: set[str]

    def shown_value(self, name: str, value: str) -> str:
        return self.renamed.get((name, value), value)

    def original_value(self, name: str, shown: str) -> str:
        return next((value for (each, value), new in self.renamed.items() if (each, new) == (name, shown)), shown)


def suited(trace: Trace, form: Form | None) -> Trace:
    """Refuses a word for a model of transcripts, and the reverse. A word is checked against the model's problem."""
    where, problem = trace.source or "a trace", form and form.problem
    if isinstance(trace, Word) and problem:
        return as_problem(trace, problem)
    if isinstance(trace, Word):
        raise InputError(f"{where} is a word problem, but the model was not trained to give running products")
    if problem:
        raise InputError(f"{where} is a transcript, but the model is for the word problem {problem}")
    return trace


def present(trace: Trace, form: Form | None) -> Presented:
    """With no form, only the syntax is made standard. The reveals stay the same in number and order."""
    if isinstance(trace := suited(trace, form), Word):
        unseen = form and form.generators and not only_generators([trace], trace.problem or "")
        return Presented(trace, {}, {"Warning: the model was trained on the generators alone."} if unseen else set())
    if form and trace.automaton:
        presented = _in_digits(trace, trace.automaton)
    elif form and not form.automaton:
        presented = _in_form(trace, form)
    else:
        imports = trace.automaton is None and trace.probabilistic
        presented = Presented(
            render(trace.statements, trace.values, imports=imports, automaton=trace.automaton), {}, set()
        )
    if form and form.automaton != automaton_key(trace.automaton):
        presented.notes.add("Warning: the model was trained on another automaton than that of these traces.")
    if presented.trace.text != trace.text:
        presented.notes.add(
            "Traces were rewritten in the form that the model expects; --raw scores them as they stand."
        )
    return presented


def automaton_key(automaton: Automaton | None) -> str | None:
    return automaton.in_digits.checksum if automaton else None


def _in_digits(trace: Trace, automaton: Automaton) -> Presented:
    renamed = {
        (name, old): new
        for name in automaton.observations
        for old, new in zip(automaton.labels(name), automaton.in_digits.labels(name), strict=True)
    }
    values = [renamed[reveal.name, reveal.value] for reveal in trace.reveals]
    return Presented(render(trace.statements, values, automaton=automaton.in_digits), renamed, set())


def _in_form(trace: Trace, form: Form) -> Presented:
    start, later = start_and_rest(trace.statements)
    where = trace.source or "a trace"
    if len(start) > form.variables:
        line = f", line {trace.set_on[form.variables]}" if trace.set_on else ""
        raise InputError(f"{where}{line}: {len(start)} variables, but the model was trained on {form.variables}")

    names = tuple(NAMES[: form.variables])
    name_of = dict(zip(start, names, strict=False))
    values = _values(trace)
    if len(values) > 10**form.digits:
        raise InputError(f"{where} has {len(values)} different values, but the model knows only {10**form.digits}")
    kept = all(_fits(value, form.digits) for value in values) and not form.fixed_start
    if form.fixed_start:
        values = list({str(value): value for value in [*start.values(), *values]}.values())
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
        if isinstance(statement, UnobservedSwap):
            if statement.probability not in form.unobserved:
                notes.add(
                    "Warning: some swaps are unobserved, with a probability that the model never saw in training."
                )
            return UnobservedSwap(tuple(name_of[name] for name in statement.targets), statement.probability)
        assert isinstance(statement, Command)
        if not form.observed_swaps:
            notes.add("Warning: some commands are certain, and the model was trained on unobserved swaps alone.")
        source_of = {name_of[t]: name_of[s] for t, s in zip(statement.targets, statement.sources, strict=True)}
        moved = tuple(target for target, source in source_of.items() if target != source)
        if form.swaps and len(moved) == 2 and (len(source_of) == 2 or not form.permutations):
            return Command(moved, moved[::-1])
        if not form.permutations:
            notes.add("Warning: some commands are not swaps, and the model was trained on swaps alone.")
            return Command(tuple(source_of), tuple(source_of.values()))
        return Command(names, tuple(source_of.get(name, name) for name in names))

    translated = {statement: translate(statement) for statement in set(later)}
    shown = render(
        [*map(Assign, names, first), *map(translated.__getitem__, later)],
        (str(value_of[reveal.value]) for reveal in trace.reveals),
        imports=form.probabilistic or any(isinstance(each, UnobservedSwap) for each in translated),
    )
    renamed = {} if kept else {(name, old): str(new) for name in start for old, new in value_of.items()}
    return Presented(shown, renamed, notes)


def _values(trace: Trace) -> list[Value]:
    """One for each way of printing: 4 and '4' are the same value."""
    return list({str(s.value): s.value for s in trace.statements if isinstance(s, Assign)}.values())


def _fits(value: Value, digits: int) -> bool:
    return isinstance(value, int) and 0 <= value < 10**digits
