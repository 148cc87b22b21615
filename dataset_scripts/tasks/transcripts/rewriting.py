"""Rewrites a transcript in the form that a model was trained on, so that a score measures tracking and not spelling."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ....errors import InputError
from ....plurals import counted
from ...task import AnySettings, find_task
from ...trace import Trace
from ...trained_on import Rewritten, TrainedOn
from .automata import Automaton
from .session import CERTAIN, PROBABILISTIC, Transcript, render
from .statements import NAMES, Assign, Command, Print, Statement, UnobservedSwap, Value, start_and_rest


@dataclass(frozen=True)
class TrainedOnTranscripts(TrainedOn):
    """The form of the transcripts that a model saw: how many variables, which commands and which values."""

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

    @classmethod
    def of(cls, traces: Iterable[Transcript]) -> "TrainedOnTranscripts":
        """Returns the narrowest record that holds all these traces."""
        variables = 2
        digits = 1
        repeats = resets = False
        fixed_start = True
        sizes = set()
        probabilities = set()
        automata = set()
        for trace in traces:
            automata.add(trace.automaton and trace.automaton.in_digits)
            if len(automata) > 1:
                raise InputError(f"{trace.source}: training traces must all be of variables, or all of one automaton")
            start, later = start_and_rest(trace.statements)
            variables = max(variables, len(start))
            digits = max(digits, _digits_needed(_values(trace)))
            sizes |= {len(s.targets) for s in later if isinstance(s, Command | UnobservedSwap)}
            repeats |= len(set(map(str, start.values()))) < len(start)
            resets |= any(isinstance(s, Assign) for s in later)
            probabilities |= {s.probability for s in later if isinstance(s, UnobservedSwap)}
            probabilities |= {1.0 for s in later if isinstance(s, Command)}
            fixed_start &= list(start.values()) == list(range(len(start)))
        if not repeats:
            digits = max(digits, len(str(variables - 1)))
        certain = cls(variables, 2 in sizes or not sizes, any(size > 2 for size in sizes), digits, repeats, resets)
        if not (probabilities - {1} or any(automata)):
            return certain
        return certain.uncertain(probabilities, fixed_start, automata.pop())

    def uncertain(
        self, probabilities: Collection[float], fixed_start: bool, automaton: Automaton | None
    ) -> "TrainedOnTranscripts":
        """Returns the record for traces like these whose swaps have those probabilities."""
        return replace(
            self,
            probabilistic=True,
            unobserved=tuple(sorted(set(probabilities) - {1})),
            observed_swaps=1 in probabilities,
            fixed_start=fixed_start,
            automaton=automaton_key(automaton),
        )

    def rewrite(self, trace: Trace) -> Rewritten:
        if not isinstance(trace, Transcript):
            return Rewritten(trace, {}, {"Warning: the model was trained on another task than that of these traces."})
        if trace.automaton:
            shown = _in_digits(trace, trace.automaton)
        elif self.automaton:
            shown = Rewritten(trace.in_standard_syntax(), {}, set())
        else:
            shown = _in_form(trace, self)
        if self.automaton != automaton_key(trace.automaton):
            shown.notes.add("Warning: the model was trained on another automaton than that of these traces.")
        return shown

    def settings(self, automaton: Automaton | None) -> AnySettings:
        if self.automaton != automaton_key(automaton):
            raise InputError("--automaton must name the automaton that the model was trained on, if any, and no other")
        if not self.probabilistic:
            kind = "permutations" if self.permutations else "swaps"
            return find_task(CERTAIN).Settings(self.variables, kind, digits=self.digits, repeats=self.repeats)
        probabilities = [p for p in self.unobserved if p]
        if self.observed_swaps or not probabilities:
            probabilities.append(1.0)
        return find_task(PROBABILISTIC).Settings(
            self.variables,
            swap_probabilities=tuple(probabilities),
            random_start=not self.fixed_start,
            automaton=automaton,
        )

    def record(self) -> dict[str, Any]:
        # The built-in tasks store the same fields, so these two of word problems are here too.
        return asdict(self) | {"problem": None, "generators": False}

    def purpose(self) -> str:
        if self.automaton:
            happening = "an automaton makes random moves"
        else:
            how = "swapped, not always visibly" if self.probabilistic else "permuted"
            happening = f"{self.variables} variables are {how}"
        return f"predicts the printed values in transcripts of a Python session, in which {happening}"

    def limits(self, longest: int) -> list[str]:
        if self.automaton:
            seen = f"{counted(longest, 'move')} of one automaton"
        else:
            kinds = [kind for kind, saw in (("swaps", self.swaps), ("full permutations", self.permutations)) if saw]
            seen = f"{counted(longest, 'command')} ({' and '.join(kinds)}), with values below {10**self.digits:,}"
        return [
            f"It was trained on at most {seen}. Its scores promise nothing beyond that.",
            "It expects the exact syntax of the example. statetrack eval rewrites other transcripts into it.",
        ]


def automaton_key(automaton: Automaton | None) -> str | None:
    return automaton.in_digits.checksum if automaton else None


def _in_digits(trace: Transcript, automaton: Automaton) -> Rewritten:
    renamed = {
        (name, old): new
        for name in automaton.observations
        for old, new in zip(automaton.labels(name), automaton.in_digits.labels(name), strict=True)
    }
    values = [renamed[reveal.name, reveal.value] for reveal in trace.reveals]
    return Rewritten(render(trace.statements, values, automaton=automaton.in_digits), renamed, set())


def _in_form(trace: Transcript, form: TrainedOnTranscripts) -> Rewritten:
    start, later = start_and_rest(trace.statements)
    where = trace.where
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

    distinct = dict(zip(map(id, later), later, strict=True))  # generated traces share their statements
    translated = {key: translate(statement) for key, statement in distinct.items()}
    shown = render(
        [*map(Assign, names, first), *map(translated.__getitem__, map(id, later))],
        (str(value_of[reveal.value]) for reveal in trace.reveals),
        imports=form.probabilistic or any(isinstance(each, UnobservedSwap) for each in translated.values()),
    )
    renamed = {} if kept else {(name, old): str(new) for name in start for old, new in value_of.items()}
    return Rewritten(shown, renamed, notes)


def _values(trace: Transcript) -> list[Value]:
    """Returns the assigned values, one for each way of printing: 4 and '4' are the same value."""
    return list({str(s.value): s.value for s in trace.statements if isinstance(s, Assign)}.values())


def _digits_needed(values: list[Value]) -> int:
    """Values that are not small whole numbers are shown as 0, 1, 2..."""
    largest = max(map(int, values), default=0) if all(_fits(value, 9) for value in values) else len(values) - 1
    return len(str(largest))


def _fits(value: Value, digits: int) -> bool:
    return isinstance(value, int) and 0 <= value < 10**digits
