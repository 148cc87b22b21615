"""Two CPU processes on loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from statetrack.train import train
from support.recipes import metrics, tiny_recipe, tiny_recipe_file, weights

# An unbroken run, and then one that only the second process asks to stop, which is resumed. Then the same with FSDP.
WORKER = """
import json, os, signal, sys
from accelerate import DistributedType, FullyShardedDataParallelPlugin, PartialState
from statetrack.train import load_recipe, train
from statetrack.train.loop import machine, run

recipe, folder, rank = load_recipe(sys.argv[1]), sys.argv[2], os.environ["RANK"]
seen, take_step = [], run.take_step

def spy(*arguments):
    seen.append([row.ids for row in arguments[3]])
    if rank == "1" and len(seen) == recipe.max_train_steps + 6:
        signal.raise_signal(signal.SIGINT)
    return take_step(*arguments)

def unbroken_and_broken(prefix):
    seen.clear()
    train(recipe, f"{folder}/{prefix}unbroken")
    json.dump(seen, open(f"{folder}/seen-{rank}.json", "w"))
    try:
        train(recipe, f"{folder}/{prefix}broken")
    except KeyboardInterrupt:
        train(recipe, f"{folder}/{prefix}broken", resume=True)
    else:
        sys.exit("it did not stop")

run.take_step = spy
unbroken_and_broken("")

def sharded(*arguments, start=machine.start_accelerator, **options):
    accelerator = start(*arguments, **options)
    # Accelerate itself chooses it only on GPUs.
    accelerator.state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
    accelerator.state.fsdp_plugin = FullyShardedDataParallelPlugin(
        fsdp_version=2,
        auto_wrap_policy="TRANSFORMER_BASED_WRAP",
        reshard_after_forward=True,
        state_dict_type="SHARDED_STATE_DICT",
        cpu_ram_efficient_loading=False,
    )
    return accelerator

machine.start_accelerator = sharded
unbroken_and_broken("sharded-")
"""
# Stages end on pooled accuracy, and some batches have fewer traces than there are processes.
OPTIONS = {
    "curriculum": [{"length": 0, "spacing": 1}, {"length": 2, "spacing": 1}, {"length": [3, 40], "spacing": 2}],
    "advance_at": 0.03,
    "max_stage_steps": None,
    "max_train_steps": 30,
    "learning_rate": 0.02,
    "test_traces": 51,
    "gradient_accumulation_steps": 2,
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "ACCELERATE_USE_CPU": "1"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [sys.executable, "-c", WORKER, tiny_recipe_file(folder, **OPTIONS), folder]
    processes = [subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    train(tiny_recipe(**OPTIONS), folder / "alone")
    return folder


def test_processes_draw_different_traces(runs):
    first, second = (json.loads((runs / f"seen-{rank}.json").read_text()) for rank in (0, 1))
    assert not {tuple(row) for step in first for row in step} & {tuple(row) for step in second for row in step}
    assert [] in second and all(0 <= len(a) - len(b) <= 1 for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("name", ["unbroken", "sharded-unbroken"])
def test_two_processes_match_one(runs, name):
    assert {record.get("stage") for record in metrics(runs / "alone")} == {1, 2, 3, None}
    assert metrics(runs / name) == [pytest.approx(record, rel=1e-4) for record in metrics(runs / "alone")]
    torch.testing.assert_close(weights(runs / name), weights(runs / "alone"), rtol=0, atol=1e-3)


def test_the_metric_is_pooled_exactly(runs):
    two, one = (json.loads((runs / name / "results.json").read_text()) for name in ("unbroken", "alone"))
    assert two["tests"] == one["tests"]
    assert two["tests"][0]["traces"] == 51 and two["tests"][0]["reveal_accuracy"] > 0
    assert two["hardware"].startswith("2 processes")


@pytest.mark.parametrize("prefix", ["", "sharded-"])
def test_they_stop_together_and_resume(runs, prefix):
    broken, unbroken = runs / f"{prefix}broken", runs / f"{prefix}unbroken"
    torch.testing.assert_close(weights(broken), weights(unbroken), rtol=0, atol=0)
    assert metrics(broken) == metrics(unbroken)
    assert any(broken.glob("checkpoints/*/*/*.distcp")) == bool(prefix)
