"""python benchmarks/long_traces.py

Time and peak memory to score one long trace with `statetrack eval`, and the cost of decoding early and late.
The model has the quickstart's size, and random weights.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from timing import best_times, set_up

from statetrack.dataset_scripts import TraceSettings, generate_trace
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.eval.reports.terminal import table
from statetrack.train import load_recipe
from statetrack.train.loop.models import starting_model

# In a process of its own. The time leaves out the imports, and the memory includes them.
EVAL = """
import re, sys, time
import statetrack.eval.scoring, statetrack
start = time.perf_counter()
assert statetrack.main(["eval", *sys.argv[1:]]) == 0
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@torch.no_grad()
def main() -> None:
    set_up()
    model, tokenizer = starting_model(load_recipe("quickstart"))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        for length in (10_000, 100_000):
            trace, file = generate_trace(TraceSettings(length=length)), Path(folder, "trace.txt")
            file.write_text(trace.text)
            output = subprocess.check_output([sys.executable, "-c", EVAL, folder, file], text=True)
            seconds, kibibytes = map(float, output.split()[-2:])
            rows.append((f"{len(Encoder(tokenizer)(trace).ids):,}", f"{seconds:.1f}", f"{kibibytes * 1024 / 1e6:.0f}"))
    print(table(("tokens scored", "seconds", "peak MB"), rows), end="\n\n")

    steps = {}
    for position in (100, 100_000):
        cache = model.eval()(torch.randint(len(tokenizer), (1, position)), logits_to_keep=1).cache
        steps[position] = partial(model, torch.tensor([[9]]), cache=cache)
    times = best_times(steps, rounds=50)
    print(table(("decoding after", "ms a token"), [(f"{at:,}", f"{1e3 * each:.2f}") for at, each in times.items()]))


if __name__ == "__main__":
    main()
