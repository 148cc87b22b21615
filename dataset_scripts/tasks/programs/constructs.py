"""The constructs that a program is made of: the variables that each needs, and the steps that it can take.

No step loses the last copy of a start value, or maps two states to one in any other way that would let a reader skip
the early steps. So an answer depends on the whole chain of steps before it, however long.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...draws import Uniform, pick, sample

SCALARS = "abcde"
SPARES = "fg"
ALIASES = "uvw"
KEYS = "pq"  # of the dict
ITEMS = 3  # of a list
AMOUNTS = (1, 2)  # by which a counter changes
MOST_TIMES = 5  # of a loop
BY_AGE = "by age"  # in a state: the scalars, from the one that a copy wrote longest ago
CONSTANT = -1  # the origin of a value that was written after the start


class Value(NamedTuple):
    number: int
    origin: int  # which of the start values it has come from


# By name, each scalar's Value; by name and index, each item's; and by name, the list that an alias points to.
State = dict[Any, Any]


class Place(NamedTuple):
    """An expression that can be read or assigned."""

    text: str
    key: Callable[[State], Any]


class Step(NamedTuple):
    lines: list[str]  # as typed at the prompt. One that is indented, or `else:`, continues a statement
    run: Callable[[State], None]
    touches: Sequence[Place]  # those that it may change
    compares: Sequence[Place] = ()  # those whose values decide what it does


def scalar(name: str) -> Place:
    return Place(name, lambda state: name)


def item(name: str, index: int | str) -> Place:
    return Place(f"{name}[{index!r}]", lambda state: (name, index))


def through(alias: str, index: int) -> Place:
    return Place(f"{alias}[{index}]", lambda state: (state[alias], index))


FIVE = list(map(scalar, SCALARS))
SEVEN = list(map(scalar, SCALARS + SPARES))
LISTED = [item("x", index) for index in range(ITEMS)]
KEYED = [item("m", key) for key in KEYS]
INDEXED = Place("x[i]", lambda state: ("x", state["i"]))
ALIASED = [through(alias, index) for alias in ALIASES for index in range(ITEMS)]


def typed(lines: Sequence[str]) -> str:
    """Returns the lines as CPython shows them. A compound statement ends with an empty line."""
    prompts = ("... " if line.startswith((" ", "else:")) else ">>> " for line in lines)
    closing = "...\n" if lines[-1].startswith(" ") else ""
    return "".join(f"{prompt}{line}\n" for prompt, line in zip(prompts, lines, strict=True)) + closing


def _rotate(places: Sequence[Place], state: State) -> None:
    keys = [place.key(state) for place in places]
    state.update(zip(keys, [state[key] for key in keys[1:] + keys[:1]], strict=True))


def rotation(places: Sequence[Place]) -> Step:
    """`a, b = b, a`, or `a, b, c = b, c, a`."""
    names = [place.text for place in places]
    return Step([f"{', '.join(names)} = {', '.join(names[1:] + names[:1])}"], partial(_rotate, places), places)


def setting(target: Place, number: int) -> Step:
    def run(now: State) -> None:
        now[target.text] = Value(number, CONSTANT)

    return Step([f"{target.text} = {number}"], run, [target])


def copying(target: Place, source: Place) -> Step:
    def run(now: State) -> None:
        now[target.text] = now[source.text]

    return Step([f"{target.text} = {source.text}"], run, [target])


def swapping_through_a_temporary(first: Place, second: Place) -> Step:
    lines = [f"t = {first.text}", f"{first.text} = {second.text}", f"{second.text} = t"]
    return rotation([first, second])._replace(lines=lines)


def counting(place: Place, sign: str, amount: int, modulus: int) -> Step:
    name = place.text
    change = int(f"{sign}{amount}")

    def run(now: State) -> None:
        now[name] = now[name]._replace(number=(now[name].number + change) % modulus)

    return Step([f"{name} = ({name} {sign} {amount}) % {modulus}"], run, [place])


def branching(left: Place, right: Place, *others: Place) -> Step:
    """Compares two variables, and so decides which two of the other three are swapped."""
    then, otherwise = rotation(others[:2]), rotation(others[1:])

    def run(now: State) -> None:
        (then if now[left.text].number < now[right.text].number else otherwise).run(now)

    lines = [f"if {left.text} < {right.text}:", f"    {then.lines[0]}", "else:", f"    {otherwise.lines[0]}"]
    return Step(lines, run, others, compares=[left, right])


def repeating(times: int, places: Sequence[Place]) -> Step:
    body = rotation(places)

    def run(now: State) -> None:
        for _ in range(times):
            body.run(now)

    return Step([f"for _ in range({times}):", f"    {body.lines[0]}"], run, body.touches)


def copy(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    """Overwrites a variable whose value is held twice, or is a constant: with another's, or one time in ten anew.

    Of those it takes the one that was written longest ago, so that values move on, and do not only flicker in spares.
    """
    origins = [state[place.text].origin for place in SEVEN]
    spare = [place for place, each in zip(SEVEN, origins, strict=True) if each == CONSTANT or origins.count(each) > 1]
    target = min(spare, key=lambda place: state[BY_AGE].index(place.text))
    if uniform() < 0.1:
        step = setting(target, pick(values, uniform))
    else:
        unlike = [place for place in SEVEN if state[place.text] != state[target.text]]
        step = copying(target, pick(unlike or FIVE, uniform))

    def run(now: State) -> None:
        step.run(now)
        now[BY_AGE] = now[BY_AGE].replace(target.text, "") + target.text

    return step._replace(run=run)


def through_a_temporary(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    return swapping_through_a_temporary(*sample(FIVE, 2, uniform))


def count(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    return counting(pick(FIVE, uniform), pick("+-", uniform), pick(AMOUNTS, uniform), len(values))


def update_containers(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    """Swaps two items. One time in three, it first sets the index by which later steps may find one."""
    step = rotation([INDEXED, pick(KEYED, uniform)] if uniform() < 0.5 else sample(LISTED + KEYED, 2, uniform))
    return _after_setting("i", index := int(uniform() * ITEMS), lambda now: index, step) if uniform() < 1 / 3 else step


def update_aliases(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    """Swaps two items. Half of the time, it first points the spare one of three names at the other list."""
    step = rotation(sample(ALIASED, 2, uniform))
    if uniform() < 0.5:
        return step
    lists = [state[alias] for alias in ALIASES]
    target = pick([alias for alias in ALIASES if lists.count(state[alias]) > 1], uniform)
    source = next(alias for alias in ALIASES if state[alias] != state[target])
    return _after_setting(target, source, lambda now: now[source], step)


def _after_setting(name: str, text: object, value: Callable[[State], object], step: Step) -> Step:
    def run(now: State) -> None:
        now[name] = value(now)
        step.run(now)

    return Step([f"{name} = {text}", *step.lines], run, step.touches)


def branch(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    return branching(*sample(FIVE, 5, uniform))


def loop(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    """Swaps two variables, or rotates three, from one to five times."""
    times = 1 + int(uniform() * MOST_TIMES)
    return repeating(times, sample(FIVE, pick((2, 3), uniform), uniform))


def across(state: State, values: Sequence[int], uniform: Uniform) -> Step:
    """Swaps an item of a container with one of an aliased list, so that the two are one chain."""
    return rotation([pick(LISTED + KEYED, uniform), pick(ALIASED, uniform)])


def _start(state: State, keys: Sequence[Any], values: Sequence[int], uniform: Uniform) -> list[int]:
    numbers = sample(values, len(keys), uniform)
    state.update(
        {key: Value(number, len(state) + at) for at, (key, number) in enumerate(zip(keys, numbers, strict=True))}
    )
    return numbers


def set_scalars(state: State, values: Sequence[int], uniform: Uniform) -> list[str]:
    numbers = _start(state, SCALARS, values, uniform)
    return [f"{name} = {number}" for name, number in zip(SCALARS, numbers, strict=True)]


def set_spares(state: State, values: Sequence[int], uniform: Uniform) -> list[str]:
    sources = dict(zip(SPARES, sample(SCALARS, len(SPARES), uniform), strict=True))
    state.update({name: state[source] for name, source in sources.items()})
    state[BY_AGE] = SCALARS + SPARES
    return [f"{name} = {source}" for name, source in sources.items()]


def set_containers(state: State, values: Sequence[int], uniform: Uniform) -> list[str]:
    numbers = _start(state, [place.key(state) for place in LISTED + KEYED], values, uniform)
    state["i"] = int(uniform() * ITEMS)
    return [f"x = {numbers[:ITEMS]}", f"m = {dict(zip(KEYS, numbers[ITEMS:], strict=True))}", f"i = {state['i']}"]


def set_aliases(state: State, values: Sequence[int], uniform: Uniform) -> list[str]:
    numbers = _start(state, [(which, index) for which in (0, 1) for index in range(ITEMS)], values, uniform)
    shared = pick("uv", uniform)
    state.update(u=0, v=1, w="uv".index(shared))
    return [f"u = {numbers[:ITEMS]}", f"v = {numbers[ITEMS:]}", f"w = {shared}"]


Opening = Callable[[State, Sequence[int], Uniform], list[str]]  # sets some variables, and returns its lines


class Construct(NamedTuple):
    openings: Sequence[Opening]
    steps: Sequence[Callable[[State, Sequence[int], Uniform], Step]]
    places: Sequence[Place]  # that a reveal may show
    value_count: int = 5
    from_zero: bool = False  # a counter needs the values 0, 1, 2 and so on; otherwise they are any digits

    @property
    def digits(self) -> range:
        return range(self.value_count if self.from_zero else 10)

    def draw_values(self, uniform: Uniform) -> list[int]:
        """Returns the values in play in one trace."""
        return sorted(sample(self.digits, self.value_count, uniform))


CONSTRUCTS = {
    "mixed": Construct(
        [set_scalars, set_spares, set_containers, set_aliases],
        [copy, through_a_temporary, count, update_containers, update_aliases, branch, loop, across],
        [*SEVEN, *LISTED, *KEYED, *ALIASED],
        value_count=6,
        from_zero=True,
    ),
    "copies": Construct([set_scalars, set_spares], [copy], SEVEN),
    "temporaries": Construct([set_scalars], [through_a_temporary], FIVE),
    "counters": Construct([set_scalars], [count], FIVE, from_zero=True),
    "containers": Construct([set_containers], [update_containers], LISTED + KEYED),
    "aliasing": Construct([set_aliases], [update_aliases], ALIASED, value_count=6),
    "branches": Construct([set_scalars], [branch], FIVE),
    "loops": Construct([set_scalars], [loop], FIVE),
}
