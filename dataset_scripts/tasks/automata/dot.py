"""Reads Graphviz DOT as automata-learning libraries write it. Graphviz parses it, and this reads the labels."""

import html
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ....errors import InputError, brief
from .automaton import DeterministicAutomaton, Transition

START = "__start"  # begins the name of a node that is no state, and points at the start
LINE_BREAK = r"<br\s*/>"
# What may stand between an input and its output. The first that every label has is taken.
SEPARATORS = (LINE_BREAK, r"\s/\s", "/")
PROBABILITY = re.compile(r"(.*:)?\s*(0?\.\d+|\d(\.\d+)?e-\d+)")
BETWEEN_LISTED = re.compile(r",|\\n|\n")  # where one edge stands for several transitions
EMPTY_WORD = ("ε", "ϵ", "&epsilon;", "epsilon")
STACK_ACTION = re.compile(r"/\s*(push|pop)\(")


def parse_dot(text: str, name: str) -> DeterministicAutomaton:
    graph = _graph(text)
    try:
        nodes = {str(node): node for node in graph.nodes_iter()}
    except TypeError:  # the library has no name for such a node
        raise InputError(f"a node's name is empty; call the one that points at the start {START}0") from None
    edges = [Transition(str(edge[0]), _label(edge), str(edge[1])) for edge in graph.edges_iter()]
    entry = _entry(edges)
    edges = [edge for edge in edges if edge.source != entry.source]
    del nodes[entry.source]
    labels = {state: _label(node) for state, node in nodes.items()}
    accepting = {state for state, node in nodes.items() if _is_drawn_double(node)}
    if any(edge.target == entry.source for edge in edges):
        raise InputError(f"an edge leads to {brief(entry.source)}, which is not a state")
    _refuse_other_machines(edges)
    if all(labels[edge.source] for edge in edges):
        _refuse_unknown_states([entry, *edges], accepting | {state for state in nodes if labels[state]})

    outputs = _outputs_of_states(labels, accepting)
    separator = next((each for each in SEPARATORS if all(_split(edge.symbol, each) for edge in edges)), None)
    if edges and separator:
        if outputs:
            raise InputError("both its states and its edges seem to have outputs; JSON or YAML can say which do")
        transitions = list(_with_outputs(edges, separator))
        return DeterministicAutomaton(name, entry.target, _one_for_each_symbol(transitions), None)
    if not outputs:
        if any(_split(edge.symbol, "/") for edge in edges):
            plain = next(edge for edge in edges if not _split(edge.symbol, "/"))
            raise InputError(f"some edges are labelled input/output, but {plain.where} has no output")
        outputs = {state: label or state for state, label in labels.items()}
    return DeterministicAutomaton(name, entry.target, _one_for_each_symbol(edges), outputs)


def _graph(text: str) -> Any:
    import pygraphviz

    graph = pygraphviz.AGraph()
    try:
        graph.from_string(text)
    except pygraphviz.DotError:
        raise InputError("Graphviz cannot parse it as DOT") from None
    if not graph.directed or graph.strict:
        raise InputError("it must be a digraph, and not a strict one, which merges edges between the same two states")
    return graph


def _label(item: Any) -> str:
    label = (item.attr.get("label") or "").strip()
    return "" if label == r"\N" else label  # Graphviz's way of saying the node's name


def _is_drawn_double(node: Any) -> bool:
    return node.attr.get("shape") == "doublecircle" or node.attr.get("peripheries") == "2"


def _entry(edges: list[Transition]) -> Transition:
    """Returns the edge to the start: from the node __start0, or else one with no label from a node that none enters."""
    entered = {edge.target for edge in edges}
    entries = [edge for edge in edges if edge.source.startswith(START)]
    entries = entries or [edge for edge in edges if not edge.symbol and edge.source not in entered]
    if not entries:
        raise InputError(f"it has no start, which is the target of an edge from the node {START}0")
    if len(entries) > 1:
        starts = " and ".join(brief(edge.target) for edge in entries[:2])
        raise InputError(f"it is not deterministic: it starts in both {starts}")
    return entries[0]


def _refuse_other_machines(edges: list[Transition]) -> None:
    chances: dict[tuple[str, str | None], list[float]] = defaultdict(list)
    for edge in edges:
        if not edge.symbol:
            raise InputError(f"the edge from {brief(edge.source)} to {brief(edge.target)} has no label")
        if any(symbol in EMPTY_WORD for symbol in _listed(edge.symbol)):
            raise InputError(f"it is not deterministic: {edge.where} moves without reading")
        if STACK_ACTION.search(edge.symbol):
            raise InputError(f"it is not a finite automaton: {edge.where} uses a stack")
        if match := PROBABILITY.fullmatch(edge.symbol):
            chances[edge.source, match[1]].append(float(match[2]))
            if math.isclose(sum(chances[edge.source, match[1]]), 1, abs_tol=0.02):
                raise InputError(f"it is not deterministic: {edge.where} has a probability")


def _refuse_unknown_states(edges: list[Transition], declared: set[str]) -> None:
    """DOT makes a node of any name. Where the others have labels, one that only ends an edge is a misspelling."""
    for edge in edges:
        if edge.target not in declared:
            raise InputError(f"{edge.where} leads to {brief(edge.target)}, which is not a state")


def _outputs_of_states(labels: dict[str, str], accepting: set[str]) -> dict[str, str]:
    """Returns those of a Moore machine or of a DFA, and otherwise none."""
    if not any("|" in label for label in labels.values()):
        return {state: "accept" if state in accepting else "reject" for state in labels} if accepting else {}
    outputs = {}
    for state, label in labels.items():
        record = label[1:-1] if label.startswith("{") and label.endswith("}") else label
        if "|" not in record:
            raise InputError(f"some states are labelled name|output, but {brief(state)} has no output")
        outputs[state] = record.partition("|")[2].strip()
    return outputs


def _split(label: str, separator: str) -> list[str]:
    """Returns the input and the output, or nothing. The slash of a closing tag divides nothing."""
    parts = [part.strip() for part in re.split(f"(?<!<){separator}", label, maxsplit=1)]
    return parts if len(parts) == 2 and parts[0] else []


def _with_outputs(edges: list[Transition], separator: str) -> Iterator[Transition]:
    """An HTML label has its inputs on the first line, with bars between them. Another may be like "a/0, b/1"."""
    for edge in edges:
        whole = _split(edge.symbol, separator)
        if separator == LINE_BREAK:
            inputs, output = map(html.unescape, whole)
            pairs = [[symbol, output] for symbol in inputs.split(" | ")]
        else:
            pairs = [_split(part, separator) for part in _listed(edge.symbol)]
        for symbol, output in pairs if all(pairs) else [whole]:
            yield edge._replace(symbol=symbol, output=output)


def _listed(label: str) -> list[str]:
    return [part.strip() for part in BETWEEN_LISTED.split(label)]


def _one_for_each_symbol(edges: list[Transition]) -> Iterator[Transition]:
    """A label such as "a,b" lists symbols if one of them labels another edge, and is otherwise one symbol."""
    labels = {edge.symbol for edge in edges}
    for edge in edges:
        listed = _listed(edge.symbol)
        for symbol in listed if all(listed) and labels.intersection(listed) else [edge.symbol]:
            yield edge._replace(symbol=symbol)
