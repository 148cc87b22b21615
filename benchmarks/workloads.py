"""python benchmarks/workloads.py NAME

Times one workload with the statetrack that this Python has, and prints milliseconds as JSON. versions.py runs it, also
under older versions, so it uses only what they have too.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Older versions have no `python -m statetrack`.
COMMAND_LINE = "import sys; from statetrack.cli import main; sys.exit(main())"


def _step(steps: int, threads: int, **changes: Any) -> float:
    """Returns the time for 2,000 tokens of the last stage of `s5-swaps`, with their data and the optimiser."""
    from statetrack.train import Recipe, load_recipe, train

    fields = load_recipe("s5-swaps").as_dict()
    short = {"max_train_steps": steps, "logging_steps": 8, "validation_traces": 1, "test_lengths": []}
    recipe = Recipe.from_dict(fields | short | {"curriculum": fields["curriculum"][-1:]} | changes)
    with tempfile.TemporaryDirectory() as folder:
        train(recipe, folder, num_threads=threads)
        records = map(json.loads, Path(folder, "metrics.jsonl").read_text(encoding="utf-8").splitlines())
    warm, *_, last = records
    return 2e6 * (last["seconds"] - warm["seconds"]) / (last["tokens"] - warm["tokens"])


def step() -> dict[str, float]:
    times = {"2 threads": _step(104, 2), "1 thread": _step(104, 1)}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return times | {"2 threads, a core busy": _step(104, 2), "1 thread, a core busy": _step(104, 1)}
        finally:
            busy.kill()


def architectures() -> dict[str, float]:
    from transformers import CONFIG_MAPPING

    import statetrack  # noqa: F401

    names = [name.removeprefix("statetrack_") for name in CONFIG_MAPPING if name.startswith("statetrack_")]
    return {name: _step(24, 2, model_type=name, model={}) for name in names}


def _command(*arguments: str) -> float:
    """Returns the time of a statetrack command, from start to end, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", COMMAND_LINE, *arguments], cwd=folder, stdout=sys.stderr, check=True)
        return 1e3 * (time.perf_counter() - start)


def quickstart() -> dict[str, float]:
    return {"from start to end": _command("quickstart")}


def probe() -> dict[str, float]:
    return {name: _command("probe", name) for name in ("deltanet", "gla", "lstm")}


WORKLOADS: dict[str, Callable[[], dict[str, float]]] = {
    each.__name__: each for each in (step, architectures, quickstart, probe)
}

if __name__ == "__main__":
    print(json.dumps(WORKLOADS[sys.argv[1]]()))
