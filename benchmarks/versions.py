"""python benchmarks/versions.py OTHER_PYTHON [--only NAME ...] [--rounds N]

Times this version of statetrack against the one that another Python has. They take turns, and each figure is a median.
"""

import argparse
import json
import statistics
import subprocess
import sys

import workloads

from statetrack.eval.reports.terminal import table


def measure(python: str, name: str) -> dict[str, float]:
    ended = subprocess.run([python, workloads.__file__, name], capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    return json.loads(ended.stdout.splitlines()[-1])


def row(label: str, rounds: list[tuple[dict[str, float], dict[str, float]]]) -> tuple[str, ...]:
    ours = statistics.median(own[label] for _, own in rounds)
    if label not in rounds[0][0]:
        return label, "", f"{ours:,.2f}", "", ""
    other = statistics.median(theirs[label] for theirs, _ in rounds)
    ratios = [theirs[label] / own[label] for theirs, own in rounds]
    return label, f"{other:,.2f}", f"{ours:,.2f}", f"{other / ours:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", metavar="OTHER_PYTHON")
    parser.add_argument("--only", nargs="+", choices=workloads.WORKLOADS, default=list(workloads.WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    for name in arguments.only:
        rounds = [(measure(arguments.other, name), measure(sys.executable, name)) for _ in range(arguments.rounds)]
        rows = [row(label, rounds) for label in rounds[0][1]]
        print(table((name, "other ms", "this ms", "times as fast", "in single rounds"), rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
