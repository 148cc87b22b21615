"""An interpreter of one layer, run on sets: for each slot, every content that it might hold.

A set is 64 bits, one for each content that has been met. A state is a set for each slot, and one for the flag. Scores
are worked out in float64, and both sides are followed of every decision that is within the tolerance of a tie.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel

from ...modeling.mixers.interpreter import Instruction, Interpreter
from .machine import TOO_LARGE, NoProof, Numbers, behind_best, leads, tolerance_between

TOLERANCE = 0.01
MOST_CONTENTS = 64
EMPTY = np.uint64(1)  # the set of the first content, which is zeros
CASES_AT_ONCE, MOST_CASES = 2**13, 10**9


class Decoded(NamedTuple):
    """What some windows of tokens say. Each part starts with the axis of windows."""

    tokens: np.ndarray  # the last of each
    names: np.ndarray  # [K,C], the slots that each token might name. One that is sure has the same C times
    picks: np.ndarray  # [H,K], whether that operand might be that named slot
    offers: np.ndarray  # [K,K+1], whether that named slot might be offered that one's content, or the new value
    instructions: list[Instruction]  # in float64 and in float32


class Cases(NamedTuple):
    """Windows, each with single contents as its operands. The cases of one owner stand together."""

    owners: np.ndarray
    windows: np.ndarray
    operands: np.ndarray  # [H+1]


class Effects(NamedTuple):
    """For each state, and for each of the K named slots and then the flag."""

    may_take: np.ndarray  # its offer
    may_keep: np.ndarray
    values: np.ndarray  # the set of new values that it might take


class SetMachine:
    """Windows are rows of K tokens, with -1 before the first. `which` gives each state's window, in rising order."""

    def __init__(self, model: PreTrainedModel, tolerance: float) -> None:
        self.tolerance = tolerance
        self.config = model.config
        self.cases = 0
        self.predictions = 0
        self._copies = [Numbers(model, dtype) for dtype in (torch.float64, torch.float32)]
        self._mixers = [cast(Interpreter, each.block.attn) for each in self._copies]
        self._weights = [mixer.computing_weights() for mixer in self._mixers]
        self._numbers: dict[bytes, int] = {}  # of each content but the first, by its bits
        self._contents = torch.zeros(MOST_CONTENTS, self.config.slot_size)

    def start(self) -> np.ndarray:
        return np.full(self.config.state_size + 1, EMPTY)

    def decode(self, windows: np.ndarray) -> Decoded:
        inputs = [each.inputs(torch.from_numpy(windows)) for each in self._copies]
        named = self._choices(*(mixer.name_scores(x)[:, :, 0] for mixer, x in zip(self._mixers, inputs, strict=True)))
        named[windows < 0, 1:] = False  # before the first token all scores are exactly 0, and the first wins
        counts = named.sum(-1, keepdims=True)
        names = np.take_along_axis(_members_first(named), np.arange(counts.max()) % counts, axis=-1)
        exact, rounded = instructions = [
            Instruction(*(part[:, 0] for part in mixer.instruction(x)))
            for mixer, x in zip(self._mixers, inputs, strict=True)
        ]
        picks = self._choices(exact.picks, rounded.picks)
        offers = self._choices(exact.offers, rounded.offers)
        return Decoded(windows[:, -1], names, picks, offers, instructions)

    def least_margin(self, now: Decoded, which: np.ndarray, states: np.ndarray, token: int) -> float:
        """Returns the least by which that token leads all others, on any contents that those states allow."""
        least = np.inf
        windows, operands, _ = _distinct(which, _operands(now, which, states))
        for cases in self._cases(now, windows, operands):
            self.predictions += len(cases.owners)
            last = torch.from_numpy(now.tokens[cases.windows])
            logits = [
                copy.logits(last, mixer.output(g, instruction.features[cases.windows]))
                for copy, mixer, instruction, g in zip(
                    self._copies, self._mixers, now.instructions, self._hidden(now, cases), strict=True
                )
            ]
            least = min(least, leads(self._checked(*logits), torch.full_like(last, token)).min().item())
        return least

    def after(self, now: Decoded, which: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Returns the states after their windows. The union of a window's states shows if it can change any."""
        windows, firsts = np.unique(which, return_index=True)
        unions = np.bitwise_or.reduceat(states, firsts)
        acting = windows[self._effects(now, windows, unions).may_take.any(1)]
        if not acting.size:
            return states
        rows = np.flatnonzero(np.isin(which, acting))
        states = states.copy()
        states[rows] = _stored(now, which[rows], states[rows], self._effects(now, which[rows], states[rows]))
        return states

    def _effects(self, now: Decoded, which: np.ndarray, states: np.ndarray) -> Effects:
        V, K = self.config.slot_size, self.config.conv_size
        windows, operands, inverse = _distinct(which, _operands(now, which, states))
        found = Effects(*(np.zeros((len(windows), K + 1), kind) for kind in (bool, bool, np.uint64)))
        is_offered_value = np.pad(now.offers[:, :, K], ((0, 0), (0, 1)), constant_values=True)
        for cases in self._cases(now, windows, operands):
            scores = [
                torch.addmm(instruction.bias[cases.windows], g, W_out)
                for instruction, g, (_, W_out) in zip(
                    now.instructions, self._hidden(now, cases), self._weights, strict=True
                )
            ]
            bits, gates = np.hsplit(self._checked(*scores).numpy(), [V])
            takes = gates >= -self.tolerance
            writes = takes & is_offered_value[cases.windows]
            values = np.zeros(len(bits), np.uint64)
            values[writes.any(1)] = self._values(bits[writes.any(1)])
            owners, firsts = np.unique(cases.owners, return_index=True)
            for total, each in zip(found, (takes, gates <= self.tolerance, writes * values[:, None]), strict=True):
                total[owners] |= np.bitwise_or.reduceat(each, firsts)
        return Effects(*(part[inverse] for part in found))

    def _cases(self, now: Decoded, windows: np.ndarray, operands: np.ndarray) -> Iterator[Cases]:
        """Yields every choice of one content from each of the sets. Two operands that are one slot agree."""
        members = np.unpackbits(operands.astype("<u8")[..., None].view(np.uint8), axis=-1, bitorder="little")
        sizes = members.sum(-1, dtype=np.int64)
        self.cases += sizes.prod(-1, dtype=float).sum()
        if self.cases > MOST_CASES:
            raise NoProof(TOO_LARGE)
        listed = _members_first(members > 0)
        slots = np.take_along_axis(now.names, now.picks.argmax(-1)[..., None], axis=1)
        is_sure = (now.picks.sum(-1) == 1) & (slots == slots[..., :1]).all(-1)
        is_one_slot = {
            (i, j): is_sure[:, i] & is_sure[:, j] & (slots[:, i, 0] == slots[:, j, 0])
            for i, j in itertools.combinations(range(self.config.num_heads), 2)
        }
        ends = sizes.prod(-1).cumsum()
        for start in range(0, ends[-1], CASES_AT_ONCE):
            numbers = np.arange(start, min(start + CASES_AT_ONCE, ends[-1]))
            owners = np.searchsorted(ends, numbers, side="right")
            rest = ends[owners] - 1 - numbers
            chosen = np.empty((len(owners), operands.shape[1]), np.int64)
            for operand in range(operands.shape[1]):
                rest, place = np.divmod(rest, sizes[owners, operand])
                chosen[:, operand] = listed[owners, operand, place]
            at = windows[owners]
            agree = np.ones(len(owners), bool)
            for (i, j), same in is_one_slot.items():
                agree &= ~same[at] | (chosen[:, i] == chosen[:, j])
            if agree.any():
                yield Cases(owners[agree], at[agree], chosen[agree])

    def _hidden(self, now: Decoded, cases: Cases) -> list[Tensor]:
        """Returns g, in each precision."""
        operands = self._contents[cases.operands].flatten(1)
        return [
            F.silu(torch.addmm(instruction.u[cases.windows], operands.to(W_in.dtype), W_in))
            for instruction, (W_in, _) in zip(now.instructions, self._weights, strict=True)
        ]

    def _values(self, scores: np.ndarray) -> np.ndarray:
        """Returns the set of contents that each row of scores might give."""
        signs = np.sign(scores).astype(np.int8) * (np.abs(scores) > self.tolerance)
        patterns, inverse = np.unique(signs.view(f"V{signs.shape[1]}")[:, 0], return_inverse=True)
        return np.array([self._set_of(np.frombuffer(each, np.int8)) for each in patterns], np.uint64)[inverse]

    def _set_of(self, signs: np.ndarray) -> int:
        """A sign of 0 stands for either."""
        found = 0
        for bits in itertools.product(*([sign] if sign else [-1, 1] for sign in signs.tolist())):
            number = self._numbers.setdefault(np.array(bits, np.int8).tobytes(), len(self._numbers) + 1)
            if number >= MOST_CONTENTS:
                raise NoProof(f"the model's slots can hold more than {MOST_CONTENTS} different contents")
            self._contents[number] = torch.tensor(bits)
            found |= 1 << number
        return found

    def _choices(self, exact: Tensor, rounded: Tensor) -> np.ndarray:
        return (behind_best(self._checked(exact, rounded)) <= self.tolerance).numpy()

    @staticmethod
    def _checked(exact: Tensor, rounded: Tensor) -> Tensor:
        if tolerance_between(exact, rounded) > TOLERANCE:
            raise NoProof("the model's scores are so large that rounding might change its choices")
        return exact


def _union(sets: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return np.bitwise_or.reduce(sets * allowed, axis=-1)


def _members_first(is_member: np.ndarray) -> np.ndarray:
    return np.argsort(~is_member, axis=-1, kind="stable")


def _loads(names: np.ndarray, states: np.ndarray) -> np.ndarray:
    return functools.reduce(
        np.bitwise_or, (np.take_along_axis(states, each, axis=1) for each in np.moveaxis(names, 2, 0))
    )


def _operands(now: Decoded, which: np.ndarray, states: np.ndarray) -> np.ndarray:
    loads = _loads(now.names[which], states)
    return np.column_stack([_union(loads[:, None], now.picks[which]), states[:, -1]])


def _distinct(which: np.ndarray, operands: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the distinct pairs of a window and its operands, and the number of each row's pair."""
    inverse = which
    for column in operands.T:
        sets, numbers = np.unique(column, return_inverse=True)
        _, firsts, inverse = np.unique(inverse * len(sets) + numbers, return_index=True, return_inverse=True)
    return which[firsts], operands[firsts], inverse


def _stored(now: Decoded, which: np.ndarray, states: np.ndarray, effects: Effects) -> np.ndarray:
    """Makes the stores in turn, in place."""
    names = now.names[which]
    K = names.shape[1]
    loads = _loads(names, states)
    for k in np.flatnonzero(effects.may_take[:, :K].any(0)):
        rows = np.flatnonzero(effects.may_take[:, k])
        slots = names[rows, k]
        taken = _union(loads[rows], now.offers[which[rows], k, :K]) | effects.values[rows, k]
        may_keep = effects.may_keep[rows, k] | (slots != slots[:, :1]).any(1)
        states[rows[:, None], slots] = states[rows[:, None], slots] * may_keep[:, None] | taken[:, None]
    states[:, -1] = states[:, -1] * effects.may_keep[:, K] | effects.values[:, K]
    return states
