"""Which calls `auto` sends to flash-linear-attention, and what the kernels refuse. None of it needs a GPU."""

from types import SimpleNamespace

import pytest
import torch

from statetrack.modeling.kernels import backends, delta_rule, fused, scans, triton_adapter


def on_cuda(channels, dtype=torch.bfloat16):
    return SimpleNamespace(device=torch.device("cuda"), dtype=dtype, shape=(1, 70, 4, channels))


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(triton_adapter, "_installed", lambda: True)
    backends._warn.cache_clear()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("K", "V"), [(16, 16), (48, 96), (256, 512)])
def test_auto_takes_whole_tiles(K, V):
    assert triton_adapter.use_fla("auto", on_cuda(K), on_cuda(V))
    assert not triton_adapter.use_fla("torch", on_cuda(K), on_cuda(V))


@pytest.mark.parametrize(
    ("K", "V", "dtype", "reason"),
    [
        (16, 8, torch.bfloat16, "not 16 and 8"),
        (8, 16, torch.bfloat16, "not 8 and 16"),
        (17, 33, torch.float16, "not 17 and 33"),
        (512, 16, torch.bfloat16, "at most 256"),
        (16, 16, torch.float32, "not torch.float32"),
    ],
)
def test_auto_falls_back_with_one_warning(K, V, dtype, reason):
    with pytest.warns(UserWarning, match=f"{reason}.*slower PyTorch code") as caught:
        chosen = [triton_adapter.use_fla("auto", on_cuda(K, dtype), on_cuda(V, dtype)) for _ in range(2)]
    assert chosen == [False, False] and len(caught) == 1


def test_a_missing_library_gets_one_warning(monkeypatch):
    monkeypatch.setattr(triton_adapter, "_installed", lambda: False)
    with pytest.warns(UserWarning, match="`gpu` extra") as caught:
        assert not triton_adapter.use_fla("auto", on_cuda(16), on_cuda(16))
        assert not triton_adapter.use_fla_scan("auto", on_cuda(5, torch.float32))
    assert len(caught) == 1


def stand_in(q, v, **others):
    return v * q.sum(), q * 2


OPERATORS = {
    "delta_rule": lambda x: delta_rule(x, x, x, beta=x[..., 0])[0],
    "fla": lambda x: delta_rule(x, x, x.half(), beta=x[..., 0], backend="fla")[0],
    "short_conv": lambda x: fused.short_conv(x[0], x[0, 0], activate=True),
    "rms_norm": lambda x: fused.rms_norm(x, torch.ones(3), eps=1e-5),
    "swiglu": lambda x: fused.swiglu(x, gate=x),
    "cross_entropy": lambda x: fused.cross_entropy(x[0, 0], torch.arange(3)),
    "diagonal_scan": lambda x: scans.diagonal_scan(x[0], decay=x[0]),
    "selective_scan": lambda x: scans.selective_scan(x[0], dt=x[0], A=x[0, 0], write=x[0], read=x[0])[0],
    "matrix_rnn": lambda x: scans.matrix_rnn(x, x, x, forget=x[..., 0], W=x[0])[0],
    "pd_scan": lambda x: scans.pd_scan(x[:, :, :2], decay=x[:, :, :2], scores=x),
    "belief_scan": lambda x: scans.belief_scan(x[None]),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_every_kernel_refuses_a_second_derivative(name, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr(triton_adapter, "_kernel", lambda module, name: stand_in)
    x = torch.rand(1, 3, 3, 3, requires_grad=True)
    torch.autograd.grad(OPERATORS[name](x).sum(), x)
    with pytest.raises(RuntimeError, match=r'no higher derivatives.*backend="torch"'):
        torch.autograd.grad(OPERATORS[name](x).sum(), x, create_graph=True)
