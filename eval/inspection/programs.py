"""Reads off the program of a register model: where the values that its answers read have come from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoded
from ...modeling.hooks import recording
from ...modeling.mixers.register import Register
from .probes import mixers, token_texts

MOST_LINES = 200
NEW = "new"


class Execution(NamedTuple):
    """What one layer did on one trace. Each list has an entry for each token."""

    sources: list[list[int | None]]  # for each slot, the one that its content came from, or None if it was written
    read: list[set[int]]  # the slots that an answer reads
    live: list[set[int]]  # and all those whose content an answer reads then or later


def _layers(model: PreTrainedModel) -> dict[int, Register]:
    return {layer: mixer for layer, mixer in enumerate(mixers(model)) if isinstance(mixer, Register)}


@torch.no_grad()
def _executions(model: PreTrainedModel, encoded: Encoded) -> Iterator[tuple[int, Execution]]:
    if not (layers := _layers(model)):
        return
    with recording(choice for mixer in layers.values() for choice in (mixer.route, mixer.read)) as calls:
        model(torch.tensor([encoded.ids], device=model.device), use_cache=False, logits_to_keep=1)
    chosen = {choice: output[0].argmax(-1).tolist() for choice, output in calls}
    answering = {at - 1 for start, end in encoded.spans for at in range(start, end)}
    for layer, mixer in layers.items():
        sources = [[None if each == len(row) else each for each in row] for row in chosen[mixer.route]]
        read = [set(slots) if t in answering else set() for t, slots in enumerate(chosen[mixer.read])]
        live = [slots.copy() for slots in read]
        for t in range(len(live) - 1, 0, -1):
            live[t - 1] |= {sources[t][slot] for slot in live[t]} - {None}
        yield layer, Execution(sources, read, live)


def data_flow(model: PreTrainedModel, encoded: Encoded) -> list[dict[str, Any]]:
    """Returns, for each register layer, how every live slot got its content at every token."""
    flows = []
    for layer, run in _executions(model, encoded):
        moves: list[dict[str, Any]] = []
        origins: dict[int | None, list[int]] = {}  # by slot, the token and the slot at which its content began
        for t, live in enumerate(run.live):
            origins = {slot: origins.get(run.sources[t][slot], [t, slot]) for slot in sorted(live)}
            moves += (
                {"token": t, "slot": slot, "source": run.sources[t][slot], "origin": origins[slot]}
                | {"read": slot in run.read[t]}
                for slot in sorted(live)
            )
        flows.append({"layer": layer, "moves": moves})
    return flows


def programs(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, traces: Iterable[Encoded]
) -> list[dict[str, Any]]:
    """Returns, for each register layer, what each distinct line of the traces does to the live slots."""
    counts: Counter[str] = Counter()
    moves: defaultdict[tuple[int, str], defaultdict[int, set[int | None]]] = defaultdict(lambda: defaultdict(set))
    reads: defaultdict[tuple[int, str], set[int]] = defaultdict(set)
    for encoded in traces if _layers(model) else ():
        aligned = bool(encoded.labels)
        ids = encoded.ids[:-1] if aligned else encoded.ids  # a word ends in a filler
        lines = list(lines_of(token_texts(tokenizer, ids), aligned))
        counts.update(text for text, _ in lines)
        for layer, run in _executions(model, encoded):
            for text, tokens in lines:
                reads[layer, text].update(*(run.read[t] for t in tokens))
                for slot in run.live[tokens[-1]]:
                    moves[layer, text][slot].add(_source_before(run, tokens, slot))

    def described(layer: int, text: str) -> dict[str, Any]:
        changed = {slot: sources for slot, sources in sorted(moves[layer, text].items()) if sources != {slot}}
        named = {str(slot): sorted(NEW if s is None else str(s) for s in sources) for slot, sources in changed.items()}
        return {"text": text, "moves": named, "reads": sorted(reads[layer, text])}

    kept = sorted(text for text, _ in counts.most_common(MOST_LINES))
    return [
        {"layer": layer, "lines": [described(layer, text) for text in kept], "lines_left_out": len(counts) - len(kept)}
        for layer in _layers(model)
    ]


def lines_of(texts: list[str], aligned: bool) -> Iterator[tuple[str, range]]:
    """Yields each line's text and tokens. The first token only opens the trace. In a word, each symbol is a line."""
    start = 1
    for end, text in enumerate(texts[1:], start=2):
        if aligned or "\n" in text:
            yield "".join(texts[start:end]), range(start, end)
            start = end


def _source_before(run: Execution, tokens: range, slot: int | None) -> int | None:
    for t in reversed(tokens):
        slot = None if slot is None else run.sources[t][slot]
    return slot
