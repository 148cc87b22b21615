"""Whether a finite model is right on every trace, decided with no part of the proof."""

import functools
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import torch

from statetrack.modeling import start_cache


class Move(NamedTuple):
    ids: list
    truth: Hashable  # after it
    due: dict  # by position, the token that the model must predict there


def text_moves(tokenizer):
    """Returns a maker of moves. A reveal ends with its value and a line break, and both are due."""
    ids_of = functools.cache(lambda text, first: tokenizer(text, add_special_tokens=first).input_ids)

    def move(text, truth, first=False, reveals=False):
        ids = ids_of(text, first)
        return Move(ids, truth, {-3: ids[-2], -2: ids[-1]} if reveals else {})

    return move


@torch.no_grad()
def right_by_brute_force(model, starts, moves_from, parts):
    """Visits every pair of the true state and the model's, which has so many parts, by the ordinary forward pass."""
    seen = set()
    waiting = [(move, None) for move in starts]
    while waiting:
        by_length = defaultdict(list)
        for move, state in waiting:
            by_length[len(move.ids)].append((move, state))
        waiting = []
        for batch in by_length.values():
            moves, states = zip(*batch, strict=True)
            for move, said, state in zip(moves, *_run(model, moves, states, parts), strict=True):
                if any(said[at] != token for at, token in move.due.items()):
                    return False
                key = (move.truth, *(part.round().int().numpy().tobytes() for part in state))
                if key not in seen:
                    seen.add(key)
                    waiting += [(each, state) for each in moves_from(move.truth)]
    return True


def _run(model, moves, states, parts):
    cache = states[0] and start_cache(model, {0: tuple(map(torch.stack, zip(*states, strict=True)))})
    output = model(torch.tensor([move.ids for move in moves]), cache=cache, use_cache=True)
    after = [output.cache.get_recurrent_state(0, part) for part in range(parts)]
    return output.logits.argmax(-1).tolist(), zip(*after, strict=True)
