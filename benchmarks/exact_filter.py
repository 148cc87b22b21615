"""python benchmarks/exact_filter.py

The time that the exact filter takes over a million commands of S5, with about one reveal for each.
"""

import time

from timing import set_up

from statetrack.dataset_scripts import PfsaSettings, generate_trace

if __name__ == "__main__":
    set_up()
    trace = generate_trace(PfsaSettings(variables=5, length=1_000_000))
    start = time.perf_counter()
    distributions = trace.probabilities
    seconds, worst = time.perf_counter() - start, max(abs(sum(each.values()) - 1) for each in distributions)
    print(f"{len(distributions):,} reveals in {seconds:.1f} s; each distribution sums to 1 within {worst:.0e}")
