from types import SimpleNamespace

import pytest
import torch

from statetrack.train.machine import hardware


@pytest.mark.parametrize(("precision", "ending"), [("no", " threads"), ("bf16", " threads, in bf16")])
def test_the_hardware_names_a_lower_precision(precision, ending):
    accelerator = SimpleNamespace(device=torch.device("cpu"), mixed_precision=precision, num_processes=1)
    assert hardware(accelerator).endswith(ending)
