"""A row's mean over its seeds, with a 95% interval."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from scipy import stats

from ....records import Test
from .records import Row, finished


class Mean(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # one seed cannot show how seeds vary
    by_seed: list[float]


def find_test(tests: Sequence[Test], **only: object) -> Any:
    """Returns the test that has those values, or an empty one."""
    return next((test for test in tests if only.items() <= test.items()), {})


def mean_over_seeds(row: Row, figure: str, **only: object) -> Mean | None:
    """Returns None unless every seed has that figure, since a mean of those that do would flatter the model.

    The interval is Student's. Seeds that agree were still tested on only so many traces, the same for all of them, so
    it is widened to the mean of the tests' own intervals.
    """
    tests = [find_test(run["tests"], **only) for run in finished(row)]
    values = [test[figure] for test in tests if figure in test]
    if not values or len(values) < len(row["runs"]):
        return None
    mean = statistics.fmean(values)
    if len(values) == 1:
        return Mean(mean, None, values)
    half = stats.t.ppf(0.975, len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    low = max(mean - half, 0)
    high = mean + half
    if figure == "reveal_accuracy":
        low = min(low, statistics.fmean(test["interval"][0] for test in tests))
        high = max(min(high, 1), statistics.fmean(test["interval"][1] for test in tests))
    return Mean(mean, (low, high), values)
