"""Keeps some of a config's layers. Configs say in five ways which layer is of which kind, and each is rewritten."""

import re
from collections.abc import Sequence
from typing import Any

from .sources import Fields

LISTS = re.compile(r"(?!mtp_).*(layer|block_types|_idxs|_list$|attention_types).*")  # of kinds, or of layers' numbers
# So many layers come first, and are of their own kind.
LEADING = re.compile(r"first_k_dense_replace|num_dense_layers|.*layer_index_(start|end)")
PERIOD = "_period"  # with a field that ends in _offset
FLAGS = ("no_rope_layers", "moe_layer_freq")  # 0 or 1 for each layer, which with two layers looks like their numbers
OVERRIDES = "per_layer_config"  # by a layer's number
MOST_KINDS = 4  # a list with more values than this tunes its layers, and does not sort them


def traits(fields: Fields, depth: int) -> dict[str, list[Any]]:
    """Returns, for each field that tells layers apart, what it says of each layer."""
    found: dict[str, list[Any]] = {}
    for name, value in fields.items():
        if name == OVERRIDES and value:
            by_number = {int(number): settings for number, settings in value.items()}
            found[name] = [by_number.get(layer) for layer in range(depth)]
        elif LEADING.fullmatch(name) and value:
            found[name] = [layer < value for layer in range(depth)]
        elif name.endswith(PERIOD) and _offset_of(name) in fields:
            found[name] = [layer % value == fields[_offset_of(name)] for layer in range(depth)]
        elif LISTS.fullmatch(name) and isinstance(value, list) and value:
            numbers = _numbers(name, value)
            found[name] = [layer in value if numbers else value[layer % len(value)] for layer in range(depth)]
    return found


def chosen_layers(fields: Fields, depth: int, at_least: int) -> list[int]:
    """Returns few layers that have every kind among them, and then the earliest others, in the original's order."""
    sorting = {name: each for name, each in traits(fields, depth).items() if len(set(map(str, each))) <= MOST_KINDS}
    kinds = [{(name, str(each[layer])) for name, each in sorting.items()} for layer in range(depth)]
    chosen = [0]
    while missing := set().union(*kinds).difference(*(kinds[layer] for layer in chosen)):
        chosen.append(max(range(depth), key=lambda layer: len(kinds[layer] & missing)))
    others = [layer for layer in range(at_least) if layer not in chosen]
    return [layer % depth for layer in sorted(chosen + others[: max(at_least - len(chosen), 0)])]


def with_layers(fields: Fields, depth: int, layers: Sequence[int]) -> Fields:
    """Returns the fields that make a model of those layers alone, but for their number."""
    changed: Fields = {}
    for name, each in traits(fields, depth).items():
        kept = [each[layer] for layer in layers]
        marked = [place for place, trait in enumerate(kept) if trait]
        if name == OVERRIDES:
            changed[name] = {str(place): kept[place] for place in marked}
        elif LEADING.fullmatch(name):
            changed[name] = min(len(marked), fields[name])
        elif not name.endswith(PERIOD):
            changed[name] = marked if _numbers(name, fields[name]) else kept
        elif marked:
            gap = marked[1] - marked[0] if len(marked) > 1 else len(layers)
            changed |= {name: max(gap, marked[0] + 1), _offset_of(name): marked[0]}
    return changed


def _offset_of(period: str) -> str:
    return period.removesuffix(PERIOD) + "_offset"


def _numbers(name: str, values: list[Any]) -> bool:
    """Whether the list holds the numbers of some layers, and not a value for each."""
    return name not in FLAGS and all(type(value) is int for value in values) and values == sorted(set(values))
