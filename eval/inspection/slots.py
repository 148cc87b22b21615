"""What the slots of an interpreter hold after each line of a trace."""

import itertools
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoded
from ...modeling.hooks import recording
from ...modeling.mixers.interpreter import Interpreter
from .probes import mixers, token_texts
from .programs import lines_of

MOST_LINES = 40


@torch.no_grad()
def slot_contents(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, encoded: Encoded) -> list[dict[str, Any]]:
    """Returns, for each interpreter layer, the slots that are ever written, and their bits after each line."""
    layers = {mixer: layer for layer, mixer in enumerate(mixers(model)) if isinstance(mixer, Interpreter)}
    if not layers:
        return []
    with recording(layers, inputs=True) as calls:
        model(torch.tensor([encoded.ids], device=model.device), use_cache=False, logits_to_keep=1)
    texts = token_texts(tokenizer, encoded.ids)
    lines = list(itertools.islice(lines_of(texts, aligned=bool(encoded.labels)), MOST_LINES))
    return [{"layer": layers[mixer]} | _of_layer(mixer, x, texts, lines) for mixer, x in calls if lines]


def _of_layer(mixer: Interpreter, x: Tensor, texts: list[str], lines: list[tuple[str, range]]) -> dict[str, Any]:
    named = mixer.name_scores(x)[0, :, 0].argmax(-1).tolist()
    held = []
    _, state = mixer(x[:, :1], None)
    for _, tokens in lines:
        _, state = mixer(x[:, tokens.start : tokens.stop], state)
        held.append(state[0][0])
    written = torch.stack(held).any(2).any(0).nonzero().flatten().tolist()
    shown = [t for _, tokens in lines for t in tokens]
    names = {slot: sorted({texts[t] for t in shown if named[t] == slot}) for slot in written}
    flag = mixer.config.state_size
    written.sort(key=lambda slot: (slot == flag, len(names[slot]), names[slot]))
    return {
        "slots": [{"slot": "flag" if slot == flag else slot, "named_by": names[slot]} for slot in written],
        "lines": [
            {"text": text, "bits": [_bits(content) for content in after[written].tolist()]}
            for (text, _), after in zip(lines, held, strict=True)
        ],
    }


def _bits(content: list[float]) -> str:
    """A slot that is still empty has none."""
    return "".join("1" if bit > 0 else "0" for bit in content if bit)
