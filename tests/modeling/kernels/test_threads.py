import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from statetrack.modeling.kernels import native
from statetrack.modeling.kernels.fused import rms_norm

X, WEIGHT = torch.randn(4000, 24, generator=torch.Generator().manual_seed(0)), torch.linspace(-1, 1, 24)


def normalised(x=X):
    return rms_norm(x, WEIGHT, eps=1e-6, backend="native").numpy()


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_own_threads_take_the_place_of_torchs_and_give_them_back(three_threads):
    with pytest.raises(KeyError), native.own_threads():
        with native.own_threads():
            pass
        assert (torch.get_num_threads(), native.thread_count()) == (1, 3)
        raise KeyError
    assert (torch.get_num_threads(), native.thread_count()) == (3, 3)


def test_callers_may_share_the_pool(three_threads):
    inputs = [X.roll(shift, 0) for shift in range(8)]
    expected = [normalised(x) for x in inputs]
    with native.own_threads(), ThreadPoolExecutor(4) as callers:
        for index, result in enumerate(callers.map(normalised, inputs * 40)):
            assert (result == expected[index % 8]).all()


def test_a_forked_child_starts_its_own_pool(three_threads):
    with native.own_threads(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        expected = normalised()
        if (child := os.fork()) == 0:
            os._exit(int(any((normalised() != expected).any() for _ in range(20))))
    assert os.waitpid(child, 0)[1] == 0
