import pytest
import torch

from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import CHECKS, run_check, small_model
from statetrack.modeling.gates import gates_of
from statetrack.modeling.hooks import recording
from support.operators import assert_same_model

VARIANTS = [
    *((name, {}) for name in BUILT_IN),
    ("deltanet", {"use_short_conv": False, "use_output_gate": False, "use_silu": False, "tie_word_embeddings": True}),
    ("gated_deltaproduct", {"num_householder": 3, "head_dim": 5, "expand_v": 1.4, "conv_size": 1}),
    ("deltanet", {"hard_beta": True, "write_gate": True, "gate_conv": True}),
    ("kda", {"bounded_gate": True, "allow_neg_eigval": False}),
    ("mamba", {"allow_neg_eigval": True}),
    ("rwkv7", {"allow_neg_eigval": True, "num_hidden_layers": 1}),
    ("fixed_point", {"num_householder": 2, "num_sweeps": 3}),
    ("fixed_point", {"form": "mamba", "num_sweeps": 4, "gradient_sweeps": 2}),
    # Each sweep and each layer multiplies the Kronecker mixer's rounding. test_layers.py checks more, in float64.
    ("fixed_point", {"form": "mamba", "channel_mixer": "kronecker", "num_sweeps": 2, "num_hidden_layers": 1}),
    ("fixed_point", {"channel_mixer": "kronecker", "num_sweeps": 12, "tolerance": 0.05, "num_hidden_layers": 1}),
    ("register", {"timescale": 0.35, "num_heads": 2, "conv_size": 1, "num_hidden_layers": 1}),  # so that slots move
    ("transformer", {"attention_conv_size": 4}),
    ("hybrid", {"mixers": ["transformer", "rwkv7", "lstm", "rwkv7"], "mixer_settings": {"lstm": {"state_size": 5}}}),
]
variants = pytest.mark.parametrize(("name", "settings"), VARIANTS, ids=lambda value: str(value or ""))


@pytest.mark.parametrize("check", CHECKS)
@variants
def test_conforms(name, settings, check):
    run_check(check, name, **settings)


@pytest.mark.parametrize("backend", ["native", "torch"])
@variants
def test_back_ends_agree(name, settings, backend):
    reference = small_model(name, **settings, backend="reference").double()
    assert_same_model(small_model(name, **settings, backend=backend), reference)


@pytest.mark.parametrize("name", BUILT_IN)
def test_weights_in_bf16(name, tmp_path):
    model, ids = small_model(name), torch.randint(23, (2, 9))
    model.save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path, dtype=torch.bfloat16)
    expected = model(ids).logits
    assert (loaded(ids).logits - expected).norm() < 0.1 * expected.norm()
    assert loaded.generate(ids, max_new_tokens=2).shape == (2, 11)


class RecordingExponentials(torch.overrides.TorchFunctionMode):
    """Every rate of decay, and most forget gates, come out of an exponential."""

    dtypes = frozenset()

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if function is torch.Tensor.exp:
            self.dtypes |= {result.dtype}
        return result


@variants
def test_states_and_gates_stay_in_fp32_under_bf16_weights(name, settings):
    """As under FSDP. What else a cache holds is a window: a copy of the last few inputs."""
    model, ids = small_model(name, **settings).bfloat16(), torch.randint(23, (2, 9))
    mixers = [block.attn for block in model.model.layers if block.recurrent]
    with recording(mixers) as states, recording(gates_of(model)) as gates, RecordingExponentials() as exponentials:
        model(ids, use_cache=False)
    tensors = [state[0] for _, (_, state) in states] + [gate for _, gate in gates]
    assert {x.dtype for x in tensors} | exponentials.dtypes <= {torch.float32}
