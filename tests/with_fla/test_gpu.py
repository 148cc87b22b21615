import pytest
import torch

from statetrack.eval import load_model
from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model
from statetrack.train import load_recipe, train
from support.operators import assert_same_model
from support.recipes import metrics, tiny_recipe, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

STOCK = ["hf:llama", "hf:olmo_hybrid"]


def shape(name):
    """With heads that the kernels take, where there are any."""
    has_heads = name in BUILT_IN and hasattr(small_model(name).config, "head_dim")
    return {"hidden_size": 32, "num_hidden_layers": 2} | ({"num_heads": 2, "head_dim": 16} if has_heads else {})


def losses(folder):
    return [record["loss"] for record in metrics(folder) if "loss" in record]


@pytest.mark.parametrize("name", BUILT_IN)
def test_fp32_matches_the_cpu(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_same_model(small_model(name).cuda(), small_model(name, backend="reference").double())


@pytest.mark.parametrize("name", BUILT_IN)
def test_generation_from_a_padded_batch_matches_the_cpu(name):
    ids = torch.randint(1, 20, (2, 150))
    mask = torch.arange(150) >= torch.tensor([[0], [40]])

    def logits_on(device):
        options = {"max_new_tokens": 3, "min_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
        model = small_model(name).to(device)
        output = model.generate(ids.to(device), attention_mask=mask.long().to(device), pad_token_id=0, **options)
        return torch.stack(output.logits).cpu()

    torch.testing.assert_close(logits_on("cuda"), logits_on("cpu"), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("no", 1e-3), ("bf16", 3e-2)])
@pytest.mark.parametrize("name", [*BUILT_IN, *STOCK])
def test_training_follows_the_cpu_and_saves_every_weight(name, precision, tolerance, tmp_path):
    recipe = tiny_recipe(model_type=name, model=shape(name), optimizer="muon", learning_rate=0.001)
    train(recipe, tmp_path / "cpu", device="cpu")
    train(recipe, tmp_path / "cuda", device="cuda", mixed_precision=precision)
    assert losses(tmp_path / "cuda") == pytest.approx(losses(tmp_path / "cpu"), rel=tolerance)
    assert weights(tmp_path / "cuda").keys() == weights(tmp_path / "cpu").keys()
    load_model(tmp_path / "cuda")


def test_s5_swaps_is_learnt_in_bf16(tmp_path):
    results = train(load_recipe("s5-swaps", test_lengths=[64]), tmp_path, mixed_precision="bf16")
    assert results["tests"][0]["reveal_accuracy"] >= 0.99
