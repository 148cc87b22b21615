from types import SimpleNamespace

import pytest
import torch

from statetrack.train.machine import hardware, processor


@pytest.mark.parametrize(("precision", "ending"), [("no", " threads"), ("bf16", " threads, in bf16")])
def test_the_hardware_names_a_lower_precision(precision, ending):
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
