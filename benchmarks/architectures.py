"""python benchmarks/architectures.py

A training step of every architecture at its defaults, with width 64 and 2 layers, on 16 traces of about 140 tokens.
"""

from functools import partial

from accelerate import Accelerator
from timing import best_times, set_up

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, generate_trace
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.eval.report import table
from statetrack.modeling.architectures import ARCHITECTURES
from statetrack.train import Recipe
from statetrack.train.models import starting_model
from statetrack.train.optimizers import make_optimizer
from statetrack.train.steps import take_step


def main() -> None:
    set_up()
    accelerator, encode = Accelerator(cpu=True), Encoder(build_tokenizer())
    traces = [encode(generate_trace(TraceSettings(length=11), index=index)) for index in range(16)]
    steps, models = {}, {}
    for name in ARCHITECTURES:
        recipe = Recipe(model_type=name)
        models[name] = model = starting_model(recipe)[0].train()
        steps[name] = partial(take_step, accelerator, model, make_optimizer(model, recipe), traces, recipe)

    rows, times = [], best_times(steps, rounds=10)
    for name, model in models.items():
        ratio, sweeps = times[name] / times["deltanet"], getattr(model.config, "num_sweeps", None)
        each = f" ({ratio / sweeps:.2f} a sweep)" if sweeps else ""
        rows.append((name, f"{model.num_parameters():,}", f"{1e3 * times[name]:.0f}", f"{ratio:.2f}{each}"))
    print(table(("architecture", "parameters", "ms a step", "× DeltaNet"), rows))


if __name__ == "__main__":
    main()
