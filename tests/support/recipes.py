import json

from safetensors.torch import load_file

from statetrack.train import load_recipe

TINY = {
    "model": {"hidden_size": 16, "head_dim": 8},
    "curriculum": [{"length": 1, "spacing": 1}, {"length": 2, "spacing": 1}, {"length": [3, 6], "spacing": [2, None]}],
    "max_stage_steps": 4,
    "max_train_steps": 12,
    "num_warmup_steps": 2,
    "tokens_per_step": 300,
    "logging_steps": 1,
    "eval_steps": 6,
    "checkpointing_steps": 5,
    "validation_traces": 9,
    "test_traces": 7,
    "test_lengths": [2],
}


def tiny_recipe(**overrides):
    """Runs in a fraction of a second."""
    recipe = load_recipe(**TINY)
    return type(recipe).from_dict(recipe.as_dict() | overrides)


def tiny_recipe_file(folder, **overrides):
    path = folder / "tiny.yaml"
    path.write_text(json.dumps(tiny_recipe(**overrides).as_dict()))
    return path


def weights(folder):
    return load_file(folder / "model.safetensors")


def metrics(folder):
    """Without the times, which differ from run to run."""
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in record.items() if name != "seconds"} for record in records]
