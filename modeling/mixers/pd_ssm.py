"""PD-SSM (arXiv 2509.22284): a complex state whose entries are scaled, and then each sent to a place of its choice.

    h_t = P_t Diag(δ_t) h_{t-1} + B x_t        y_t = LayerNorm(W [Re h_t; Im h_t] + b + D ⊙ x_t)
    P_t = the one-hot argmax of each column of Σ_i softmax(S x_t)_i M_i        δ = σ(MLP(x)) ⊙ exp(2πi σ(MLP(x)))

The backward pass takes a softmax for the argmax. With N entries, P can be a step of any automaton of N states.
h_0 is (1, 0, …, 0), for which a state of zeros stands. A flag beside h tells that from an h that has faded to zero.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import LARGEST_STATE, StateTrackConfig
from ..gates import forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.scans import pd_scan
from ..sequences.cache import State


class PDSSMConfig(StateTrackConfig):
    """The settings of PD-SSM, beside those of `StateTrackConfig`.

    Args:
        state_size: N, the number of complex entries in the state.
        dictionary_size: The number of matrices M_i.
        timescale: The number of tokens over which the forget gate |δ| starts out remembering; see gates.py. By
            default |δ| starts near ½, as in the authors' code.
    """

    model_type = "statetrack_pd_ssm"

    state_size: int = 32
    dictionary_size: int = 32
    timescale: float | int | None = None

    def validate_dictionary(self) -> None:
        numbers = self.dictionary_size * self.state_size**2
        expected = f"one that gives the {self.dictionary_size:,} matrices at most {LARGEST_STATE:,} numbers in all"
        self.require("state_size", numbers <= LARGEST_STATE, expected)


class PDSSM(nn.Module):
    def __init__(self, config: PDSSMConfig) -> None:
        super().__init__()
        self.config = config
        D, N, K = config.hidden_size, config.state_size, config.dictionary_size
        self.select_proj = nn.Linear(D, K, bias=False)
        self.dictionary = nn.Parameter(torch.randn(K, N, N) / math.sqrt(N))
        self.magnitude = nn.Sequential(nn.Linear(D, 2 * N), nn.GELU(), nn.Linear(2 * N, N))
        if config.timescale is not None:
            self.magnitude[-1].bias = nn.Parameter(forget_logits(N, config.timescale))
        self.phase = nn.Sequential(nn.Linear(D, 2 * N), nn.GELU(), nn.Linear(2 * N, N))
        self.b_proj = nn.Linear(D, 2 * N, bias=False)
        nn.init.normal_(self.b_proj.weight, std=(2 * N) ** -0.5)
        self.o_proj = nn.Linear(2 * N, D)
        self.D = nn.Parameter(torch.randn(D) / math.sqrt(D))
        self.norm = nn.LayerNorm(D, eps=config.norm_eps)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        magnitude = at_least_fp32(self.magnitude(x)).sigmoid()
        phase = math.tau * at_least_fp32(self.phase(x)).sigmoid()
        delta = torch.stack([magnitude * phase.cos(), magnitude * phase.sin()], dim=2)
        written = self.b_proj(x).unflatten(-1, (2, -1))

        h, started = state or (torch.zeros_like(delta[:, 0]), delta.new_zeros(x.shape[0]))
        at_start = (started == 0) & (h == 0).flatten(1).all(1)
        first_entry = F.pad(h.new_ones(1, 1), (0, self.config.state_size - 1, 0, 1))  # its real part
        h = h + at_start.view(-1, 1, 1) * first_entry
        h = pd_scan(written, decay=delta, scores=self.scores(x), state=h, backend=self.config.backend)
        y = self.norm(self.o_proj(h.flatten(2).to(x.dtype)) + self.D * x)
        return y, (h[:, -1], torch.ones_like(started))

    def scores(self, x: Tensor) -> Tensor:
        """Returns Σ_i softmax(S x)_i M_i. The sum is in fp32, since half precision would often tie the argmax."""
        with torch.autocast(x.device.type, enabled=False):
            weights = at_least_fp32(self.select_proj(x.to(self.dictionary.dtype))).softmax(-1)
            return torch.tensordot(weights, at_least_fp32(self.dictionary), dims=1)


PDSSMModel, PDSSMForCausalLM = model_classes(PDSSMConfig, PDSSM)
