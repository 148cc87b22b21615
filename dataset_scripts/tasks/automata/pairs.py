"""What symbols do to two states at once. Two pasts are apart for as long as they leave different states behind."""

import numpy as np

from .automaton import MISSING, DeterministicAutomaton


class Pairs:
    """The graph of an automaton's ordered pairs of states. Of n states, the pair (p, q) has the number p·n + q.

    Attributes:
        after: [symbol, pair], the pair that follows, or MISSING unless both states allow the symbol.
        telling: [symbol, pair], whether both allow it, and it gets different answers from them.
        ages: [pair], the length of the longest word that leads to it from any pair. It may be infinite.
    """

    def __init__(self, automaton: DeterministicAutomaton) -> None:
        self.automaton = automaton
        self.states = len(automaton.states)
        targets = np.array(automaton.targets, dtype=np.int32).T
        answers = np.array(automaton.answer_numbers).T
        allowed = (targets[:, :, None] != MISSING) & (targets[:, None, :] != MISSING)
        after = np.where(allowed, targets[:, :, None] * self.states + targets[:, None, :], MISSING)
        self.after = after.reshape(len(targets), -1)
        self.telling = (allowed & (answers[:, :, None] != answers[:, None, :])).reshape(len(targets), -1)
        self.ages = self._ages()
        self._alike: set[int] = set()

    def _ages(self) -> np.ndarray:
        """Peels off the pairs that nothing leads to, layer by layer. Those that remain lie on a cycle, or after one."""
        ages = np.full(self.states**2, np.inf, dtype=np.float32)
        entering = np.zeros(len(ages), dtype=np.int64)
        for row in self.after:
            entering += np.bincount(row[row != MISSING], minlength=len(ages))
        layer = np.flatnonzero(entering == 0)
        age = 0
        while layer.size:
            ages[layer] = age
            following = self.after[:, layer]
            reached, counts = np.unique(following[following != MISSING], return_counts=True)
            entering[reached] -= counts
            layer = reached[entering[reached] == 0]
            age += 1
        return ages

    def window(self) -> int | None:
        """Returns the fewest last symbols that always decide the answer, or None if no number does."""
        ages = self.ages[self.telling.any(axis=0)]
        if not ages.size:
            return int(len(self.automaton.answers) > 1)
        # The oldest word and the symbol that tells are too few, and one more is enough.
        return None if np.isinf(ages.max()) else int(ages.max()) + 2

    def forgets_as_it_answers(self) -> bool:
        """Whether some answer cannot be read from its symbol and the state after it, as in some Mealy machines."""
        return bool((self.after[self.telling] % (self.states + 1) == 0).any())

    def differ(self, first: int, second: int) -> bool:
        """Whether some word that both states allow gets different answers. They may differ only in what they allow."""
        waiting = [first * self.states + second]
        seen = set(waiting)
        for pair in waiting:
            if pair in self._alike:
                continue
            if self.telling[:, pair].any():
                return True
            new = set(self.after[:, pair].tolist()) - seen - {MISSING}
            seen |= new
            waiting += new
        self._alike |= seen
        return False
