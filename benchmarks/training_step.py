"""python benchmarks/training_step.py

A whole step of the quickstart model, with its data, against the same model on the peer's function.
"""

from collections.abc import Callable
from functools import partial
from unittest import mock

from accelerate import Accelerator
from peer import CHUNK_SIZES, delta_product
from timing import best_times, set_up

from statetrack.dataset_scripts.encoding import Encoded, Encoder
from statetrack.eval.report import table
from statetrack.modeling.kernels import delta_rule
from statetrack.modeling.mixers import deltanet
from statetrack.train import load_recipe
from statetrack.train.curriculum import Progress
from statetrack.train.models import starting_model
from statetrack.train.optimizers import make_optimizer
from statetrack.train.sources import Generated
from statetrack.train.steps import take_step

STEPS = 8  # one turn through the lengths and spacings of the last stage


def main() -> None:
    set_up()
    recipe, accelerator = load_recipe("s5-swaps"), Accelerator(cpu=True)
    source = Generated(recipe, Encoder(starting_model(recipe)[1]))

    def draw() -> list[list[Encoded]]:
        steps = (Progress(stage=source.stages - 1, stage_steps=step) for step in range(STEPS))
        return [[source.row(step, index) for index in range(source.batch_size(step))] for step in steps]

    def side(backend: str, rule: Callable[..., object]) -> Callable[[], None]:
        model = starting_model(load_recipe("s5-swaps", model={"backend": backend}))[0].train()
        optimizer = make_optimizer(model, recipe)

        def run() -> None:
            with mock.patch.object(deltanet, "delta_rule", rule):
                for rows in draw():
                    take_step(accelerator, model, optimizer, rows, recipe)

        return run

    sides = {"statetrack": side("auto", delta_rule), "its data alone": draw}
    for layers, backend in {"PyTorch": "torch", "our native": "native"}.items():
        peers = {size: side(backend, partial(delta_product, chunk_size=size)) for size in CHUNK_SIZES}
        by_size = best_times(peers, rounds=1)
        size = min(by_size, key=by_size.__getitem__)
        sides[f"the peer (chunk {size}) and {layers} layers"] = peers[size]
    times = best_times(sides, rounds=5)
    rows = [(name, f"{1e3 * each / STEPS:.1f}", f"{each / times['statetrack']:.2f}") for name, each in times.items()]
    print(table(("", "ms a step", "ratio"), rows))


if __name__ == "__main__":
    main()
