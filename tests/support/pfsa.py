import itertools
import random
import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction

from statetrack.dataset_scripts import parse_transcript


def session(*lines, **options):
    """A transcript from statements, and from `name value` for a reveal."""
    shown = (re.fullmatch(r"(\w+) (\w+)", line) for line in lines)
    text = "".join(
        f">>> print({m[1]!r}, {m[1]})\n{m[0]}\n" if m else f">>> {line}\n" for line, m in zip(lines, shown, strict=True)
    )
    return parse_transcript(text, **options)


def maybe(a, b, p=0.5):
    return f"{a}, {b} = ({b}, {a}) if random() < {p} else ({a}, {b})"


class Machine:
    """The object `m`, written from the automaton's fields alone."""

    def __init__(self, automaton, generator):
        self.automaton, self.generator = automaton, generator
        (self.state,) = generator.choices(range(len(automaton.start)), automaton.start)

    def step(self, move):
        column = [row[self.state] for row in self.automaton.moves[move]]
        (self.state,) = self.generator.choices(range(len(column)), column)

    def __getattr__(self, name):
        return self.automaton.observations[name][self.state]


def program(trace):
    lines = [line[4:] for line in trace.text.splitlines() if line.startswith(">>> ")]
    return compile("\n".join(lines), "<trace>", "exec")


def outputs(code, **names):
    printed = []
    exec(code, {"print": lambda *parts: printed.append(str(parts[-1]))} | names)
    return tuple(printed)


def executed(trace, times):
    """How often CPython prints each sequence of values."""
    random.seed(0)
    code = program(trace)
    return Counter(outputs(code, m=trace.automaton and Machine(trace.automaton, random)) for _ in range(times))


def enumerated(trace):
    """The exact probability of each sequence of values, from every way that its swaps or moves can go."""
    law = Counter()
    if automaton := trace.automaton:
        moves = re.findall(r"m\.step\('(\w+)'\)", trace.text)
        for path in itertools.product(range(len(automaton.start)), repeat=len(moves) + 1):
            weight = automaton.start[path[0]]
            for move, (source, target) in zip(moves, itertools.pairwise(path), strict=True):
                weight *= automaton.moves[move][target][source]
            if weight:
                forced = type("Forced", (), {"choices": lambda self, *_, states=iter(path): [next(states)]})()  # noqa: B008
                law[outputs(program(trace), m=Machine(automaton, forced))] += weight
        return law
    chances = list(map(Fraction, re.findall(r"random\(\) < ([\d.]+)", trace.text)))
    code = program(replace(trace, text=trace.text.replace(">>> from random import random\n", "")))
    for taken in itertools.product([True, False], repeat=len(chances)):
        weight = Fraction(1)
        for p, happens in zip(chances, taken, strict=True):
            weight *= p if happens else 1 - p
        law[outputs(code, random=iter([-1 if happens else 2 for happens in taken]).__next__)] += weight
    return law


def conditionals(law, values):
    """The distribution at each reveal given those before it, and the weight that it rests on."""
    for index in range(len(values)):
        counts = Counter()
        for sequence, weight in law.items():
            if weight and list(sequence[:index]) == values[:index]:
                counts[sequence[index]] += weight
        total = sum(counts.values())
        yield {value: float(weight / total) for value, weight in counts.items()}, total
