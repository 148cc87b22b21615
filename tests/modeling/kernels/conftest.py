import os
from pathlib import Path

import pytest
import torch

from statetrack.modeling.kernels import native


@pytest.fixture(params=native.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("STATETRACK_ISA", request.param)


@pytest.fixture(autouse=True)
def fresh_memory_is_nan():
    """Torch then fills `empty` tensors with NaN, so an output that a kernel fails to write shows."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def at_each_thread_count(monkeypatch):
    monkeypatch.setattr(native.library, "FEW_NUMBERS", 0)
    before = torch.get_num_threads()

    def run(function):
        results = []
        for count in (1, 2, 3, 7):
            torch.set_num_threads(count)
            results.append(function())
            with native.own_threads():
                results.append(function())
        return results

    yield run
    torch.set_num_threads(before)


def pytest_sessionstart():
    """`make test-asan` would prove nothing if it loaded the ordinary build."""
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        for name in native.instruction_sets():
            assert b"__asan_report" in Path(native.library._path(name)).read_bytes()
