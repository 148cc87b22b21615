"""The one derivative that the C++ and Triton kernels have."""

import torch
from torch import Tensor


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
