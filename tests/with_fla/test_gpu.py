import pytest
import torch

from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model
from statetrack.train import load_recipe, train
from support.operators import assert_same_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", BUILT_IN)
def test_fp32_matches_the_cpu(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_same_model(small_model(name).cuda(), small_model(name, backend="reference").double())


def test_s5_swaps_is_learnt_in_bf16(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    results = train(load_recipe("s5-swaps", test_lengths=[64]), tmp_path)
    assert results["tests"][0]["reveal_accuracy"] >= 0.99
