"""What the kernels accept: the shapes of their inputs, and the one derivative that C++ and Triton have."""

import torch
from torch import Tensor


def expect_shape(name: str, x: Tensor | None, *shapes: tuple[int, ...]) -> None:
    if x is not None and x.shape not in shapes:
        raise ValueError(f"{name} has shape {list(x.shape)}, expected {' or '.join(str(list(s)) for s in shapes)}")


def expect_floats(**tensors: Tensor) -> None:
    """Refuses all but real floating-point tensors, on the device of the first."""
    first = next(iter(tensors))
    for name, x in tensors.items():
        if not isinstance(x, Tensor) or not x.is_floating_point():
            raise TypeError(f"{name} must be a floating-point tensor, not {getattr(x, 'dtype', type(x).__name__)}")
        if x.device != tensors[first].device:
            raise ValueError(f"{name} is on {x.device}, but {first} is on {tensors[first].device}")


def check_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, decay: Tensor | None, initial_state: Tensor | None
) -> None:
    optional = {"decay": decay, "initial_state": initial_state}
    expect_floats(q=q, k=k, v=v, beta=beta, **{name: x for name, x in optional.items() if x is not None})
    for name, x in {"q": q, "k": k, "v": v}.items():
        if x.ndim != 4 or x.numel() == 0:
            raise ValueError(f"{name} has shape {list(x.shape)}, expected four axes [B,T,H,D], none of them empty")

    B, T, H, K = q.shape
    steps = k.shape[1]
    V = v.shape[3]
    if steps % T:
        raise ValueError(f"k has {steps} steps, which is not a multiple of q's {T} tokens")
    expect_shape("k", k, (B, steps, H, K))
    expect_shape("v", v, (B, steps, H, V))
    expect_shape("beta", beta, (B, steps, H))
    expect_shape("decay", decay, (B, T, H), (B, T, H, K))
    expect_shape("initial_state", initial_state, (B, H, K, V))


def require_plain_backward(*gradients: Tensor | None) -> None:
    """Refuses a backward pass through a kernel that is to be differentiated again, or that is batched.

    Autograd would take the kernel's gradients for constants, and give a second derivative of zero without a word.
    """
    if torch.is_grad_enabled():
        raise RuntimeError('this back end has no higher derivatives (create_graph=True); use backend="torch"')
    functorch = torch._C._functorch
    given = [gradient for gradient in gradients if gradient is not None]
    if any(functorch.is_legacy_batchedtensor(gradient) or functorch.is_batchedtensor(gradient) for gradient in given):
        raise RuntimeError('this back end takes no batch of gradients (vectorize=True); use backend="torch"')
