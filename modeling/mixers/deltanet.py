"""DeltaNet (arXiv 2406.06484), with negative eigenvalues if asked (arXiv 2411.12537).

    S_t = (I − β_t k_t k_tᵀ) S_{t-1} + β_t k_t v_tᵀ        o_t = S_tᵀ q_t / √K

β = σ(·) keeps the transition's eigenvalues in [0,1]. β = 2σ(·) widens them to [−1,1], and β = 2 is a reflection.
The rest of the delta family subclasses this mixer, to take more steps a token or to add a decay.

Three options are not from the papers. With `hard_beta`, β can be exactly 0 or 2. With `write_gate`, v is multiplied by
a gate that can be exactly 0, so that a reflection need not write. With `gate_conv`, both gates read a short
convolution of the input, so that they can open at one use of a token and stay shut at another.
"""

from typing import NamedTuple

from torch import Tensor, nn

from ..backbone import model_classes
from ..config import MatrixStateConfig
from ..fast_paths.delta import short_cut
from ..gates import Gate
from ..kernels.delta import delta_rule
from ..kernels.fused import l2_norm
from ..layers import RMSNorm, ShortConv
from ..sequences.cache import State


class DeltaNetConfig(MatrixStateConfig):
    """The settings of DeltaNet, beside those of `MatrixStateConfig`.

    Args:
        allow_neg_eigval: Whether β goes up to 2, and not 1.
        use_output_gate: Whether the normalised output is gated.
        use_short_conv: Whether q, k and v pass through a short convolution.
        conv_size: The width of the short convolution.
        use_silu: Whether q, k and v pass through a SiLU.
        hard_beta: Whether β can be exactly 0, or exactly its largest value.
        write_gate: Whether v is multiplied by a gate that can be exactly 0.
        gate_conv: Whether β and the write gate read a short convolution of the input.
    """

    model_type = "statetrack_deltanet"

    allow_neg_eigval: bool = True
    use_output_gate: bool = True
    use_short_conv: bool = True
    conv_size: int = 4
    use_silu: bool = True
    hard_beta: bool = False
    write_gate: bool = False
    gate_conv: bool = False


class DeltaState(NamedTuple):
    """The matrix, and the last inputs of each convolution. All are None at the start."""

    S: Tensor | None = None
    q_window: Tensor | None = None
    k_window: Tensor | None = None
    v_window: Tensor | None = None
    gate_window: Tensor | None = None  # only with `gate_conv`


class DeltaNet(nn.Module):
    """The mixer of the whole delta family. A subclass sets the `steps` of a token, and overrides `decay` or `gate`."""

    runs_whole = False

    def __init__(self, config: DeltaNetConfig, steps: int = 1) -> None:
        super().__init__()
        self.config = config
        self.steps = steps
        self.largest_beta = 2 if config.allow_neg_eigval else 1
        D, H = config.hidden_size, config.num_heads
        keys, values = H * config.key_size, H * config.value_size
        width = config.conv_size if config.use_short_conv else 0

        self.q_proj = nn.Linear(D, keys, bias=False)
        self.k_proj = nn.Linear(D, steps * keys, bias=False)
        self.v_proj = nn.Linear(D, steps * values, bias=False)
        self.b_proj = nn.Linear(D, steps * H, bias=False)
        self.q_conv1d = ShortConv(keys, width, config, activate=config.use_silu)
        self.k_conv1d = ShortConv(steps * keys, width, config, activate=config.use_silu)
        self.v_conv1d = ShortConv(steps * values, width, config, activate=config.use_silu)
        self.g_proj: nn.Module | None = nn.Linear(D, values, bias=False) if config.use_output_gate else None
        self.o_norm = RMSNorm(config.value_size, config)
        self.o_proj = nn.Linear(values, D, bias=False)
        self.b_gate = Gate(hard=config.hard_beta)
        if config.write_gate:
            self.w_proj = nn.Linear(D, steps * H, bias=False)
            self.w_gate = Gate(hard=True, sparse=True)
        if config.gate_conv:
            self.b_conv1d = ShortConv(D, config.conv_size, config, activate=False)
        usual_gates = type(self).gate is DeltaNet.gate and not (config.write_gate or config.gate_conv)
        self.has_usual_layers = usual_gates and width > 0

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        if result := short_cut(self, x, state):
            return result
        B, T, _ = x.shape
        H = self.config.num_heads
        backend = self.config.backend
        before = DeltaState(*state) if state else DeltaState()
        q, q_window = self.q_conv1d(self.q_proj(x), before.q_window)
        k, k_window = self.k_conv1d(self.k_proj(x), before.k_window)
        v, v_window = self.v_conv1d(self.v_proj(x), before.v_window)
        windows = [q_window, k_window, v_window]

        z = x  # what β and the write gate read
        if self.config.gate_conv:
            z, gate_window = self.b_conv1d(x, before.gate_window)
            windows.append(gate_window)
        beta = self.beta(z)
        if self.config.write_gate:
            write = self.w_gate(self.w_proj(z)).unsqueeze(-1)
            v = (v.unflatten(-1, (self.steps * H, -1)) * write).to(v.dtype)

        o, S = delta_rule(
            l2_norm(q.reshape(B, T, H, -1), backend=backend),
            l2_norm(k.reshape(B, T * self.steps, H, -1), backend=backend),
            v.reshape(B, T * self.steps, H, -1),
            beta=beta.reshape(B, T * self.steps, H),
            decay=self.decay(x),
            initial_state=before.S,
            backend=backend,
        )
        return self.o_proj(self.gate(o, x).flatten(2)), (S, *windows)

    def beta(self, z: Tensor) -> Tensor:
        return self.b_gate(self.b_proj(z)) * self.largest_beta

    def decay(self, x: Tensor) -> Tensor | None:
        """Returns the forget gate, in the architectures that have one."""
        return None

    def gate(self, o: Tensor, x: Tensor) -> Tensor:
        """Returns the heads' outputs, normalised and gated."""
        return self.o_norm(o, None if self.g_proj is None else self.g_proj(x).view(o.shape))


DeltaNetModel, DeltaNetForCausalLM = model_classes(DeltaNetConfig, DeltaNet)
