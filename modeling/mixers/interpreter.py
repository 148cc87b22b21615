"""A machine that computes with what it has stored, and branches on it. Its program is learnt.

Its state is N slots and a flag, each of V bits. Every token names a slot, and may change those that the last K name.

    f = SiLU(W [x_{t-K+1}; …; x_t])       the instruction
    g = SiLU(W_f f + W_g [picks; flag])   from H of the K named slots, which f picks
    v = sign(W_v [f; g; x_t])             a new value

f offers each named slot a content: that of another, or v. The flag is offered v. Gates decide which offers are taken,
and g shifts all the slots' gates together, so that a move of several values tends to be taken whole. The output is
linear in f and g.

In training a choice is a softmax, a bit is a tanh and a gate is a sigmoid. In eval mode each is exact, so the machine
is finite and cannot drift. A slot that nothing has written holds zeros.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbone import model_classes
from ..config import StateTrackConfig
from ..gates import Choice, Gate, forget_logits
from ..kernels.backends import at_least_fp32
from ..kernels.scans import interpreter_scan
from ..sequences.cache import State

LONGEST_WINDOW = 256  # a token's offers are K² numbers
TIMESCALE = 32  # the tokens for which a slot starts out keeping its content behind one gate
TOWARDS_VALUE = 2.0  # added to v's score as an offer, since nothing can be moved before something is written
GAIN = 3.0  # on the operands, which are faint while the choices are soft, and on g in the output


class InterpreterConfig(StateTrackConfig):
    """The settings of the interpreter, beside those of `StateTrackConfig`.

    Args:
        state_size: N, the number of slots.
        slot_size: V, how many bits a slot holds.
        num_heads: H, how many slots each token computes with.
        conv_size: K, how many of the last tokens an instruction depends on.
        controller_size: The width of f and of g.
        timescale: The number of tokens for which the flag starts out keeping its content, in training; by default 32.
        noise: In training, the spread of noise on the scores of bits and gates, so that no value can hide between ±1.
    """

    model_type = "statetrack_interpreter"

    state_size: int = 16
    slot_size: int = 6
    num_heads: int = 2
    conv_size: int = 10
    controller_size: int = 64
    timescale: float | int | None = None
    noise: float | int | None = None

    def validate_window(self) -> None:
        self.require("conv_size", self.conv_size <= LONGEST_WINDOW, f"at most {LONGEST_WINDOW}")


class Instruction(NamedTuple):
    """All that the last K tokens say, before any slot is looked at. Each part starts with the axes [B,T]."""

    features: Tensor  # f
    picks: Tensor  # [H,K], the scores of the named slots as each operand
    offers: Tensor  # [K,K+1], for each named slot, the scores of the others and of v
    u: Tensor  # what f adds to g
    bias: Tensor  # [V+K+1], what f and x add to the scores of v's bits, the slots' gates and the flag's


class Interpreter(nn.Module):
    """The mixer. Its parts stand apart from the scan, so that a proof can call them."""

    def __init__(self, config: InterpreterConfig) -> None:
        super().__init__()
        self.config = config
        D, C, K = config.hidden_size, config.controller_size, config.conv_size
        V, H = config.slot_size, config.num_heads
        self.name_proj = nn.Linear(D, config.state_size, bias=False)
        self.in_proj = nn.Linear(K * D, C, bias=False)
        self.pick_proj = nn.Linear(C, H * K, bias=False)
        self.offer_proj = nn.Linear(C, K * (K + 1), bias=False)
        self.name, self.pick, self.offer = (Choice(has_diagonal=False) for _ in range(3))
        self.gate = Gate(hard=False, sparse=True)
        self.bit = Gate(hard=False)
        self.u_proj = nn.Linear(C, C, bias=False)
        self.operand_proj = nn.Linear((H + 1) * V, C, bias=False)
        self.score_proj = nn.Linear(C, V + K + 1, bias=False)
        self.literal_proj = nn.Linear(D, V, bias=False)
        keeping = torch.cat([forget_logits(K, TIMESCALE), forget_logits(1, config.timescale or TIMESCALE)])
        self.score_bias = nn.Parameter(F.pad(-keeping, (V, 0)))
        self.result_proj = nn.Linear(C, V + 2, bias=False)  # v, the slots' gates, the flag's gate
        self.o_proj = nn.Linear(C, D, bias=False)
        self.skip_proj = nn.Linear(C, D, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        B, T, D = x.shape
        N, V, kept = self.config.state_size, self.config.slot_size, self.config.conv_size - 1
        S, window = state or (at_least_fp32(x.new_zeros(B, N + 1, V)), x.new_zeros(B, kept, D))
        window = window.to(x.dtype)
        # A hook on a choice expects one for each new token, so the earlier ones go past it.
        names = torch.cat([self.name.forward(self.name_scores(window)), self.name(self.name_scores(x))], dim=1)
        x = torch.cat([window, x], dim=1)
        now = self.instruction(x)
        if self.training and self.config.noise:
            now = now._replace(bias=now.bias + self.config.noise * torch.randn_like(now.bias))
        W_in, W_out = self.computing_weights()
        g, S = interpreter_scan(
            self.offer(now.offers),
            names=names.squeeze(2),
            picks=self.pick(now.picks),
            u=now.u,
            bias=now.bias,
            W_in=W_in,
            W_out=W_out,
            state=S,
            hard=not self.offer.training,
            backend=self.config.backend,
        )
        # The scan has used these scores. They pass through modules so that a penalty, or an inspection, can see them.
        scores = now.bias + g @ W_out.to(g.dtype)
        self.bit(2 * scores[..., :V])  # tanh(z) = 2σ(2z) − 1
        self.gate(scores[..., V:])
        return self.output(g, now.features), (S, x[:, T:])

    def name_scores(self, x: Tensor) -> Tensor:
        """Returns each token's scores of the slots that it may name, […,1,N]."""
        return self.name_proj(x).unsqueeze(-2)

    def instruction(self, x: Tensor) -> Instruction:
        """Returns one for each window of K tokens in x [B,T+K-1,D]."""
        K = self.config.conv_size
        T = x.shape[1] - K + 1
        windows = torch.cat([x[:, lag : lag + T] for lag in range(K)], dim=-1)
        f = F.silu(self.in_proj(windows) / K**0.5)
        offers = self.offer_proj(f).unflatten(-1, (K, K + 1))
        literal = F.pad(self.literal_proj(x[:, K - 1 :]), (0, K + 1))
        return Instruction(
            features=f,
            picks=self.pick_proj(f).unflatten(-1, (-1, K)),
            offers=offers + F.pad(offers.new_full((1,), TOWARDS_VALUE), (K, 0)),
            u=self.u_proj(f),
            bias=self.score_proj(f) + literal + self.score_bias,
        )

    def computing_weights(self) -> tuple[Tensor, Tensor]:
        """Returns the matrices from the operands to g, and from g to the scores.

        A layer's output on the identity is its matrix, with whatever an adapter adds.
        """
        K, C = self.config.conv_size, self.config.controller_size
        V, H = self.config.slot_size, self.config.num_heads
        W_in = self.operand_proj(self.score_bias.new_ones((H + 1) * V).diag())
        value, gates, flag = self.result_proj(self.score_bias.new_ones(C).diag()).split([V, 1, 1], dim=1)
        return GAIN * W_in, torch.cat([value, gates.expand(-1, K), flag], dim=1)

    def output(self, g: Tensor, features: Tensor) -> Tensor:
        return GAIN * self.o_proj(g.to(features.dtype)) + self.skip_proj(features)


InterpreterModel, InterpreterForCausalLM = model_classes(InterpreterConfig, Interpreter)
