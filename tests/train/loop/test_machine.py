from types import SimpleNamespace

import joblib
import pytest
import torch

from statetrack.train import load_recipe
from statetrack.train.experiments.pool import worker_devices
from statetrack.train.loop.machine import hardware, processor, start_accelerator
from statetrack.train.loop.memory import memory_of
from statetrack.train.loop.small_models import default_device


@pytest.mark.parametrize(("precision", "ending"), [("no", ", 1 thread"), ("bf16", ", 1 thread, in bf16")])
def test_the_hardware_names_a_lower_precision(precision, ending, monkeypatch):
    monkeypatch.setattr("statetrack.train.loop.machine.native", SimpleNamespace(thread_count=lambda: 1))
    accelerator = SimpleNamespace(device=torch.device("cpu"), mixed_precision=precision, num_processes=1)
    assert hardware(accelerator).endswith(ending)


@pytest.mark.parametrize(
    ("info", "name"),
    [
        ("cpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n", "AMD EPYC (family 25, model 1)"),
        ("cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\n", "AMD EPYC (family 26, model 2)"),
        ("model name\t: ARMv8 Processor\n\nModel\t: a board\n", "ARMv8 Processor"),
    ],
)
def test_generations_that_share_a_name_are_told_apart(tmp_path, info, name):
    (tmp_path / "cpuinfo").write_text(info)
    assert processor(tmp_path / "cpuinfo") == name


@pytest.mark.parametrize(
    ("gpus", "device", "jobs", "expected"),
    [
        (3, None, None, ["cuda:0", "cuda:1", "cuda:2"]),
        (2, "cuda", 3, ["cuda:0", "cuda:1", "cuda:0"]),
        (2, "cuda:1", None, ["cuda:1"]),
        (2, "cpu", None, ["cpu"] * 5),
        (0, None, None, ["cpu"] * 5),
    ],
)
def test_a_study_has_a_worker_for_each_gpu_or_core(monkeypatch, gpus, device, jobs, expected):
    monkeypatch.delenv("ACCELERATE_USE_CPU")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 5)
    assert worker_devices(device, jobs) == expected


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_limit_on_memory_counts(tmp_path, monkeypatch, name):
    monkeypatch.setattr("statetrack.train.loop.memory.CGROUP", tmp_path)
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text("1048576\n")
    assert memory_of(torch.device("cpu")) == 2**20


def test_the_cpu_does_not_claim_fp16():
    assert "fp16" not in hardware(start_accelerator("cpu", "fp16"))


def test_a_small_run_stays_on_the_cpu_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    small = load_recipe("quickstart")
    assert default_device([small], None) == "cpu" and default_device([small], "bf16") is None
    for large in (load_recipe("s5-270m"), load_recipe(model_name_or_path="a/b")):
        assert default_device([small, large], "no") is None
