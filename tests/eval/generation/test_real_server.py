"""A tracker is trained, exported, and served by transformers itself."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from statetrack.modeling.exchange import convert
from statetrack.train import load_recipe, train

RECIPE = {
    "model_type": "deltanet",
    "model": {"hidden_size": 32, "num_hidden_layers": 1, "num_heads": 2, "head_dim": 16, "use_output_gate": True},
    "variables": 2,
    "curriculum": [{"length": [0, 1], "spacing": 1}],
    "loss": "reveals",
    "optimizer": "muon",
    "learning_rate": 0.02,
    "tokens_per_step": 768,
    "max_train_steps": 300,
    "test_lengths": [1],
    "test_traces": 4,
    "validation_traces": 4,
}


def test_a_served_tracker_says_what_it_says_in_process(cli):
    train(load_recipe(**RECIPE), "trained")
    convert("trained", "exported", to="olmo_hybrid")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", "--host", "127.0.0.1", "--port", port]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    asked = ["--lengths", 0, 1, 6, "--test_traces", 12, "--task_settings", "variables=2", "--overwrite", "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            local = cli("eval", "trained", *asked, "--predictions", "local.jsonl")
            assert any(b"Uvicorn running" in line for line in server.stderr)
            url = f"http://127.0.0.1:{port}/v1"
            served = cli("eval", "exported", "--base_url", url, *asked, "--predictions", "served.jsonl")
        finally:
            server.terminate()

    assert served.status == 0, served.err
    accuracies = [test["reveal_accuracy"] for test in served.json["tests"]]
    assert accuracies == [test["reveal_accuracy"] for test in local.json["tests"]]
    assert accuracies[:2] == [1, 1] and accuracies[2] < 1
    said = [
        [json.loads(line) for line in Path(f"{name}.jsonl").read_text().splitlines()] for name in ("local", "served")
    ]
    assert [each["right"] for each in said[0]] == [each["right"] for each in said[1]]
    assert cli("compare", "local.jsonl", "served.jsonl", "--json").json["difference"] == 0
