"""statetrack train --mixer_file examples/min_gru.py --model_type min_gru --output_dir runs/min-gru

A mixer of your own: a GRU whose gate does not see the state. Run this file to check it.
"""

import torch
from torch import nn

import statetrack


@statetrack.register_mixer("min_gru", expand=2)
class MinGRU(nn.Module):
    def __init__(self, config):
        super().__init__()
        inner = config.expand * config.hidden_size
        self.in_proj = nn.Linear(config.hidden_size, 2 * inner)
        self.out_proj = nn.Linear(inner, config.hidden_size)

    def forward(self, x, state):
        gates, candidates = self.in_proj(x).chunk(2, dim=-1)
        gates = (gates - 3).sigmoid()  # nearly shut at first, for a long memory
        (h,) = state or (torch.zeros_like(gates[:, 0]),)
        outputs = []
        for gate, candidate in zip(gates.unbind(1), candidates.unbind(1), strict=True):
            h = h + gate * (candidate - h)
            outputs.append(h)
        return self.out_proj(torch.stack(outputs, dim=1)), (h,)


if __name__ == "__main__":
    print("passed:", *statetrack.check_conformance("min_gru"))
