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
from functools import partial
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/unobserved.txt"
SHAPES = [(8192 // T, T, 4, K) for K in (16, 32, 64) for T in (256, 2048)] + [(4, 1024, 4, 128), (1, 8192, 1, 64)]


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


def kernel() -> dict[str, float]:
    import torch
    from timing import best_times, set_up

    from statetrack.modeling.kernels import delta_rule

    def both_passes(weights: torch.Tensor, *inputs: torch.Tensor) -> object:
        q, k, v, beta, decay = inputs
        return torch.autograd.grad(delta_rule(q, k, v, beta=beta, decay=decay)[0], inputs, weights)

    set_up()
    times = {}
    for shape in SHAPES:
        q, k, v, weights = torch.randn(4, *shape)
        inputs = q, k / k.norm(dim=-1, keepdim=True), v, 2 * torch.rand(shape[:3]), (3 + q[..., 0]).sigmoid()
        run = partial(both_passes, weights, *(x.clone().requires_grad_() for x in inputs))
        times |= best_times({str(shape)[1:-1]: run}, rounds=15)
    return {name: 1e3 * seconds for name, seconds in times.items()}


def decoding() -> dict[str, float]:
    import torch
    from timing import best_times, set_up
    from transformers import AutoConfig, AutoModelForCausalLM

    import statetrack  # noqa: F401

    set_up()
    tokens, runs = 200, {}
    shared = {"vocab_size": 264, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    for width, depth in ((32, 1), (128, 4)):
        sizes = {"hidden_size": width, "num_hidden_layers": depth}
        for name, heads in (("statetrack_deltaproduct", "num_heads"), ("gpt2", "n_head")):
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **shared, **sizes, **{heads: 2})).eval()
            label = f"{name.removeprefix('statetrack_')}, width {width}, depth {depth}"
            runs[label] = partial(model.generate, torch.randint(3, 264, (1, 20)), max_new_tokens=tokens)
    return {name: 1e3 * seconds / tokens for name, seconds in best_times(runs, rounds=7).items()}


def _command(*arguments: object, status: int = 0) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ended = subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if ended.returncode != status:
        raise RuntimeError(ended.stderr)
    return 1e3 * seconds


def start_up() -> dict[str, float]:
    statetrack = partial(_command, "-m", "statetrack")
    return {
        "import torch": _command("-c", "import torch"),
        "belief": statetrack("belief", EXAMPLE),
        "a refused recipe": statetrack("train", "--learning_rate", 0, status=1),
        "data, of a few traces": statetrack("data", "repl", "--train_traces", 1, "--test_traces", 1),
    }


def quickstart() -> dict[str, float]:
    return {"from start to end": _command("-m", "statetrack", "quickstart")}


WORKLOADS: dict[str, Callable[[], dict[str, float]]] = {
    each.__name__: each for each in (step, architectures, kernel, decoding, start_up, quickstart)
}

if __name__ == "__main__":
    print(json.dumps(WORKLOADS[sys.argv[1]]()))
