"""Reads a deterministic automaton from JSON, YAML or DOT. Every name and label is text, just as it is written."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ....errors import InputError, brief, check_names, reasons
from ....storage.text_files import read_text
from .automaton import DeterministicAutomaton, Transition
from .dot import parse_dot

EXAMPLES = {file.stem: file for file in sorted((Path(__file__).parent / "examples").iterdir())}
FIELDS = ("start", "transitions", "outputs")
PROBABILISTIC_FIELDS = ("moves", "observations")
DOT_ENDINGS = (".dot", ".gv")
NOTHING = ("", "~", "null")  # how YAML and JSON write an empty row
MOST_BYTES = 2**24


class Entries(list[tuple[Any, Any]]):
    """A mapping as it is written, with any key that is repeated."""


def read_automaton(file: str | os.PathLike) -> DeterministicAutomaton:
    """Returns the minimal automaton of a DFA, or of a Moore or Mealy machine. It is named by the file's stem.

    Args:
        file: in JSON, YAML or, with the ending .dot or .gv, Graphviz DOT. Or the name of a built-in example.
    """
    path = _find(file)
    if path is None:
        raise InputError(f"the automaton {file} is not a file, or one of the examples {', '.join(EXAMPLES)}")
    return _read(path, _text(path))


def is_deterministic(file: object) -> bool:
    """Whether this names a file for `read_automaton`, and not a probabilistic automaton."""
    path = _find(file)
    return path is not None and (_is_dot(path) or not _is_probabilistic(_parse(_text(path), str(path))))


def parse_deterministic(text: str, name: str) -> DeterministicAutomaton:
    """Reads the JSON of `DeterministicAutomaton.fields`."""
    return _from_fields(_parse(text, name), name)


def _find(file: object) -> Path | None:
    if not isinstance(file, str | os.PathLike):
        return None
    return Path(file) if Path(file).is_file() else EXAMPLES.get(str(file))


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 2**20} MiB for an automaton")
    return read_text(path)


def _is_dot(path: Path) -> bool:
    return path.suffix.lower() in DOT_ENDINGS


def _is_probabilistic(content: Any) -> bool:
    return isinstance(content, Entries) and any(key in PROBABILISTIC_FIELDS for key, _ in content)


@functools.lru_cache(maxsize=8)  # a recipe reads its file for each stage
def _read(path: Path, text: str) -> DeterministicAutomaton:
    content = None if _is_dot(path) else _parse(text, str(path))
    try:
        return parse_dot(text, path.stem) if _is_dot(path) else _from_fields(content, path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@functools.lru_cache(maxsize=8)
def _parse(text: str, source: str) -> Any:
    """JSON is YAML too, but its own parser is a hundred times as fast."""

    @functools.cache  # an alias is not written out
    def plain(node: Node) -> Any:
        if isinstance(node, MappingNode):
            return Entries((plain(key), plain(value)) for key, value in node.value)
        return node.value if isinstance(node, ScalarNode) else [plain(each) for each in node.value]

    try:
        try:
            return json.loads(text, object_pairs_hook=Entries, parse_int=str, parse_float=str, parse_constant=str)
        except json.JSONDecodeError:
            root = YAML(typ="safe", pure=True).compose(text)
            return root and plain(root)
    except (YAMLError, RecursionError) as error:
        raise InputError(f"{source} is not JSON or YAML, and does not end in .dot: {reasons(error)}") from None


def _from_fields(content: Any, name: str) -> DeterministicAutomaton:
    if _is_probabilistic(content):
        raise InputError("it is a probabilistic automaton, with `moves`; only one with `transitions` is deterministic")
    fields = _mapping(content, "an automaton")
    check_names(fields, FIELDS, "a field of an automaton")
    for field in ("start", "transitions"):
        if field not in fields:
            raise InputError(f"it has no {field}")
    start = _label(fields["start"], "the start")
    rows = _mapping(fields["transitions"], "transitions")
    given = _mapping(fields.get("outputs", ""), "outputs")
    outputs = {state: _label(output, f"the output of {brief(state)}") for state, output in given.items()}
    states = rows.keys() | outputs.keys()
    if start not in states:
        raise InputError(f"the start, {brief(start)}, is not a state")
    if outputs and (silent := [state for state in rows if state not in outputs]):
        raise InputError(f"the state {brief(silent[0])} has no output")

    first = next(_transitions(rows, states), None)
    is_mealy = not outputs and first is not None and first.output is not None

    def checked(each: Transition) -> Transition:
        if (each.output is not None) != is_mealy:
            raise InputError(f"outputs must be on all transitions and no state, or on no transition; see {each.where}")
        return each

    answers = None if is_mealy else outputs or {state: state for state in states}
    return DeterministicAutomaton(name, start, map(checked, _transitions(rows, states)), answers)


def _transitions(rows: dict[str, Any], states: set[str]) -> Iterator[Transition]:
    for state, row in rows.items():
        for symbol, target in _entries(row, f"the transitions of {brief(state)}"):
            each = Transition(state, symbol, "")
            if isinstance(target, Entries):
                parts = _mapping(target, each.where)
                if parts.keys() != {"to", "output"}:
                    raise InputError(f"{each.where} must lead to one state, or have the fields `to` and `output`")
                each = each._replace(output=_label(parts["output"], f"the output of {each.where}"))
                target = parts["to"]
            if isinstance(target, list):
                raise InputError(f"it is not deterministic: {each.where} leads to a list, and not to one state")
            each = each._replace(target=_label(target, "a state"))
            if each.target not in states:
                raise InputError(f"{each.where} leads to {brief(each.target)}, which is not a state")
            yield each


def _label(value: Any, what: str) -> str:
    if isinstance(value, list):
        raise InputError(f"{what} must be one name or number, and not a list or a mapping")
    return value if isinstance(value, str) else json.dumps(value)  # JSON's true, false and null


def _entries(value: Any, what: str) -> list[tuple[str, Any]]:
    if isinstance(value, Entries):
        return [(_label(key, f"a key of {what}"), each) for key, each in value]
    if value is None or value in NOTHING:
        return []
    raise InputError(f"{what} must be a mapping")


def _mapping(value: Any, what: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, each in _entries(value, what):
        if key in mapping:
            raise InputError(f"it is not deterministic: {brief(key)} is given twice in {what}")
        mapping[key] = each
    return mapping
